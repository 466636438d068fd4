#!/usr/bin/env python3
"""Time a turn of loops whose bodies do almost nothing, beside ONNX Runtime and LiteRT on one thread."""

from __future__ import annotations

import argparse
import statistics
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from benchmarking import describe, peer, print_header, print_row, time_in_blocks

import clbackend as clb
from clbackend.tolerance import relative_error
from clbackend.verification.onnx_reference import session_for

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.control_flow import doubling, put
from tests.support.onnx_loops import decaying, running_sums

TURNS = (400, 4000)


def onnx_runtime(content: bytes, inputs: Sequence[Any]) -> Callable[[], Any]:
    session = session_for(content)
    feed = {port.name: array for port, array in zip(session.get_inputs(), inputs, strict=True)}
    return partial(session.run, None, feed)


def measure(name: str, content: bytes, inputs: Sequence[Any], turns: int, rounds: int) -> None:
    theirs = (
        peer(content, "builtin", inputs, 1) if name.startswith("TFLite") else onnx_runtime(content, inputs)
    )
    with clb.load(content) as model:
        error = max(map(relative_error, model(*inputs), theirs()))
        times = time_in_blocks({"ours": partial(model, *inputs), "theirs": theirs}, rounds, 0.25)
    a_turn = (f"{statistics.median(seconds) / turns * 1e6:.1f}" for seconds in times.values())
    print_row(name, turns, *a_turn, f"{error:.0e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    print(describe(clb.default_context()))
    print_header("loop", "turns", "ours, µs a turn", "ONNX Runtime's or LiteRT's", "difference")
    rng = np.random.default_rng(0)
    negating = doubling(body=lambda model, graph, x: put(graph, "NEG", x))
    for turns in TURNS:
        x, rows = rng.standard_normal(4, np.float32), rng.standard_normal((turns, 4), np.float32)
        cases = {
            "TFLite WHILE": (negating, [x[:3], np.array(turns, np.int32)]),
            "ONNX Loop": (decaying(), [x, np.array(turns)]),
            "ONNX Loop, with a scan output": (decaying(stacks=True), [x, np.array(turns)]),
            "ONNX Scan": (running_sums(), [rows]),
        }
        for name, (builder, inputs) in cases.items():
            measure(name, builder.build(), inputs, turns, rounds)


if __name__ == "__main__":
    main()
