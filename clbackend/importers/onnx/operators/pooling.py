"""Readers of pools along any number of axes, and of the operators that undo a window."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np

from clbackend import limits
from clbackend.errors import ShapeError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.importers.onnx.operators.reductions import mean
from clbackend.importers.onnx.operators.slicing import padded
from clbackend.importers.onnx.operators.windows import Edges, Geometry, as_pair, given_edges, on_image
from clbackend.ir.dtypes import integer_range
from clbackend.ir.sizes import Length, larger, smaller
from clbackend.ir.values import FLOAT32, INT32, INT64, Value, ceil_div, dense_strides
from clbackend.ops.builder import as_value
from clbackend.ops.helpers.size_tables import window_counts
from clbackend.ops.movement.scatter import ScatterInto
from clbackend.ops.movement.slice import StridedSlice
from clbackend.ops.nn.pool import AveragePool2D, MaxPool2D
from clbackend.ops.reductions.reduce_window import ReduceWindow

_MOST_INDEXED_TAPS = 256
_LOWEST = float(np.finfo(FLOAT32).min)


class _Windows:
    """They slide over `x`. `edges` are those of the file, and `reached` those that the windows need."""

    def __init__(self, node: OnnxNode, x: Value, *, is_average: bool = False) -> None:
        self.geometry = geometry = Geometry.of(node, node.required_option("kernel_shape"), len(x.shape) - 2)
        self.x, self.edges = geometry.fitted(node, x, is_pool=True)
        if is_average:  # Other pools read on past a negative edge.
            self.x = padded(
                node, self.x, [(0, 0), (0, 0), *((0, smaller(after, 0)) for _, after in self.edges)]
            )
            self.edges = [(before, larger(after, 0)) for before, after in self.edges]
        self.node, self.size, self.outputs, self.reached = node, self.x.shape[2:], list[Length](), Edges()
        for length, (before, after), stride, extent in zip(
            self.size, self.edges, geometry.strides, geometry.extents, strict=True
        ):
            room = length + before + after - extent
            # ONNX Runtime rounds toward zero, so a window may stick out by less than a stride.
            is_ceiled = stride > 1 and (node.option("ceil_mode") or room < 0)
            count = (ceil_div(room, stride) if is_ceiled else room // stride) + 1
            if node.option("ceil_mode"):  # No window starts in the padding at the end.
                count = smaller(count, ceil_div(length + before, stride))
            if count < 0:
                raise ShapeError(
                    f"a window of {extent} does not fit the padded length {length + before + after}"
                )
            self.outputs.append(count)
            last = (count - 1) * stride + extent - length - before
            self.reached.append((before, (last if after < 0 else larger(last, 0)) if is_ceiled else after))

    @property
    def suit_kernels(self) -> bool:
        fits = all(a < it and b < it for (a, b), it in zip(self.reached, self.geometry.taps, strict=True))
        return len(self.size) <= 2 and math.prod(self.geometry.dilations) == 1 and fits and all(self.outputs)

    def pooled(self, kind: type[AveragePool2D | MaxPool2D]) -> Value:
        edges = ((0, 0), *self.reached)[-2:]
        operator = kind(
            as_pair(self.geometry.taps), as_pair(self.geometry.strides), edges, keeps_infinity=True
        )
        return on_image(self.node, self.x, partial(self.node.apply, operator))

    def folded(self, function: str, filler: float) -> Value:
        geometry, initial = self.geometry, as_value(filler, self.x.dtype)
        operator = ReduceWindow(
            function, *((1, 1, *it) for it in (geometry.taps, geometry.strides, geometry.dilations))
        )
        return self.node.apply(operator, self.padded(self.x, filler), initial)

    def padded(self, x: Value, filler: float) -> Value:
        return padded(self.node, x, [(0, 0), (0, 0), *self.reached], as_value(filler, x.dtype))

    def counts(self, with_padding: bool) -> Value:
        """Of the elements in each window."""
        total, geometry, rank = as_value(1, FLOAT32), self.geometry, len(self.size)
        for axis, (before, after) in enumerate(self.edges):
            count = partial(
                window_counts, geometry.taps[axis], geometry.strides[axis], geometry.dilations[axis]
            )
            span = (
                (0, before + self.size[axis] + after) if with_padding else (before, before + self.size[axis])
            )
            shape = self.outputs[axis], *(1,) * (rank - axis - 1)
            total = self.node.compute("mul", total, self.node.table(shape, FLOAT32, count, shape[0], *span))
        return total

    def tap(self, x: Value, tap: Sequence[int]) -> Value:
        """That element of every window of `x`, which is padded."""
        begin = [it * gap for it, gap in zip(tap, self.geometry.dilations, strict=True)]
        end = [
            it + (count - 1) * stride + 1
            for it, count, stride in zip(begin, self.outputs, self.geometry.strides, strict=True)
        ]
        return self.node.apply(
            StridedSlice((0, 0, *begin), (0, 0, *end), (1, 1, *self.geometry.strides), 3, 3), x
        )


def average_pool(node: OnnxNode, x: Value) -> Value:
    windows, counts_padding = _Windows(node, x, is_average=True), bool(node.option("count_include_pad"))
    if not windows.suit_kernels:
        counts = node.compute("maximum", windows.counts(counts_padding), 1)  # A dilated window may miss all.
        return node.compute("div", windows.folded("add", 0), counts)
    y = windows.pooled(AveragePool2D)
    if not (counts_padding and any(map(any, windows.edges))):
        return y
    return node.compute("mul", y, node.compute("div", windows.counts(False), windows.counts(True)))


def _floored(node: OnnxNode, greatest: Value) -> Value:
    """ONNX Runtime has the lowest finite float where a window holds nothing greater."""
    return node.compute("maximum", greatest, _LOWEST) if greatest.dtype == FLOAT32 else greatest


def max_pool(node: OnnxNode) -> list[Value]:
    x = node.widened(0)
    windows, lowest = _Windows(node, x), -math.inf if x.dtype == FLOAT32 else integer_range(x.dtype)[0]
    y = windows.pooled(MaxPool2D) if windows.suit_kernels else windows.folded("max", lowest)
    if not node.wants(1):
        return [_floored(node, y)]
    limits.check_limit("a window with indices", math.prod(windows.geometry.taps), "taps", _MOST_INDEXED_TAPS)
    order = (
        (0, 1, *range(len(x.shape) - 1, 1, -1))
        if node.option("storage_order")
        else tuple(range(len(x.shape)))
    )
    numbers = node.reshape(node.positions((x.size,), 0), (x.shape[it] for it in order))
    places = windows.padded(_Windows(node, node.transpose(numbers, order)).x, -1)
    elements, found = windows.padded(windows.x, lowest), as_value(-1, INT32)
    for tap in reversed(list(product(*map(range, windows.geometry.taps)))):
        place = windows.tap(places, tap)
        is_it = node.compute("is_equal", windows.tap(elements, tap), y)
        found = node.choose(node.compute("both", is_it, node.compute("is_at_most", 0, place)), place, found)
    return [_floored(node, y), found]


def _lp_pool(is_global: bool, node: OnnxNode) -> Value:
    x, p = node.widened(0), node.option("p")
    powers = node.compute("pow", node.compute("magnitude", x), p)
    total = node.reduce("sum", powers, _spatial(x)) if is_global else _Windows(node, powers).folded("add", 0)
    return node.compute("pow", total, 1 / p)


def _spatial(x: Value) -> range:
    return range(2, len(x.shape))


def _max_unpool(node: OnnxNode) -> Value:
    x, rank = node.widened(0), len(node.input(0).shape) - 2
    geometry = Geometry.of(node, node.required_option("kernel_shape"), rank)
    axes = zip(x.shape[2:], geometry.strides, geometry.taps, given_edges(node, rank), strict=True)
    shape = node.numbers(2) or (
        *x.shape[:2],
        *((it - 1) * stride + taps - sum(edge) for it, stride, taps, edge in axes),
    )
    zeros, places = (
        node.broadcast(as_value(0, FLOAT32), (math.prod(shape),)),
        node.reshape(node.input(1), (x.size, 1)),
    )
    return node.reshape(node.apply(ScatterInto("replace"), zeros, places, node.reshape(x, (x.size,))), shape)


def _columns_to_image(node: OnnxNode) -> Value:
    x, size = node.widened(0), node.required(1)
    geometry, edges = Geometry.of(node, node.required(2), len(size)), given_edges(node, len(size))
    whole = tuple(it + sum(edge) for it, edge in zip(size, edges, strict=True))
    outputs = [
        (it - extent) // stride + 1
        for it, extent, stride in zip(whole, geometry.extents, geometry.strides, strict=True)
    ]
    grid, places = (*geometry.taps, *outputs), as_value(0, INT64)
    for axis, step in enumerate((*geometry.dilations, *geometry.strides)):
        pitch = step * dense_strides(whole)[axis % len(size)]
        places = node.scaled(node.positions(grid, axis, INT64), pitch, places)
    batch, channels = x.shape[0], x.shape[1] // math.prod(geometry.taps)
    rows = node.moved(node.reshape(x, (batch * channels, places.size)), 0, 1)
    zeros = node.broadcast(as_value(0, x.dtype), (math.prod(whole), batch * channels))
    sums = node.apply(ScatterInto("sum"), zeros, node.reshape(places, (places.size, 1)), rows)
    image = node.reshape(node.moved(sums, 0, 1), (batch, channels, *whole))
    return padded(node, image, [(0, 0), (0, 0), *((-before, -after) for before, after in edges)])


READERS: dict[str, Reader] = {
    "AveragePool": lambda node: average_pool(node, node.widened(0)),
    "Col2Im": _columns_to_image,
    "GlobalAveragePool": lambda node: mean(node, x := node.widened(0), _spatial(x)),
    "GlobalLpPool": partial(_lp_pool, True),
    "GlobalMaxPool": lambda node: _floored(node, node.reduce("max", x := node.widened(0), _spatial(x))),
    "LpPool": partial(_lp_pool, False),
    "MaxPool": max_pool,
    "MaxUnpool": _max_unpool,
}
