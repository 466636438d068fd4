"""Readers of reductions, rankings and running sums."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

from clbackend.importers.onnx.node import OnnxNode, Reader, as_value
from clbackend.importers.onnx.operators.indexed import gather_along
from clbackend.importers.onnx.operators.slicing import padded
from clbackend.ir.dtypes import integer_range
from clbackend.ir.values import BOOL, FLOAT32, INT32, INT64, UINT64, Value
from clbackend.ops.movement.slice import Reverse
from clbackend.ops.nn.top_k import TopKV2
from clbackend.ops.reductions.cumsum import Cumsum
from clbackend.ops.reductions.extremes import ArgMax, ArgMin

_Reduce = Callable[[OnnxNode, Value, Sequence[int]], Value]


def _wide(node: OnnxNode, x: Value) -> Value:
    """As a type that reductions take. An order of uint64 needs `_ranked`."""
    if (x := node.computable(x)).dtype == FLOAT32:
        return x
    return node.cast(x, INT32 if x.dtype.itemsize < 4 or x.dtype == INT32 else INT64)


def _ranked(node: OnnxNode, x: Value) -> Value:
    return _wide(node, node.compute("bitwise_xor", x, -(2**63)) if x.dtype == UINT64 else x)


def mean(node: OnnxNode, x: Value, axes: Sequence[int]) -> Value:
    count = math.prod(x.shape[it] for it in axes)
    return node.compute("div", node.reduce("sum", x, axes), node.length(count, x.dtype))


def _summed(before: str, after: str, node: OnnxNode, x: Value, axes: Sequence[int]) -> Value:
    """With a function of each element, and one of the sum."""
    terms = node.compute("mul", x, x) if before == "square" else node.compute(before, x) if before else x
    total = node.reduce("sum", terms, axes)
    return node.compute(after, node.cast(total, FLOAT32)) if after else total


def _log_sum_exp(node: OnnxNode, x: Value, axes: Sequence[int]) -> Value:
    x = node.cast(x, FLOAT32)
    peak = node.reduce("max", x, axes)
    peak = node.choose(node.compute("is_less", node.compute("magnitude", peak), math.inf), peak, 0)
    return node.compute("add", _summed("exp", "log", node, node.compute("sub", x, peak), axes), peak)


def _extreme(operation: str, node: OnnxNode, _: Value, axes: Sequence[int]) -> Value:
    x = node.input(0)
    found = node.reduce(operation, _ranked(node, x), axes)
    if x.dtype == UINT64:
        return node.compute("bitwise_xor", found, -(2**63))
    if x.size or found.dtype == FLOAT32:
        return found
    return node.clip(found, *((0, 1) if x.dtype == BOOL else integer_range(x.dtype)))


def _reduction(reduce: _Reduce, node: OnnxNode) -> Value:
    x, given = _wide(node, node.input(0)), node.numbers(1, "axes")
    rank = len(x.shape)
    axes = node.axes(given or (() if node.option("noop_with_empty_axes") else range(rank)), rank)
    y = reduce(node, x, sorted(set(axes)))
    return (
        y
        if node.option("keepdims")
        else node.reshape(y, (it for at, it in enumerate(y.shape) if at not in axes))
    )


def _top_indices(node: OnnxNode, x: Value, axis: int, count: int, is_greatest: bool) -> Value:
    """Among equals, the first comes first."""
    keys = _ranked(node, x)
    if not is_greatest:
        keys = node.compute("neg", keys) if keys.dtype == FLOAT32 else node.compute("bitwise_xor", keys, -1)
    return node.moved(node.apply_many(TopKV2(count), node.moved(keys, axis, -1))[1], -1, axis)


def _top_k(node: OnnxNode) -> list[Value]:
    x = node.input(0)
    indices = _top_indices(node, x, node.axis(x), node.number(1, "k"), node.option("largest", 1))
    return [gather_along(node, x, indices, node.axis(x)), indices]


def arg_extreme(node: OnnxNode, x: Value, axis: int, is_greatest: bool) -> Value:
    """The axis is kept."""
    if (keys := _ranked(node, x)).dtype == INT64:
        return _top_indices(node, keys, axis, 1, is_greatest)
    found = node.apply((ArgMax if is_greatest else ArgMin)(axis, INT32), keys)
    return node.reshape(found, (*x.shape[:axis], 1, *x.shape[axis + 1 :]))


def _arg_extreme(is_greatest: bool, node: OnnxNode) -> Value:
    x = node.input(0)
    axis = node.axis(x)
    if node.option("select_last_index"):
        from_end = arg_extreme(node, node.apply(Reverse((axis,)), x), axis, is_greatest)
        found = node.compute("sub", node.length(x.shape[axis] - 1, INT32), from_end)
    else:
        found = arg_extreme(node, x, axis, is_greatest)
    return found if node.option("keepdims") else node.reshape(found, x.shape[:axis] + x.shape[axis + 1 :])


def _cumulative_sum(node: OnnxNode) -> Value:
    operator = Cumsum(int(node.number(1)), bool(node.option("exclusive")), bool(node.option("reverse")))
    return node.apply(operator, _wide(node, node.input(0)))


def _cumulative_product(node: OnnxNode) -> Value:
    """In steps that each double the number of factors."""
    x = _wide(node, node.input(0))
    (axis,), direction = node.axes(node.required(1), len(x.shape)), -1 if node.option("reverse") else 1

    def shifted(x: Value, distance: int) -> Value:
        edges = [(distance, -distance)[::direction] if it == axis else (0, 0) for it in range(len(x.shape))]
        return padded(node, x, edges, as_value(1, x.dtype))  # type: ignore[arg-type]

    x, distance = shifted(x, 1) if node.option("exclusive") and x.size else x, 1
    while distance < x.shape[axis]:
        x, distance = node.compute("mul", x, shifted(x, distance)), 2 * distance
    return x


_REDUCTIONS: dict[str, _Reduce] = {
    "ReduceL1": partial(_summed, "magnitude", ""),
    "ReduceL2": partial(_summed, "square", "sqrt"),
    "ReduceLogSum": partial(_summed, "", "log"),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": partial(_extreme, "max"),
    "ReduceMean": mean,
    "ReduceMin": partial(_extreme, "min"),
    "ReduceProd": lambda node, x, axes: node.reduce("product", x, axes),
    "ReduceSum": partial(_summed, "", ""),
    "ReduceSumSquare": partial(_summed, "square", ""),
}
READERS: dict[str, Reader] = {
    **{name: partial(_reduction, it) for name, it in _REDUCTIONS.items()},
    "ArgMax": partial(_arg_extreme, True),
    "ArgMin": partial(_arg_extreme, False),
    "CumProd": _cumulative_product,
    "CumSum": _cumulative_sum,
    "TopK": _top_k,
}
