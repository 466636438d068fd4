"""Readers of gathers and scatters. ONNX counts a negative index from the end."""

from __future__ import annotations

import math
from collections.abc import Sequence

from clbackend.errors import ShapeError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.ir.dtypes import kind_of
from clbackend.ir.sizes import Length
from clbackend.ir.values import FLOAT32, INT64, Value
from clbackend.ops.movement.gather import Gather, GatherND
from clbackend.ops.movement.join import Pack
from clbackend.ops.movement.scatter import ScatterInto
from clbackend.ops.movement.slice import Slice

_REDUCTIONS = {"none": "replace", "add": "sum", "mul": "product", "max": "max", "min": "min"}


def from_start(node: OnnxNode, indices: Value, lengths: Sequence[Length]) -> Value:
    """Several `lengths` go along the last axis. An index that is out of range stays, for the report."""
    if indices.is_constant and (indices.data >= 0).all():
        return indices
    wide = node.cast(indices, INT64)
    moved = node.compute(
        "add", wide, node.length(lengths[0], INT64) if len(lengths) == 1 else node.lengths(lengths)
    )
    is_from_end = node.compute("both", node.compute("is_less", wide, 0), node.compute("is_at_most", 0, moved))
    return node.choose(is_from_end, moved, wide)


def _gather(node: OnnxNode) -> Value:
    x, indices = node.input(0), node.input(1)
    axis = node.axis(x)
    if indices.is_constant and indices.size == 1:
        if not -x.shape[axis] <= (index := indices.data.item()) < x.shape[axis]:
            raise ShapeError(f"index {index} is out of range for axis {axis} of shape {x.shape}")
        part = node.part(x, axis, index + x.shape[axis] if index < 0 else index, 1)
        return node.reshape(part, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))
    return node.apply(Gather(axis), x, from_start(node, indices, [x.shape[axis]]))


def gather_along(node: OnnxNode, x: Value, indices: Value, axis: int) -> Value:
    """One element for each index. The other axes of both are equally long."""
    last = len(x.shape) - 1
    rows = node.apply(Gather(last, last), node.moved(x, axis, last), node.moved(indices, axis, last))
    return node.moved(rows, last, axis)


def _gather_elements(node: OnnxNode) -> Value:
    x, indices = node.input(0), node.input(1)
    axis = node.axis(x)
    x = node.apply(Slice((0,) * len(x.shape), (*indices.shape[:axis], -1, *indices.shape[axis + 1 :])), x)
    return gather_along(node, x, from_start(node, indices, [x.shape[axis]]), axis)


def _gather_nd(node: OnnxNode) -> Value:
    x, indices, batch_dims = node.input(0), node.input(1), node.option("batch_dims", 0)
    indices = node.cast(from_start(node, indices, x.shape[batch_dims:][: indices.shape[-1]]), INT64)
    shape = (*indices.shape[:-1], 1)
    batches = [node.broadcast(node.positions(shape, axis, INT64), shape) for axis in range(batch_dims)]
    return node.apply(GatherND(), x, node.join([*batches, indices], -1))


def _scattered(node: OnnxNode, indices: Value) -> Value:
    operation = _REDUCTIONS[node.choice("reduction", _REDUCTIONS, "none")]
    return node.apply(ScatterInto(operation), node.widened(0), indices, node.widened(2))


def _scatter_elements(node: OnnxNode) -> Value:
    x, indices = node.input(0), node.input(1)
    axis, shape = node.axis(x), indices.shape
    coordinates = [
        node.cast(from_start(node, indices, [x.shape[axis]]), INT64)
        if it == axis
        else node.broadcast(node.positions(shape, it, INT64), shape)
        for it in range(len(shape))
    ]
    return _scattered(node, node.apply(Pack(-1), *coordinates))


def _scatter_nd(node: OnnxNode) -> Value:
    indices = node.input(1)
    return _scattered(node, from_start(node, indices, node.input(0).shape[: indices.shape[-1]]))


def _tensor_scatter(node: OnnxNode) -> Value:
    cache, update, starts = node.widened(0), node.widened(1), node.optional(2)
    axis, shape = node.axis(cache, -2), (update.shape[0], update.shape[node.axis(cache, -2)])
    places = node.positions(shape, 1, INT64)
    places = (
        node.compute("add", node.along(starts, 0, 2), places) if starts else node.broadcast(places, shape)
    )
    if node.choice("mode", ("linear", "circular")) == "circular":
        places = node.compute("floor_mod", places, node.length(cache.shape[axis], INT64))
    indices = node.apply(Pack(-1), node.broadcast(node.positions(shape, 0, INT64), shape), places)
    written = node.apply(
        ScatterInto("replace"), node.moved(cache, axis, 1), indices, node.moved(update, axis, 1)
    )
    return node.moved(written, 1, axis)


def _one_hot(node: OnnxNode) -> Value:
    indices, depth, values = node.input(0), node.number(1), node.input(2)
    depth, (axis,) = (
        math.floor(depth) if type(depth) is float else depth,
        node.axes([node.option("axis")], len(indices.shape) + 1),
    )
    indices = node.cast(node.cast(indices, FLOAT32) if kind_of(indices.dtype) == "f" else indices, INT64)
    indices = from_start(node, indices, [depth])
    shape = (*indices.shape[:axis], depth, *indices.shape[axis:])
    column = node.reshape(indices, (*shape[:axis], 1, *shape[axis + 1 :]))
    off, on = (node.reshape(node.part(values, 0, it, 1), ()) for it in range(2))
    return node.choose(node.compute("is_equal", column, node.positions(shape, axis, INT64)), on, off)


READERS: dict[str, Reader] = {
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "OneHot": _one_hot,
    "Scatter": _scatter_elements,
    "ScatterElements": _scatter_elements,
    "ScatterND": _scatter_nd,
    "TensorScatter": _tensor_scatter,
}
