"""Readers of the operators that sample an image between its pixels."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import product
from typing import NamedTuple

from clbackend.errors import ShapeError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.importers.onnx.operators.convolution import with_bias
from clbackend.importers.onnx.operators.windows import Geometry, given_edges
from clbackend.ir.sizes import Length
from clbackend.ir.values import FLOAT32, INT32, Value, dense_strides
from clbackend.ops.movement.gather import Gather
from clbackend.ops.nn.array_product import matmul
from clbackend.ops.nn.roi_align import RoiAlign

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


def _neighbour(node: OnnxNode, place: Value, weight: Value, size: Length, pitch: Length) -> _Neighbour:
    last = node.length(size - 1, FLOAT32)
    within = node.compute("minimum", node.choose(node.compute("is_less", 0, place), place, 0), last)
    offset = node.compute("mul", node.cast(within, INT32), node.length(pitch, INT32))
    return _Neighbour(offset, weight, node.compute("is_equal", within, place))


def _neighbours(node: OnnxNode, point: Value, size: Length, pitch: Length) -> Iterator[_Neighbour]:
    mode = node.choice("mode", ("nearest", "linear", "cubic", "bilinear", "bicubic")).removeprefix("bi")
    padding, is_aligned = (
        node.choice("padding_mode", ("zeros", "border", "reflection")),
        node.option("align_corners"),
    )
    span = node.length(size - 1 if is_aligned else size, FLOAT32)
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
        neighbour = _neighbour(node, place, weight, size, pitch)
        yield neighbour if padding == "zeros" else neighbour._replace(is_inside=None)


def _interpolated(node: OnnxNode, pixels: Value, per_axis: Sequence[Sequence[_Neighbour]]) -> Value:
    """Gathers each neighbour of every point in turn, from [images, pixels, channels]."""
    terms = []
    for corner in product(*per_axis):
        offsets = reduce(partial(node.compute, "add"), (it.offset for it in corner))
        term = node.apply(Gather(1, 1), pixels, node.reshape(offsets, offsets.shape[:-1]))
        term = node.compute("mul", term, reduce(partial(node.compute, "mul"), (it.weight for it in corner)))
        if tests := [it.is_inside for it in corner if it.is_inside]:
            term = node.choose(reduce(partial(node.compute, "both"), tests), term, 0)
        terms.append(term)
    return reduce(partial(node.compute, "add"), terms)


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
    return node.moved(_interpolated(node, pixels, per_axis), -1, 1)


def _deformed_patches(node: OnnxNode, x: Value, geometry: Geometry) -> Value:
    """[batch, groups of offsets, *outputs, *taps, channels of a group]."""
    (batch, channels, *size), offsets, mask = x.shape, node.widened(2), node.widened_optional(4)
    groups, rank, edges = node.option("offset_group", 1), len(size), given_edges(node, len(size))
    axes = zip(size, edges, geometry.extents, geometry.strides, strict=True)
    outputs = [(length + sum(edge) - extent) // stride + 1 for length, edge, extent, stride in axes]
    if offsets.shape != (batch, groups * math.prod(geometry.taps) * rank, *outputs):
        raise ShapeError(
            f"the offsets {offsets.type} do not suit taps of {geometry.taps} at {outputs} places"
        )
    grid = (batch * groups, *outputs, *geometry.taps, 1)

    def by_place(given: Value, last: int) -> Value:
        rows = node.reshape(given, (grid[0], math.prod(geometry.taps) * last, math.prod(outputs)))
        return node.reshape(node.moved(rows, 1, 2), (*grid[:-1], last))

    offsets, per_axis = by_place(offsets, rank), []
    for axis, pitch in enumerate(dense_strides(tuple(size))):
        start = node.scaled(node.positions(grid, 1 + axis, FLOAT32), geometry.strides[axis], -edges[axis][0])
        tap = node.scaled(node.positions(grid, 1 + rank + axis, FLOAT32), geometry.dilations[axis], start)
        at = node.compute("add", tap, node.part(offsets, len(grid) - 1, axis, 1))
        low = node.compute("floor", at)
        share = node.compute("sub", at, low)
        sides = (low, node.compute("sub", 1, share)), (node.scaled(low, 1, 1), share)
        per_axis.append([_neighbour(node, place, weight, size[axis], pitch) for place, weight in sides])
    pixels = node.moved(node.reshape(x, (grid[0], channels // groups, math.prod(size))), 1, 2)
    patches = node.scaled(_interpolated(node, pixels, per_axis), mask and by_place(mask, 1))
    return node.reshape(patches, (batch, groups, *patches.shape[1:]))


def _deformable_convolution(node: OnnxNode) -> Value:
    x, weights, groups = node.widened(0), node.widened(1), node.option("group", 1)
    (batch, channels, *size), (filters, depth, *taps) = x.shape, weights.shape
    if channels != depth * groups or filters % groups or channels % node.option("offset_group", 1):
        raise ShapeError(f"the input {x.type} and the weights {weights.type} do not make those groups")
    patches = _deformed_patches(node, x, Geometry.of(node, taps, len(size)))
    outputs, count = patches.shape[2 : 2 + len(size)], math.prod(taps)
    rows = batch * math.prod(outputs)
    by_group = node.reshape(node.moved(patches, 1, -2), (rows, count, groups, depth))
    columns = node.reshape(node.moved(by_group, 2, 0), (groups, rows, count * depth))
    matrices = node.reshape(node.moved(weights, 1, -1), (groups, filters // groups, count * depth))
    y = node.reshape(
        node.moved(matmul(node, columns, matrices, adj_y=True), 0, 1), (batch, *outputs, filters)
    )
    return with_bias(node, node.moved(y, -1, 1), node.optional(3))


def _roi_align(node: OnnxNode) -> Value:
    mode = node.choice(
        "coordinate_transformation_mode", ("half_pixel", "output_half_pixel"), "output_half_pixel"
    )
    operator = RoiAlign(
        (node.option("output_height"), node.option("output_width")),
        node.option("spatial_scale"),
        node.option("sampling_ratio"),
        is_centered=mode == "half_pixel",
        takes_greatest=node.choice("mode", ("avg", "max")) == "max",
    )
    image = node.moved(node.widened(0), 1, -1)
    return node.moved(node.apply(operator, image, node.widened(1), node.input(2)), -1, 1)


READERS: dict[str, Reader] = {
    "DeformConv": _deformable_convolution,
    "GridSample": _grid_sample,
    "RoiAlign": _roi_align,
}
