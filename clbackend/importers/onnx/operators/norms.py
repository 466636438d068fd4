"""Readers of normalizations and of the softmax."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from clbackend.errors import ShapeError, UnsupportedError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.importers.onnx.operators.reductions import arg_extreme
from clbackend.ir.values import Value
from clbackend.ops.reductions.log_softmax import LogSoftmax
from clbackend.ops.reductions.norms import (
    LocalResponseNormalization,
    inverse_root,
    with_unit_power,
    with_unit_variance,
)
from clbackend.ops.reductions.softmax import Softmax


def standardized(
    node: OnnxNode, x: Value, axes: Sequence[int], usual_epsilon: float = 1e-12
) -> tuple[Value, Value, Value]:
    """With its mean, and the inverse of its deviation."""
    return with_unit_variance(node, x, axes, node.option("epsilon", usual_epsilon), in_stages=True)


def _by_channel(node: OnnxNode, position: int) -> Value:
    operand, rank = node.widened(position), len(node.input(0).shape)
    return node.along(operand, 1, rank) if len(operand.shape) == 1 else operand


def _batch_norm(node: OnnxNode) -> Value:
    if node.option("training_mode") or len(node.operator.outputs) > 1:
        raise UnsupportedError("training is not supported")
    scale, bias, center, variance = (_by_channel(node, it) for it in range(1, 5))
    factor = node.compute("mul", scale, inverse_root(node, variance, node.option("epsilon")))
    return node.scaled(
        node.widened(0), factor, node.compute("sub", bias, node.compute("mul", center, factor))
    )


def _instance_norm(node: OnnxNode) -> Value:
    x = node.widened(0)
    return node.scaled(
        standardized(node, x, range(2, len(x.shape)))[0], _by_channel(node, 1), _by_channel(node, 2)
    )


def standardized_groups(node: OnnxNode, x: Value, groups: int) -> Value:
    """Each group is a run of channels, which are the second axis."""
    if x.shape[1] % groups:
        raise ShapeError(f"the channels of {x.type} do not make {groups} groups")
    rows = node.reshape(x, (x.shape[0], groups, math.prod(x.shape[1:]) // groups))
    return node.reshape(standardized(node, rows, [2], 1e-5)[0], x.shape)


def _group_norm(node: OnnxNode) -> Value:
    x, groups = node.widened(0), node.option("num_groups")
    factors = [node.input(1), node.input(2)]
    if node.opset < 21:  # Then there is one for each group.
        spread = (node.broadcast(node.along(it, 0, 2), (groups, x.shape[1] // groups)) for it in factors)
        factors = list(spread)
    scale, bias = (node.along(it, 1, len(x.shape)) for it in factors)
    return node.scaled(standardized_groups(node, x, groups), scale, bias)


def _layer_norm(node: OnnxNode) -> list[Value]:
    x = node.widened(0)
    unit, *statistics = standardized(node, x, range(node.axis(x), len(x.shape)))
    return [node.scaled(unit, node.input(1), node.optional(2)), *statistics]


def root_mean_scaled(
    node: OnnxNode, x: Value, axes: Sequence[int], usual_epsilon: float = 1e-12, own: str = "epsilon"
) -> tuple[Value, Value]:
    """With the inverse of its root mean square. The attribute `own` has the epsilon."""
    return with_unit_power(node, x, axes, node.option(own, usual_epsilon))


def _rms_norm(node: OnnxNode) -> Value:
    x = node.widened(0)
    unit, _ = root_mean_scaled(node, x, range(node.axis(x), len(x.shape)))
    return node.scaled(unit, node.input(1))


def _lp_norm(node: OnnxNode) -> Value:
    x, is_euclidean = node.widened(0), node.choice("p", (1, 2)) == 2
    total = node.reduce(
        "sum", node.compute("mul", x, x) if is_euclidean else node.compute("magnitude", x), [node.axis(x)]
    )
    norm = node.compute("sqrt", total) if is_euclidean else total
    return node.compute("div", x, node.choose(node.compute("is_equal", norm, 0), 1, norm))


def _local_response_norm(node: OnnxNode) -> Value:
    x, size = node.moved(node.widened(0), 1, -1), node.option("size")
    if not 1 <= size <= 2**16:
        raise ShapeError(f"size {size} must be from 1 to 65,536")
    radius, further = divmod(size - 1, 2)
    factors = node.option("bias"), node.option("alpha") / size, node.option("beta")
    images = x if len(x.shape) == 4 else node.reshape(x, (math.prod(x.shape[:-1]), 1, 1, x.shape[-1]))
    y = node.apply(LocalResponseNormalization(radius, *factors, further=further), images)
    return node.moved(y if images is x else node.reshape(y, x.shape), -1, 1)


def _hardmax(node: OnnxNode, rows: Value) -> Value:
    last = len(rows.shape) - 1
    return node.compute("is_equal", arg_extreme(node, rows, last, True), node.positions(rows.shape, last))


def along_rows(name: str, node: OnnxNode, x: Value | None = None) -> Value:
    """Before opset 13, a row is all the axes from `axis` on."""
    x = x or node.widened(0)
    axis = node.axis(x, -1)
    is_flattened = node.option("opset", node.opset) < 13 and axis < len(x.shape) - 1
    rows = (
        node.reshape(x, (*x.shape[:axis], math.prod(x.shape[axis:])))
        if is_flattened
        else node.moved(x, axis, -1)
    )
    y = (
        _hardmax(node, rows)
        if name == "Hardmax"
        else node.apply(Softmax() if name == "Softmax" else LogSoftmax(), rows)
    )
    return node.reshape(y, x.shape) if is_flattened else node.moved(y, -1, axis)


READERS: dict[str, Reader] = {
    **{it: partial(along_rows, it) for it in ("Hardmax", "LogSoftmax", "Softmax")},
    "BatchNormalization": _batch_norm,
    "GroupNormalization": _group_norm,
    "InstanceNormalization": _instance_norm,
    "LRN": _local_response_norm,
    "LayerNormalization": _layer_norm,
    "LpNormalization": _lp_norm,
    "RMSNormalization": _rms_norm,
}
