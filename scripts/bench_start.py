#!/usr/bin/env python3
"""Measure what it costs to get going, beside ONNX Runtime or LiteRT. Linux only.

Each argument is a model, with a .npz file of inputs after each colon. Without one, the inputs are ones:
18 tokens or 224x224 pixels for a start, and then 50 tokens and a batch of 2, to count compilations.
docs/benchmarks.md explains the columns.
"""

from __future__ import annotations

import argparse
import compileall
import logging
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from benchmarking import THREADS, describe, median_ratio, onnx_runtime, print_header, print_row, seconds

import clbackend as clb

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.support.builder import ModelBuilder

Feed = dict[str, Any]

# It imports nothing but NumPy and the runtime.
PROGRAM = """
import sys, time, numpy, {runtime} as runtime
path, feed, threads = sys.argv[1], dict(numpy.load(sys.argv[2])), int(sys.argv[3])
{first_call}
print(time.time(), open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
WITH_A_SESSION = """
options = runtime.SessionOptions()
options.intra_op_num_threads = threads
runtime.InferenceSession(path, options, ["CPUExecutionProvider"]).run(None, feed)
"""
WITH_AN_INTERPRETER = """
interpreter = runtime.Interpreter(path, num_threads=threads)
interpreter.allocate_tensors()
for port in interpreter.get_input_details():
    interpreter.set_tensor(port["index"], feed[port["name"]])
interpreter.invoke()
[interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]
"""
WITH_LOAD = """
runtime.load(path)(feed)
"""
# Our runtime and first call, and then the peer's.
ONNX_SIDES = ("clbackend.onnxruntime", WITH_A_SESSION), ("onnxruntime", WITH_A_SESSION)
LITERT_SIDES = ("clbackend", WITH_LOAD), ("ai_edge_litert.interpreter", WITH_AN_INTERPRETER)
PAST, PRESENT = "past_key_values", "present"  # As exported decoders name their caches.
STEPS = 64


@dataclass
class Case:
    path: Path
    feeds: list[Feed]  # The first is that of a start.

    @property
    def title(self) -> str:
        return f"{self.path.parent.name}/{self.path.name}"

    @property
    def is_decoder(self) -> bool:
        return any(name.startswith(PAST) for name in self.feeds[0])


class Start(NamedTuple):
    seconds: float
    peak_mebibytes: float


def case_of(argument: str) -> Case:
    name, *given = argument.split(":")
    path = Path(name).absolute()
    if given:
        return Case(path, [dict(np.load(file)) for file in given])
    with clb.load(path) as model:
        if path.suffix != ".onnx":
            return Case(path, [{port.name: np.ones(port.shape, port.dtype) for port in model.inputs}])
        dtypes = {port.name: port.dtype for port in model.inputs}
    ports = onnx_runtime(path).get_inputs()
    feeds = [
        {port.name: made_up(port.name, port.shape, dtypes[port.name], *lengths) for port in ports}
        for lengths in ((1, 18), (1, 50), (2, 18))
    ]
    return Case(path, feeds)


def made_up(name: str, declared: list[Any], dtype: Any, batch: int, tokens: int) -> Any:
    if name.startswith(PAST):
        wanted = [batch, 0, 0, 0]
    elif len(declared) == 4:
        wanted = [batch, 3, 224, 224]
    else:
        wanted = [batch, *[tokens] * len(declared)]
    shape = [
        stated if isinstance(stated, int) else free for stated, free in zip(declared, wanted, strict=False)
    ]
    ones = np.ones(shape, dtype)
    return ones.cumsum(-1, dtype) - 1 if name == "position_ids" else ones


def start(case: Case, side: tuple[str, str], inputs: Path, cache: Path) -> Start:
    runtime, first_call = side
    program = PROGRAM.format(runtime=runtime, first_call=first_call)
    # NVIDIA's driver and Mesa keep caches of their own.
    caches = dict.fromkeys(("CLBACKEND_CACHE_DIR", "CUDA_CACHE_PATH", "MESA_SHADER_CACHE_DIR"), str(cache))
    command, began = [sys.executable, "-c", program, str(case.path), str(inputs), str(THREADS)], time.time()
    done = subprocess.run(command, env=os.environ | caches, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{runtime} failed on {case.path}:\n{done.stderr}")
    ended, kibibytes = map(float, done.stdout.split()[-2:])
    return Start(ended - began, kibibytes / 1024)


def starts(case: Case, rounds: int, cold_rounds: int) -> None:
    ours, peer = ONNX_SIDES if case.path.suffix == ".onnx" else LITERT_SIDES
    with tempfile.TemporaryDirectory() as folder:
        inputs, cache = Path(folder, "inputs.npz"), Path(folder, "0")
        np.savez(inputs, **case.feeds[0])
        start(case, peer, inputs, cache)  # So that both find the files in the system's cache.
        cold = [start(case, ours, inputs, Path(folder, str(turn))).seconds for turn in range(cold_rounds)]
        warm = np.array([[start(case, it, inputs, cache) for it in (ours, peer)] for _ in range(rounds)])
    times, peaks = warm.T.tolist()
    print_row(
        case.title,
        *(f"{statistics.median(side):.2f}" for side in (cold, *times)),
        f"{median_ratio(*times):.2f}",
        *(f"{statistics.median(side):.0f}" for side in peaks),
        f"{median_ratio(*peaks):.2f}",
    )


def host_seconds(model: clb.Model, feed: Feed) -> float:
    """The calling thread's CPU time, which leaves out its wait for the device."""
    began = time.thread_time()
    model(feed)
    return time.thread_time() - began


