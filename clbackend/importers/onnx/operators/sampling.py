"""The reader of GridSample, which gathers each neighbour of every point in turn."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial, reduce
from itertools import product
from typing import NamedTuple

from clbackend.errors import ShapeError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.ir.values import FLOAT32, INT32, Value, dense_strides
from clbackend.ops.movement.gather import Gather

_CUBIC = -0.75


class _Neighbour(NamedTuple):
    """Along one axis."""

    offset: Value  # In pixels of the whole image.
    weight: Value
    is_inside: Value | None  # None where the padding gives every neighbour a value.


def _reflected(node: OnnxNode, at: Value, low: float, span: Value) -> Value:
    turned = node.compute(
        "rest",
        node.compute("magnitude", node.scaled(at, 1, -low)),
        node.compute("maximum", node.scaled(span, 2), 1e-30),
    )
    return node.scaled(
        node.compute("sub", span, node.compute("magnitude", node.compute("sub", turned, span))), 1, low
    )


def _cubic_weight(node: OnnxNode, gap: Value, is_near: bool) -> Value:
    a = _CUBIC
    first, *others = (a + 2, -a - 3, 0, 1) if is_near else (a, -5 * a, 8 * a, -4 * a)
    weight = node.scaled(gap, first, others[0])
    for it in others[1:]:
        weight = node.scaled(weight, gap, it)
    return weight


def _neighbours(node: OnnxNode, point: Value, size: int, pitch: int) -> Iterator[_Neighbour]:
    mode = node.choice("mode", ("nearest", "linear", "cubic", "bilinear", "bicubic")).removeprefix("bi")
    padding, is_aligned = (
        node.choice("padding_mode", ("zeros", "border", "reflection")),
        node.option("align_corners"),
    )
    last, span = node.length(size - 1, FLOAT32), node.length(size - 1 if is_aligned else size, FLOAT32)
    low = 0 if is_aligned else -0.5
    at = node.scaled(node.scaled(node.scaled(point, 1, 1), span, 2 * low), 0.5)
    if padding == "reflection" and mode == "linear":  # The nearest is found first, which decides a tie.
        at = _reflected(node, at, low, span)
    start = node.compute("round" if mode == "nearest" else "floor", at)
    for step in {"nearest": (0,), "linear": (0, 1), "cubic": (-1, 0, 1, 2)}[mode]:
        place = node.scaled(start, 1, step)
        gap = node.compute("magnitude", node.compute("sub", at, place))
        weight = (
            _cubic_weight(node, gap, step in (0, 1))
            if mode == "cubic"
            else node.scaled(gap, -1 if mode == "linear" else 0, 1)
        )
        place = _reflected(node, place, low, span) if padding == "reflection" else place
        within = node.compute("minimum", node.choose(node.compute("is_less", 0, place), place, 0), last)
        offset = node.compute("mul", node.cast(within, INT32), node.length(pitch, INT32))
        yield _Neighbour(
            offset, weight, node.compute("is_equal", within, place) if padding == "zeros" else None
        )


def _grid_sample(node: OnnxNode) -> Value:
    x, grid = node.cast(node.widened(0), FLOAT32), node.widened(1)
    batch, channels, *size = x.shape
    if not 1 <= len(size) <= 3 or len(grid.shape) != len(x.shape) or grid.shape[-1] != len(size):
        raise ShapeError(f"the grid {grid.type} does not suit the input {x.type}")
    pixels = node.reshape(node.moved(x, 1, -1), (batch, math.prod(size), channels))
    per_axis = [
        list(_neighbours(node, node.part(grid, len(x.shape) - 1, len(size) - 1 - axis, 1), length, pitch))
        for axis, (length, pitch) in enumerate(zip(size, dense_strides(tuple(size)), strict=True))
    ]
    terms = []
    for corner in product(*per_axis):
        offsets = reduce(partial(node.compute, "add"), (it.offset for it in corner))
        term = node.apply(Gather(1, 1), pixels, node.reshape(offsets, grid.shape[:-1]))
        term = node.compute("mul", term, reduce(partial(node.compute, "mul"), (it.weight for it in corner)))
        if tests := [it.is_inside for it in corner if it.is_inside]:
            term = node.choose(reduce(partial(node.compute, "both"), tests), term, 0)
        terms.append(term)
    return node.moved(reduce(partial(node.compute, "add"), terms), -1, 1)


READERS: dict[str, Reader] = {"GridSample": _grid_sample}
