#!/usr/bin/env python3
"""Time single operators beside LiteRT, NumPy and a plain copy. Ratios are our time over the peer's.

A blank means that the peer lacks the operator.
"""

from __future__ import annotations

import argparse
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from benchmarking import (
    THREADS,
    describe,
    litert,
    median_ratio,
    print_header,
    print_row,
    time_beside_xnnpack,
    time_in_blocks,
)
from pyopencl.array import to_device

import clbackend as clb
from clbackend.runtime.opencl import cl

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.support.cases import Cases
from tests.support.reference import assert_matches, random_array, run_reference

PEERS = ("xnnpack", "builtin", "numpy", "copy")
Shape = tuple[int, ...]


@dataclass
class Case:
    title: str
    model: Cases  # One operator, for LiteRT.
    ours: Callable[..., clb.Tensor]  # Takes out=.
    numpy: Callable[[Any], object] | None = None  # Takes the array to fill.


def _quant(dtype: str, scale: float = 0.02) -> clb.Quant | None:
    return None if dtype == "float32" else clb.Quant(scale, {"int8": -3, "uint8": 125, "int16": 0}[dtype])


def _operand(model: Cases, shape: Shape, dtype: str, scale: float = 0.02) -> tuple[int, clb.Tensor]:
    """One input: its index in the model, and the same on our device."""
    return model.random(shape, dtype, _quant(dtype, scale)), clb.tensor(
        model.arrays[-1], _quant(dtype, scale)
    )


def transposes(nearby: bool) -> Iterator[Case]:
    for dtype, batch in (("int8", 4), ("float32", 1)):
        side, image, square = (109, 715, 2000) if nearby else (112, 720, 2048)
        channels, colours = (72, 4) if nearby else (64, 3)
        for shape, perm in (
            ((2 * batch, side, side, channels), (0, 3, 1, 2)),
            ((2 * batch, channels, side, side), (0, 2, 3, 1)),
            ((batch, image, 1280, colours), (0, 3, 1, 2)),
            ((batch, colours, image, 1280), (0, 2, 3, 1)),
            ((square, square), (1, 0)),
            ((4 * batch, 512, 12, channels), (0, 2, 1, 3)),
            ((batch, side + 99, 197, channels - 27), (0, 3, 1, 2)),
        ):
            model = Cases()
            index, x = _operand(model, shape, dtype)
            model.add("TRANSPOSE", [index, model.constant(list(perm))], dtype, x.quant)
            in_numpy = partial(np.copyto, src=model.arrays[0].transpose(perm))
            yield Case(f"{dtype} {list(shape)} by {perm}", model, partial(clb.transpose, x, perm), in_numpy)


def batch_to_spaces(nearby: bool) -> Iterator[Case]:
    for dtype, batch in (("int8", 4), ("float32", 1)):
        for shape, block, crops in (
            ((8 * batch, 33, 33, 360 if nearby else 384), [2, 2], [[0, 1], [0, 1]]),
            ((4 * batch, 355 if nearby else 360, 640, 3), [2, 2], [[0, 0], [int(nearby), 0]]),
            ((8 * batch, 4001 if nearby else 4096, 40 if nearby else 64), [4], [[0, 0]]),
        ):
            model = Cases()
            index, x = _operand(model, shape, dtype)
            model.add(
                "BATCH_TO_SPACE_ND", [index, model.constant(block), model.constant(crops)], dtype, x.quant
            )
            ours = partial(clb.batch_to_space_nd, x, block, crops)
            in_numpy = partial(_numpy_batch_to_space, model.arrays[0], block, crops)
            yield Case(f"{dtype} {list(shape)} block {block} crops {crops}", model, ours, in_numpy)


def _numpy_batch_to_space(x: Any, block: list[int], crops: list[list[int]], out: Any) -> None:
    count = len(block)
    order = [count, *(axis for index in range(count) for axis in (count + 1 + index, index)), 2 * count + 1]
    lengths = [length * it for length, it in zip(x.shape[1:], block, strict=False)]
    whole = x.reshape(*block, -1, *x.shape[1:]).transpose(order).reshape(-1, *lengths, x.shape[-1])
    kept = [slice(before, length - after) for (before, after), length in zip(crops, lengths, strict=True)]
    np.copyto(out, whole[(slice(None), *kept)])


def multiplies(nearby: bool) -> Iterator[Case]:
    shape = (8, 109, 111, 72) if nearby else (8, 112, 112, 64)
    for dtype in ("int8", "uint8", "int16"):
        for other in (shape, shape[-1:]):
            model, out_quant = Cases(), _quant(dtype, 21.7 if dtype == "int16" else 0.061)
            (first, a), (second, b) = (
                _operand(model, shape, dtype, 0.0213),
                _operand(model, other, dtype, 0.0347),
            )
            model.add("MUL", [first, second], dtype, out_quant)
            ours = partial(clb.mul, a, b, out_quant=out_quant)
            yield Case(f"{dtype} {list(shape)} by {list(other)}", model, ours)