def decoding_steps(model: clb.Model, feed: Feed) -> Iterator[Feed]:
    """The inputs of each step after the prompt. Whoever takes one is the first to call the model on it."""
    for _ in range(STEPS):
        outputs = dict(zip((port.name for port in model.outputs), model(feed), strict=True))
        feed = {name: following(name, array, outputs) for name, array in feed.items()}
        yield feed


def following(name: str, array: Any, outputs: Feed) -> Any:
    if name.startswith(PAST):
        return outputs[name.replace(PAST, PRESENT)]
    if name == "attention_mask":
        return np.pad(array, [(0, 0), (0, 1)], constant_values=1)
    return array[:, -1:] + (name == "position_ids")


@contextmanager
def logged() -> Iterator[list[logging.LogRecord]]:
    logger, handler = logging.getLogger("clbackend"), BufferingHandler(sys.maxsize)
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    yield handler.buffer
    logger.setLevel(logging.NOTSET)
    logger.removeHandler(handler)


def in_one_process(case: Case, rounds: int) -> None:
    """With a cache of its own, since an earlier process may have left the compilation that a call needs."""
    planning = []
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, CLBACKEND_CACHE_DIR=cache):
        with clb.load(case.path) as model, logged() as records:
            for feed in case.feeds:
                model(feed)
            for feed in decoding_steps(model, case.feeds[0]) if case.is_decoder else ():
                planning.append(host_seconds(model, feed) - host_seconds(model, feed))
        again = [seconds(partial(clb.load, case.path)) for _ in range(rounds + 1)][1:]
        clb.load(case.path).close()
    compilations = sum(record.getMessage().startswith("compiling a model") for record in records)
    reading = [seconds(case.path.read_bytes) for _ in range(rounds)]
    medians = (f"{statistics.median(times) * 1e3:.1f}" for times in (again, reading))
    print_row(
        case.title, compilations, *medians, f"{statistics.median(planning) * 1e3:.2f}" if planning else ""
    )


def chain(operators: int, seed: int) -> bytes:
    """In which nothing fuses. Each seed gives another model, with the same kernels."""
    model = ModelBuilder()
    x = model.input((1, 8), np.float32)
    weights = model.constant(np.random.default_rng(seed).standard_normal((8, 8), np.float32))
    for position in range(operators):
        x, before = model.tensor((1, 8), np.float32), x
        if position % 2:
            model.op("SOFTMAX", [before], [x], beta=1.0)
        else:
            model.op("FULLY_CONNECTED", [before, weights], [x])
    model.output(x)
    return model.build()


def first_load_seconds(operators: int) -> float:
    """The least of three, which leaves out the one that builds the kernels."""

    def load(content: bytes) -> None:
        clb.load(content).close()

    return min(seconds(partial(load, chain(operators, seed))) for seed in range(3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL[:INPUTS...]")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cold-rounds", type=int, default=3)
    parser.add_argument(
        "--operators", type=int, default=5_000, help="of the smaller chain; 0 leaves both out"
    )
    options = parser.parse_args()
    compileall.compile_dir(Path(clb.__file__).parent, quiet=1)  # As installing a wheel does.
    print(describe(clb.default_context()))
    if cases := [case_of(argument) for argument in options.models]:
        times = "cold, s", "warm, s", "the peer, s", "warm over the peer"
        print_header("new process to first result", *times, "peak, MiB", "the peer's, MiB", "over the peer's")
        for case in cases:
            starts(case, options.rounds, options.cold_rounds)
        loads = "loading again, ms", "reading the file, ms"
        print_header("in one process", "compilations after `load`", *loads, "planning a new length, ms")
        for case in cases:
            in_one_process(case, options.rounds)
    if few := options.operators:
        short, long = first_load_seconds(few), first_load_seconds(10 * few)
        print_header("a first load", f"{few:,} operators, s", f"{10 * few:,} operators, s", "ratio")
        print_row("a chain in which nothing fuses", f"{short:.2f}", f"{long:.2f}", f"{long / short:.1f}")


if __name__ == "__main__":
    main()
