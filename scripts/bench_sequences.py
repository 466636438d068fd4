#!/usr/bin/env python3
"""Time generated transformers and recurrent cells beside XNNPACK, NumPy in to NumPy out.

docs/benchmarks.md explains the columns.
"""

from __future__ import annotations

import argparse
import statistics
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from benchmarking import THREADS, describe, median_ratio, peer, print_header, print_row, time_beside_xnnpack

import clbackend as clb

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.support.control_flow import recurrent_cell
from tests.support.reference import assert_matches, run_reference
from tests.support.transformers import Decoder, Encoder

Models = Iterator[tuple[str, bytes]]
POSITION = 200  # Of the decoder's token, in a context of 256.


def encoders() -> Models:
    for weights in ("float32", "int8"):
        for length in (16, 96, 384):
            yield f"{weights}, {length} tokens", Encoder(384, 12, 6, length, weights=weights).build()


def decoders() -> Models:
    for weights in ("int8", "int4"):
        yield weights, Decoder(weights).build()


def cells() -> Models:
    for name, gated in (("LSTM", False), ("GRU", True)):
        yield f"{name}, float32", recurrent_cell(128, 100, gated=gated).build()


def plain_read(nbytes: int, pool: ThreadPoolExecutor) -> Callable[[], object]:
    """All cores read that much memory, and do next to nothing with it."""
    shares = np.array_split(np.ones(nbytes // 4, np.int32), THREADS)
    return lambda: list(pool.map(np.max, shares))


def measure(title: str, content: bytes, rounds: int, beside_a_read: bool) -> None:
    random = np.random.default_rng(0)
    with clb.load(content) as model, ThreadPoolExecutor(THREADS) as pool:
        inputs: list[Any] = [
            random.standard_normal(it.shape, it.dtype) if it.dtype.kind == "f" else np.int32([POSITION])
            for it in model.inputs
        ]
        expected = run_reference(content, inputs)[0]
        results = model(*inputs)[0], peer(content, "xnnpack", inputs)()[0]
        if "float32" in title:
            assert_matches(results[0], expected, title)
        contenders = {"ours": partial(model, *inputs)}
        reads = {"read": plain_read(len(content), pool)} if beside_a_read else {}
        times = time_beside_xnnpack(
            contenders | reads, partial(peer, content, "xnnpack", inputs), rounds, 0.25
        )
    print_row(
        title,
        *(f"{statistics.median(times[it]) * 1e3:.2f}" for it in ("ours", "xnnpack")),
        f"{median_ratio(times['ours'], times['xnnpack']):.2f}",
        *(f"{np.linalg.norm(it - expected) / np.linalg.norm(expected):.0e}" for it in results),
        *(f"{median_ratio(times[it], times['ours']):.0%}" for it in reads),
    )


def main() -> None:
    kinds = {"encoder": encoders, "decoder": decoders, "cell": cells}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", help=f"of {', '.join(kinds)}; all by default")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    if unknown := set(options.kinds) - set(kinds):
        parser.error(f"no benchmark for {', '.join(unknown)}")
    print(describe(clb.default_context()))
    for kind in options.kinds or kinds:
        bandwidth = ["share of bandwidth"] * (kind == "decoder")
        print_header(kind, "ours, ms", "XNNPACK, ms", "over XNNPACK", "our error", "XNNPACK's", *bandwidth)
        for title, content in kinds[kind]():
            measure(title, content, options.rounds, bool(bandwidth))


if __name__ == "__main__":
    main()
