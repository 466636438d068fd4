#!/usr/bin/env python3
"""Time generated models whose lengths change from call to call.

Planning is what the first call at a length takes beyond the second.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from benchmarking import describe, median_ratio, print_header, print_row, seconds, time_in_blocks

import clbackend as clb

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.support.builds import new_programs
from tests.support.reference import assert_matches, run_reference
from tests.support.transformers import Encoder

MODELS = {
    "attention block": partial(Encoder, 96, 4, feeds_forward=False),
    "six-layer encoder": partial(Encoder, 384, 12, layers=6),
}
RANDOM = np.random.default_rng(0)


def tokens(model: clb.Model, length: int) -> Any:
    return RANDOM.standard_normal((1, length, model.inputs[0].shape[2]), np.float32)


def new_lengths(title: str, content: bytes) -> None:
    """What a first call at a length takes beyond the second is its planning."""
    with clb.load(content) as model:
        assert_matches(model(x := tokens(model, 19))[0], run_reference(content, [x])[0], title)
        calls = [
            partial(model, tokens(model, it)) for it in (1, 300, *RANDOM.permutation(range(20, 300))[:58])
        ]
        with new_programs(model.context) as built:
            first, second = np.array([(seconds(it), seconds(it)) for it in calls]).T * 1e3
    planning = np.median(first - second)
    print_row(title, len(built), f"{np.median(first):.2f}", f"{first.max():.2f}", f"{planning:.2f}")


def free_over_static(title: str, make: Callable[..., Encoder], rounds: int) -> None:
    ratios = []
    with clb.load(make().build()) as free:
        for length in (1, 7, 30, 96, 250):
            with clb.load(make(length=length).build()) as static:
                x = tokens(free, length)
                times = time_in_blocks({"free": partial(free, x), "static": partial(static, x)}, rounds, 0.1)
            ratios.append(median_ratio(times["free"], times["static"]))
    print_row(title, *(f"{it:.2f}" for it in ratios))


def shapes_in_turn(content: bytes, rounds: int) -> float:
    with clb.load(content) as model:
        arrays, repeats = [tokens(model, length) for length in range(2, 42, 2)], 20
        orders = {"in turn": arrays * repeats, "in runs": [it for it in arrays for _ in range(repeats)]}
        runs = {name: lambda order=order: [model(it) for it in order] for name, order in orders.items()}
        times = time_in_blocks(runs, rounds, 0.1)
    return median_ratio(times["in turn"], times["in runs"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    print(describe(clb.default_context()))
    print_header("60 new lengths", "compilations", "first call, ms", "slowest, ms", "of which planning, ms")
    for title, make in MODELS.items():
        new_lengths(title, make().build())
    print_header("free over static, at length", "1", "7", "30", "96", "250")
    for title, make in MODELS.items():
        free_over_static(title, make, rounds)
    print_header("", "ratio")
    print_row(
        "twenty lengths in turn, over each in a run",
        f"{shapes_in_turn(MODELS['attention block']().build(), rounds):.2f}",
    )


if __name__ == "__main__":
    main()
