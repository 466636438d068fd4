#!/usr/bin/env python3
"""Measure what a server needs: memory beside the weights', and fair waits. Linux only.

Memory is what a new process gains by a stack of fully connected layers. The small model is one encoder
layer at 16 tokens, and the large one an int8 ResNet-18 that is fed Tensors.
"""

from __future__ import annotations

import argparse
import multiprocessing
import re
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from benchmarking import describe, median_ratio, print_header, print_row, seconds, time_in_blocks

import clbackend as clb

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from generated_networks import generated

from tests.support.builder import ModelBuilder
from tests.support.reference import random_array
from tests.support.transformers import Encoder

WIDTH = 4096
LAYERS = {"int8": 9, "int4": 18}  # 151 MB either way.


def dense_layers(weights: str, activations: str) -> bytes:
    model, random = ModelBuilder(), np.random.default_rng(0)
    quant = clb.Quant(0.05, 3) if activations == "int8" else None
    x = model.input((1, WIDTH), activations, quant)
    for _ in range(LAYERS[weights]):
        matrix = random.integers(-7, 8, (WIDTH, WIDTH), np.int8).astype(
            {"int4": ml_dtypes.int4}.get(weights, weights)
        )
        x, before = model.tensor((1, WIDTH), activations, quant), x
        model.op("FULLY_CONNECTED", [before, model.constant(matrix, clb.Quant(0.003))], [x])
    model.output(x)
    return model.build()


def status(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def growth(path: str) -> tuple[int, int]:
    """In a new process: what a model and four batch sizes add to its private memory, and to its peak."""
    clb.relu(np.zeros(4, np.float32)).numpy()
    Path("/proc/self/clear_refs").write_text("5")  # Starts the peak anew.
    private, resident = status("RssAnon"), status("VmRSS")
    with clb.load(path) as model:
        for batch in (1, 2, 5, 16):
            model(np.ones((batch, WIDTH), model.inputs[0].dtype))
        return status("RssAnon") - private, status("VmHWM") - resident


def memory(weights: str, activations: str) -> None:
    with (
        tempfile.NamedTemporaryFile() as file,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        size = Path(file.name).write_bytes(dense_layers(weights, activations))
        ratios = (f"{it / size:.2f}" for it in pool.submit(growth, file.name).result())
        print_row(f"{weights} weights, {activations} activations", *ratios)


def beside_a_feeder(small: Callable[[], object], large: clb.Model) -> list[float]:
    """The small model's longest call while a thread feeds the large one Tensors, and the queue's length."""
    frame, stop = clb.tensor(inputs_for(large)), threading.Event()

    def feed() -> float:
        while not stop.is_set():
            large(frame)
        return seconds(large.context.finish)

    with ThreadPoolExecutor(1) as pool:
        backlog = pool.submit(feed)
        longest = max(seconds(small) for _ in range(60))
        stop.set()
        return [longest, backlog.result()]


def two_threads_over_one(call: Callable[[], object], rounds: int) -> float:
    def in_threads(count: int) -> None:
        list(pool.map(lambda _: [call() for _ in range(400 // count)], range(count)))

    with ThreadPoolExecutor(2) as pool:
        times = time_in_blocks({"two": partial(in_threads, 2), "one": partial(in_threads, 1)}, rounds, 0.1)
    return median_ratio(times["two"], times["one"])


def inputs_for(model: clb.Model) -> Any:
    return random_array(np.random.default_rng(0), model.inputs[0].shape, model.inputs[0].dtype)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    print(describe(clb.default_context()))
    print_header("151 MB file, after four batch sizes", "private memory over the file", "peak over the file")
    for weights in LAYERS:
        for activations in ("int8", "float32"):
            memory(weights, activations)
    small, large = clb.load(Encoder(96, 4, length=16).build()), clb.load(next(generated())[1])
    call = partial(small, inputs_for(small))
    print_header("threads", "ms")
    print_row("the small model alone", f"{min(seconds(call) for _ in range(100)) * 1e3:.2f}")
    print_row(
        "the large model alone",
        f"{min(seconds(partial(large, inputs_for(large))) for _ in range(5)) * 1e3:.2f}",
    )
    longest, backlog = beside_a_feeder(call, large)
    print_row("the small model's longest call, while a thread feeds the large one", f"{longest * 1e3:.1f}")
    print_row("the work queued when that thread stops", f"{backlog * 1e3:.1f}")
    print_header("", "ratio")
    print_row("two threads on the small model, over one", f"{two_threads_over_one(call, rounds):.2f}")


if __name__ == "__main__":
    main()
