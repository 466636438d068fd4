#!/usr/bin/env python3
"""Damage generated models at random. Each must give a result or a clb.Error, and never crash or hang.

Odd cases are ONNX models. Case N is the same on every run: `--first N --count 1` repeats it.
Needs the `dev` extra.
"""

import argparse
import collections
import multiprocessing
import resource
import sys
import time
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

HANG_SECONDS = 60  # Long enough for a cold compilation.
MEMORY_BYTES = 4 * 2**30  # So that a runaway allocation fails the case, and not the machine.


def work(seeds, connection):
    """Sends each case's outcome, and its traceback if it has one."""
    import clbackend as clb
    from tests.support import mutation, onnx_mutation

    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    context = clb.Context()
    for seed in seeds:
        try:
            connection.send(((onnx_mutation if seed % 2 else mutation).exercise(seed // 2, context), ""))
        except Exception:
            connection.send(("raised", traceback.format_exc(limit=-3)))


def outcomes(seeds):
    """Runs the cases in a child process, and starts another whenever one dies or stalls."""
    spawn = multiprocessing.get_context("spawn")
    while seeds:
        receiver, sender = spawn.Pipe(duplex=False)
        child = spawn.Process(target=work, args=(seeds, sender), daemon=True)
        child.start()
        sender.close()
        for seed in seeds:
            try:
                outcome, details = receiver.recv() if receiver.poll(HANG_SECONDS) else ("hung", "")
            except EOFError:
                outcome, details = "crashed", ""
            yield seed, outcome, details
            if outcome in ("hung", "crashed"):
                child.kill()
                break
        child.join()
        seeds = range(seed + 1, seeds.stop)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--first", type=int, default=0)
    arguments = parser.parse_args()
    counts, start = collections.Counter(), time.monotonic()
    for seed, outcome, details in outcomes(range(arguments.first, arguments.first + arguments.count)):
        counts[outcome] += 1
        if outcome not in ("refused", "planned", "ran"):
            print(f"case {seed} {outcome}\n{details}", flush=True)
        if counts.total() % 1000 == 0:
            print(f"{counts.total()} cases after {time.monotonic() - start:.0f} s", file=sys.stderr)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    return int(any(counts[outcome] for outcome in ("raised", "hung", "crashed")))


if __name__ == "__main__":
    sys.exit(main())
