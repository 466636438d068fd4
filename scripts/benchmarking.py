"""What the benchmarks share: LiteRT and ONNX Runtime as peers, and timing in alternating blocks."""

from __future__ import annotations

import os
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import clbackend as clb

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

THREADS = len(os.sched_getaffinity(0))
RESOLVERS = {"xnnpack": "AUTO", "builtin": "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "reference": "BUILTIN_REF"}
# LiteRT's threads spin for a while after a call, and would slow whoever is timed next.
_PAUSE_SECONDS = 0.05


def litert(content: bytes, resolver: str, threads: int = THREADS) -> Any:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType  # Not every benchmark needs it.

    kernels = OpResolverType[RESOLVERS[resolver]]
    interpreter = Interpreter(
        model_content=content, num_threads=threads, experimental_op_resolver_type=kernels
    )
    interpreter.allocate_tensors()
    return interpreter


def peer(content: bytes, resolver: str, inputs: Sequence[Any], threads: int = THREADS) -> Callable[[], Any]:
    """LiteRT's call, from NumPy's arrays to new ones."""
    return interpreted(litert(content, resolver, threads), inputs)


def interpreted(interpreter: Any, inputs: Sequence[Any]) -> Callable[[], Any]:
    sources = [it["index"] for it in interpreter.get_input_details()]
    results = [it["index"] for it in interpreter.get_output_details()]

    def run() -> list[Any]:
        for index, array in zip(sources, inputs, strict=True):
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in results]

    return run


def onnx_runtime(path: Path, threads: int = THREADS) -> Any:
    import onnxruntime  # Not every benchmark needs it.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def plain_read(nbytes: int, pool: ThreadPoolExecutor) -> Callable[[], object]:
    """All cores read that much memory, and do next to nothing with it."""
    shares = np.array_split(np.ones(nbytes // 4, np.int32), THREADS)
    return lambda: list(pool.map(np.max, shares))


def time_beside_xnnpack(
    contenders: Mapping[str, Callable[[], object]],
    xnnpack_on: Callable[[int], Callable[[], object]],
    rounds: int,
    block_seconds: float,
) -> dict[str, list[float]]:
    """Adds "xnnpack": its times on one thread or on all, whichever is faster."""
    forms = {f"on {it}": xnnpack_on(it) for it in (1, THREADS)}
    times = time_in_blocks({**contenders, **forms}, rounds, block_seconds)
    return {"xnnpack": min((times.pop(it) for it in forms), key=statistics.median)} | times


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
    return f"{context.device}, target {context.target}; {THREADS} cores"


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row("---", *["---:"] * (len(titles) - 1))