def transpose_convs(nearby: bool) -> Iterator[Case]:
    layers = [(32, 128, 64, 3), (64, 64, 32, 4), (64, 64, 32, 2)]
    for dtype in ("int8", "float32"):
        for side, depth, filters, taps in (
            [(30, 120, 72, 3), (61, 72, 40, 4), (67, 56, 24, 2)] if nearby else layers
        ):
            model, is_float = Cases(), dtype == "float32"
            index, x = _operand(model, (1, side, side, depth), dtype)
            weights = random_array(model.rng, (filters, taps, taps, depth), dtype).clip(-127, None)
            scales = model.rng.uniform(0.001, 0.002, filters)
            weights_quant, bias_quant = (
                None if is_float else clb.Quant(it, 0, 0) for it in (scales, scales * 0.02)
            )
            bias = model.rng.integers(-999, 999, filters).astype(dtype if is_float else "int32")
            size, out_quant = model.constant([1, 2 * side, 2 * side, filters]), _quant(dtype, 0.1)
            inputs = [size, model.constant(weights, weights_quant), index, model.constant(bias, bias_quant)]
            model.add("TRANSPOSE_CONV", inputs, dtype, out_quant, padding="SAME", stride_w=2, stride_h=2)
            resident = (x, clb.tensor(weights, weights_quant), clb.tensor(bias))
            ours = partial(clb.transpose_conv, *resident, stride=2, out_quant=out_quant)
            yield Case(f"{dtype} {side}²×{depth}→{filters} k{taps}", model, ours)  # noqa: RUF001


OPERATORS = {
    "transpose": transposes,
    "batch_to_space_nd": batch_to_spaces,
    "mul": multiplies,
    "transpose_conv": transpose_convs,
}


def measure(case: Case, rounds: int) -> dict[str, list[float]]:
    context, out = clb.default_context(), case.ours()
    case.model.table.tensors[case.model.table.outputs[0]].shape = list(out.shape)  # XNNPACK insists.
    content = case.model.build()
    assert_matches(out.numpy(), run_reference(content, case.model.arrays)[0], case.title)
    contenders: dict[str, Callable[[], object]] = {"ours": lambda: (case.ours(out=out), context.finish())}

    def invoker(resolver: str, threads: int = THREADS) -> Callable[[], object]:
        interpreter = litert(content, resolver, threads)
        for details, array in zip(interpreter.get_input_details(), case.model.arrays, strict=True):
            interpreter.set_tensor(details["index"], array)
        return interpreter.invoke

    contenders["builtin"] = invoker("builtin")
    if case.numpy:
        contenders["numpy"] = partial(case.numpy, np.empty(out.shape, out.dtype))
    queue = clb.Context().queue  # Our calls would become commands on a queue that we took.
    source, twin = (to_device(queue, out.numpy()) for _ in range(2))
    contenders["copy"] = lambda: cl.enqueue_copy(queue, twin.data, source.data, byte_count=twin.nbytes).wait()
    if any(it["op_name"] == "DELEGATE" for it in litert(content, "xnnpack")._get_ops_details()):
        return time_beside_xnnpack(contenders, partial(invoker, "xnnpack"), rounds, 0.1)
    return time_in_blocks(contenders, rounds, 0.1)


def microseconds_of_tiny_calls() -> dict[str, float]:
    quant = clb.Quant(0.1)
    x, weights = (clb.tensor(np.ones(shape, np.int8), quant) for shape in ((4, 2, 2, 8), (8, 2, 2, 8)))
    calls = {
        "transpose": partial(clb.transpose, x, (0, 3, 1, 2)),
        "batch_to_space_nd": partial(clb.batch_to_space_nd, x, (2, 2)),
        "mul": partial(clb.mul, x, x, out_quant=quant),
        "transpose_conv": partial(clb.transpose_conv, x, weights, stride=2, out_quant=quant),
    }
    repeats = {name: partial(call, out=call()) for name, call in calls.items()}
    finished = {name: lambda it=it: (it(), x.context.finish()) for name, it in repeats.items()}
    return {name: statistics.median(it) * 1e6 for name, it in time_in_blocks(finished, 5, 0.05).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", help=f"of {', '.join(OPERATORS)}; all by default")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--nearby", action="store_true", help="use less convenient shapes of about the same size"
    )
    options = parser.parse_args()
    if unknown := set(options.operators) - set(OPERATORS):
        parser.error(f"no benchmark for {', '.join(unknown)}")
    print(describe(clb.default_context()))
    for name in options.operators or OPERATORS:
        print_header(name, "ms", *(f"over {peer}" for peer in PEERS))
        ratios: dict[str, list[float]] = {peer: [] for peer in PEERS}
        for case in OPERATORS[name](options.nearby):
            times = measure(case, options.rounds)
            for peer in times.keys() & ratios.keys():
                ratios[peer].append(median_ratio(times["ours"], times[peer]))
            cells = [f"{ratios[peer][-1]:.2f}" if peer in times else "" for peer in PEERS]
            print_row(case.title, f"{statistics.median(times['ours']) * 1e3:.2f}", *cells)
        means = [f"**{statistics.geometric_mean(it):.2f}**" if it else "" for it in ratios.values()]
        print_row("**geometric mean**", "", *means)
    print_header("repeated eager call", "µs until it has finished")
    for name, cost in microseconds_of_tiny_calls().items():
        print_row(name, f"{cost:.1f}")


if __name__ == "__main__":
    main()
