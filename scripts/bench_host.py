#!/usr/bin/env python3
"""What a .tflite model costs the calling thread, and what it gains from a batch."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from benchmarking import describe, median_ratio, print_header, print_row, time_in_blocks

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.runtime.opencl import cl


def host_cost(path: Path, relays: bool) -> None:
    """CPU time of the thread that calls `invoke`. Python's share is what the driver's calls leave."""
    target = replace(engine_of(clb.default_context()).target, relays=relays)
    with clb.Context(target=target) as context:
        queue = context.queue  # From here on, every call goes through it.
        steps, commands = len(clb.load(path, context=context).plan()), []
        interpreter = clb.Interpreter(str(path), context=context)
        interpreter.allocate_tensors()
        with recording("enqueue_nd_range_kernel", commands), recording("enqueue_copy", commands):
            interpreter.invoke()
        clocks = []
        for _ in range(200):
            start = time.thread_time()
            interpreter.invoke()  # It keeps its arrays, which a relay that is enqueued again uses again.
            middle = time.thread_time()
            _events = [command() for command in commands]
            queue.finish()
            clocks.append((middle - start, time.thread_time() - middle))
    whole, driver = np.median(clocks, axis=0) / steps * 1e6
    print_row(path.stem, steps, len(commands), f"{whole - driver:.1f}", f"{whole:.1f}")


def recording(name: str, commands: list[Callable[[], object]]) -> Any:
    """While it is entered, each call of that pyopencl function is also added to `commands`."""
    function = getattr(cl, name)

    def record(*arguments: Any, **options: Any) -> object:
        commands.append(partial(function, *arguments, **options))
        return commands[-1]()

    return mock.patch.object(cl, name, record)


def batching(path: Path) -> None:
    with clb.load(path) as model:
        runs, memory = {}, {}
        for name, batch in (("one", 1), ("ten", 10)):
            inputs = [np.ones((it.shape[0] * batch, *it.shape[1:]), it.dtype) for it in model.inputs]
            runs[name] = partial(model, *inputs)
            runs[name]()
            memory[name] = model.plan().activation_bytes
        times = time_in_blocks(runs, 7, 0.25)
    print_row(
        path.stem, f"{median_ratio(times['ten'], times['one']):.2f}", f"{memory['ten'] / memory['one']:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    paths = parser.parse_args().models
    print(describe(clb.default_context()))
    print_header("host cost", "steps", "commands", "µs of Python a step", "µs with the driver's share")
    for relays in dict.fromkeys((engine_of(clb.default_context()).target.relays, False)):
        for path in paths:
            host_cost(path, relays)
    print_header("batch 10 over batch 1", "time", "activation memory")
    for path in paths:
        try:
            batching(path)
        except clb.ShapeError:
            print_row(path.stem, "takes no batch", "")


if __name__ == "__main__":
    main()
