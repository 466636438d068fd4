#!/usr/bin/env python3
"""Time generated encoders and recurrent cells beside XNNPACK, NumPy in to NumPy out.

An error is the norm of the difference from LiteRT's reference, over the reference's norm.
"""

from __future__ import annotations

import argparse
import statistics
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from benchmarking import describe, median_ratio, peer, print_header, print_row, time_beside_xnnpack

import clbackend as clb

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.support.control_flow import recurrent_cell
from tests.support.reference import assert_matches, run_reference
from tests.support.transformers import Encoder

Models = Iterator[tuple[str, bytes]]


def encoders() -> Models:
    for weights in ("float32", "int8"):
        for length in (16, 96, 384):
            yield f"{weights}, {length} tokens", Encoder(384, 12, 6, length, weights=weights).build()


def cells() -> Models:
    for name, gated in (("LSTM", False), ("GRU", True)):
        yield f"{name}, float32", recurrent_cell(128, 100, gated=gated).build()


def measure(title: str, content: bytes, rounds: int) -> None:
    random = np.random.default_rng(0)
    with clb.load(content) as model:
        inputs = [random.standard_normal(it.shape, it.dtype) for it in model.inputs]
        expected = run_reference(content, inputs)[0]
        results = model(*inputs)[0], peer(content, "xnnpack", inputs)()[0]
        if "float32" in title:
            assert_matches(results[0], expected, title)
        contenders = {"ours": partial(model, *inputs)}
        times = time_beside_xnnpack(contenders, partial(peer, content, "xnnpack", inputs), rounds, 0.25)
    print_row(
        title,
        *(f"{statistics.median(times[it]) * 1e3:.2f}" for it in ("ours", "xnnpack")),
        f"{median_ratio(times['ours'], times['xnnpack']):.2f}",
        *(f"{np.linalg.norm(it - expected) / np.linalg.norm(expected):.0e}" for it in results),
    )


def main() -> None:
    kinds = {"encoder": encoders, "cell": cells}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", help=f"of {', '.join(kinds)}; all by default")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    if unknown := set(options.kinds) - set(kinds):
        parser.error(f"no benchmark for {', '.join(unknown)}")
    print(describe(clb.default_context()))
    for kind in options.kinds or kinds:
        print_header(kind, "ours, ms", "XNNPACK, ms", "over XNNPACK", "our error", "XNNPACK's")
        for title, content in kinds[kind]():
            measure(title, content, options.rounds)


if __name__ == "__main__":
    main()
