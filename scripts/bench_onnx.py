#!/usr/bin/env python3
"""Time ONNX models beside ONNX Runtime's CPU provider, NumPy in to NumPy out, after comparing the results.

Each argument is a model, with its inputs' .npz file after a colon. Without one, the inputs are noise.
"""

from __future__ import annotations

import argparse
import statistics
from functools import partial
from pathlib import Path

from benchmarking import (
    THREADS,
    describe,
    median_ratio,
    onnx_runtime,
    print_header,
    print_row,
    time_in_blocks,
)

import clbackend as clb
from clbackend.api.model import network_of
from clbackend.cli.inputs import given_or_seeded
from clbackend.tolerance import relative_error
from clbackend.verification.onnx_reference import session_for


def measure(path: Path, given: list[str], rounds: int) -> float:
    with clb.load(path) as model:
        arrays = given_or_seeded(given, network_of(model))
        feed = {port.name: it for port, it in zip(model.inputs, arrays, strict=True)}
        runs = {"ours": partial(model, *arrays)} | {
            f"on {it}": partial(onnx_runtime(path, it).run, None, feed) for it in (1, THREADS)
        }
        expected = session_for(path.read_bytes(), path).run(None, feed)
        errors = [max(map(relative_error, runs[it](), expected)) for it in ("ours", "on 1")]
        times = time_in_blocks(runs, rounds, 0.25)
    ours, theirs = times.pop("ours"), min(times.values(), key=statistics.median)
    milliseconds = (f"{statistics.median(it) * 1e3:#.3g}".rstrip(".") for it in (ours, theirs))
    print_row(path.stem, *milliseconds, f"{median_ratio(ours, theirs):.2f}", *(f"{it:.0e}" for it in errors))
    return median_ratio(ours, theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", metavar="MODEL[:INPUTS]")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print(describe(clb.default_context()))
    print_header("model", "ours, ms", "ONNX Runtime, ms", "over ONNX Runtime", "our error", "ONNX Runtime's")
    ratios = [
        measure(Path(path), given, options.rounds)
        for path, *given in (it.split(":") for it in options.models)
    ]
    print_row("**geometric mean**", "", "", f"**{statistics.geometric_mean(ratios):.2f}**", "", "")


if __name__ == "__main__":
    main()
