"""Numbered cases, run in a child process, so that a crash or a hang is one case's outcome."""

import argparse
import collections
import multiprocessing
import resource
import sys
import time
import traceback

import clbackend as clb

FAILURES = "wrong", "raised", "hung", "crashed"
_MEMORY_BYTES = 4 * 2**30  # So that a runaway allocation fails the case, and not the machine.


def parser_for(description, count):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--count", type=int, default=count)
    parser.add_argument("--first", type=int, default=0)
    return parser


def run_all(exercise, arguments, hang_seconds):
    """`exercise(seed, context)` gives an outcome and its details. Prints failures; gives an exit status."""
    counts, start = collections.Counter(), time.monotonic()
    seeds = range(arguments.first, arguments.first + arguments.count)
    for seed, outcome, details in _outcomes(exercise, seeds, hang_seconds):
        counts[outcome] += 1
        if outcome in FAILURES or details:
            print(f"case {seed} {outcome}\n{details}", flush=True)
        if counts.total() % max(len(seeds) // 20, 50) == 0:
            print(f"{counts.total()} cases after {time.monotonic() - start:.0f} s", file=sys.stderr)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    return int(any(counts[outcome] for outcome in FAILURES))


def _work(exercise, seeds, connection):
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    context = clb.Context()
    for seed in seeds:
        try:
            connection.send(exercise(seed, context))
        except Exception:
            connection.send(("raised", traceback.format_exc(limit=-3)))


def _outcomes(exercise, seeds, hang_seconds):
    """Starts another child whenever one dies or stalls."""
    spawn = multiprocessing.get_context("spawn")
    while seeds:
        receiver, sender = spawn.Pipe(duplex=False)
        child = spawn.Process(target=_work, args=(exercise, seeds, sender), daemon=True)
        child.start()
        sender.close()
        for seed in seeds:
            try:
                outcome, details = receiver.recv() if receiver.poll(hang_seconds) else ("hung", "")
            except EOFError:
                outcome, details = "crashed", ""
            yield seed, outcome, details
            if outcome in ("hung", "crashed"):
                child.kill()
                break
        child.join()
        seeds = range(seed + 1, seeds.stop)
