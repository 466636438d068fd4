"""What the benchmarks share: LiteRT as a peer, and timing in alternating blocks."""

from __future__ import annotations

import os
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

from ai_edge_litert.interpreter import Interpreter, OpResolverType

import clbackend as clb

THREADS = len(os.sched_getaffinity(0))
RESOLVERS = {
    "xnnpack": OpResolverType.AUTO,
    "builtin": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "reference": OpResolverType.BUILTIN_REF,
}
# LiteRT's threads spin for a while after a call, and would slow whoever is timed next.
_PAUSE_SECONDS = 0.05


def litert(content: bytes, resolver: str) -> Any:
    interpreter = Interpreter(
        model_content=content, num_threads=THREADS, experimental_op_resolver_type=RESOLVERS[resolver]
    )
    interpreter.allocate_tensors()
    return interpreter


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def time_in_blocks(
    contenders: Mapping[str, Callable[[], object]], rounds: int, block_seconds: float
) -> dict[str, list[float]]:
    """Each contender's median time in each round. A round gives each a block of runs, in turn."""
    medians: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            time.sleep(_PAUSE_SECONDS)
            run()
            times: list[float] = []
            end = time.perf_counter() + block_seconds
            while (start := time.perf_counter()) < end or len(times) < 3:
                run()
                times.append(time.perf_counter() - start)
            medians[name].append(statistics.median(times))
    return medians


def median_ratio(ours: list[float], theirs: list[float]) -> float:
    """Round by round, so that a machine's drift cancels."""
    return statistics.median(a / b for a, b in zip(ours, theirs, strict=True))


def describe(context: clb.Context) -> str:
    return f"{context.device}, target {context.target}; LiteRT on {THREADS} threads"


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row("---", *["---:"] * (len(titles) - 1))
