"""Readers of the operators that give, change or repeat a shape."""

from __future__ import annotations

import math

import numpy as np

from clbackend.errors import ShapeError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.ir.sizes import is_free
from clbackend.ir.values import FLOAT32, INT32, INT64, TensorType, Value
from clbackend.ops.builder import as_value
from clbackend.ops.helpers.checks import broadcast_shape
from clbackend.ops.movement.repeat import Tile
from clbackend.ops.movement.reshape import Squeeze
from clbackend.ops.movement.transpose import Transpose


def _reshape(node: OnnxNode) -> Value:
    x, shape = node.input(0), node.required(1)
    if not node.option("allowzero"):
        shape = [x.shape[axis] if it == 0 else it for axis, it in enumerate(shape)]
    return node.reshape(x, shape)


def _flatten(node: OnnxNode) -> Value:
    x, axis = node.input(0), node.option("axis")
    if not -len(x.shape) <= axis <= len(x.shape):
        raise ShapeError(f"axis {axis} is beyond shape {x.shape}")
    return node.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


def _squeeze(node: OnnxNode) -> Value:
    x, given = node.input(0), node.numbers(1, "axes")
    if not given:
        return node.apply(Squeeze(), x)
    axes = node.axes(given, len(x.shape))  # Squeeze itself would ask of every free length whether it is 1.
    if any(x.shape[it] != 1 for it in axes):
        raise ShapeError(f"axes {axes} of shape {x.shape} must have length 1")
    return node.reshape(x, (it for axis, it in enumerate(x.shape) if axis not in axes))


def _unsqueeze(node: OnnxNode) -> Value:
    x, given = node.input(0), node.required(1, "axes")
    shape = list(x.shape)
    for axis in sorted(node.axes(given, len(shape) + len(given))):
        shape.insert(axis, 1)
    return node.reshape(x, shape)


def _expand(node: OnnxNode) -> Value:
    x = node.input(0)
    return node.broadcast(x, broadcast_shape("Expand", x.type, TensorType(tuple(node.required(1)), x.dtype)))


def _constant_of_shape(node: OnnxNode) -> Value:
    value = node.option("value", np.zeros((), FLOAT32))
    return node.broadcast(Value.constant(value.reshape(())), tuple(node.required(0)))


def _concat(node: OnnxNode) -> Value:
    parts = [it for it in node.inputs if it]
    filled = [it for it in parts if is_free(it.size) or it.size] or parts  # An empty one may have any shape.
    return node.join(filled, node.axis(filled[0]))


def _depth_to_space(node: OnnxNode) -> Value:
    x, side = node.input(0), node.option("blocksize")
    (batch, channels, height, width), is_crd = x.shape, node.choice("mode", ("DCR", "CRD"), "DCR") == "CRD"
    depth = channels // side**2
    blocks = node.reshape(
        node.moved(x, 1, 3), (batch, height, width, *((depth, side, side) if is_crd else (side, side, depth)))
    )
    image = node.transpose(blocks, (0, 1, 4, 2, 5, 3) if is_crd else (0, 1, 3, 2, 4, 5))
    return node.moved(node.reshape(image, (batch, height * side, width * side, depth)), 3, 1)


def _space_to_depth(node: OnnxNode) -> Value:
    x, side = node.input(0), node.option("blocksize")
    (batch, depth, height, width), is_crd = x.shape, node.choice("mode", ("DCR", "CRD"), "DCR") == "CRD"
    blocks = node.reshape(node.moved(x, 1, 3), (batch, height // side, side, width // side, side, depth))
    image = node.transpose(blocks, (0, 1, 3, 5, 2, 4) if is_crd else (0, 1, 3, 2, 4, 5))
    return node.moved(node.reshape(image, (batch, height // side, width // side, depth * side**2)), 3, 1)


def _diagonals(node: OnnxNode, x: Value) -> Value:
    """The number of each element's diagonal."""
    rows, columns = (node.positions(x.shape[-2:], axis) for axis in range(2))
    return node.compute("sub", columns, rows)


def _trilu(node: OnnxNode) -> Value:
    x, given = node.input(0), node.optional(1) or as_value(0, INT64)
    edge = node.cast(node.clip(node.reshape(given, ()), -(2**31), 2**31 - 1), INT32)
    is_kept = node.compute("is_at_least" if node.option("upper") else "is_at_most", _diagonals(node, x), edge)
    return node.choose(is_kept, x, 0)


READERS: dict[str, Reader] = {
    "Concat": _concat,
    "ConstantOfShape": _constant_of_shape,
    "DepthToSpace": _depth_to_space,
    "Expand": _expand,
    "EyeLike": lambda node: node.compute("is_equal", _diagonals(node, node.input(0)), node.option("k")),
    "Flatten": _flatten,
    "Identity": lambda node: node.input(0),
    "Reshape": _reshape,
    "Shape": lambda node: node.lengths(node.input(0).shape[node.option("start") : node.option("end")]),
    "Size": lambda node: node.length(node.input(0).size, INT64),
    "SpaceToDepth": _space_to_depth,
    "Squeeze": _squeeze,
    "Tile": lambda node: node.apply(Tile(tuple(node.required(1))), node.input(0)),
    "Transpose": lambda node: node.apply(Transpose(node.option("perm")), node.input(0)),
    "Trilu": _trilu,
    "Unsqueeze": _unsqueeze,
}
