"""Readers of reductions, rankings and running sums."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.importers.onnx.operators.indexed import gather_along
from clbackend.importers.onnx.operators.slicing import padded
from clbackend.ir.dtypes import integer_range
from clbackend.ir.sizes import larger
from clbackend.ir.values import BOOL, FLOAT32, INT32, INT64, UINT64, Value
from clbackend.ops.builder import as_value
from clbackend.ops.movement.slice import Reverse
from clbackend.ops.nn.top_k import TopKV2
from clbackend.ops.reductions.cumsum import Cumsum
from clbackend.ops.reductions.extremes import ArgMax, ArgMin
from clbackend.ops.reductions.saturating import SaturatingReduction

_Reduce = Callable[[OnnxNode, Value, Sequence[int]], Value]


def _wide(node: OnnxNode, x: Value) -> Value:
    """As a type that reductions take. An order of uint64 needs `_ranked`."""
    if (x := node.computable(x)).dtype == FLOAT32:
        return x
    return node.cast(x, INT32 if x.dtype.itemsize < 4 or x.dtype == INT32 else INT64)


def _ranked(node: OnnxNode, x: Value) -> Value:
    return _wide(node, node.compute("bitwise_xor", x, -(2**63)) if x.dtype == UINT64 else x)


def mean(node: OnnxNode, x: Value, axes: Sequence[int]) -> Value:
    """That of nothing is 0, as in ONNX Runtime."""
    if x.dtype == FLOAT32:
        return node.mean(x, axes)
    count = larger(math.prod(x.shape[it] for it in axes), 1)
    return _integer_mean(node, node.cast(x, INT64), axes, node.length(count, INT64))


def _integer_mean(node: OnnxNode, x: Value, axes: Sequence[int], count: Value) -> Value:
    """Truncated. Each term is divided first, so that no sum overflows."""
    whole, rests = (node.reduce("sum", node.compute(it, x, count), axes) for it in ("div", "rest"))
    whole = node.compute("add", whole, node.compute("div", rests, count))
    sign, rest_sign = (node.compute("sign", it) for it in (whole, node.compute("rest", rests, count)))
    is_too_far = node.compute("is_less", node.compute("mul", sign, rest_sign), 0)
    return node.choose(is_too_far, node.compute("sub", whole, sign), whole)


def _total(operation: str, node: OnnxNode, x: Value, axes: Sequence[int]) -> Value:
    """Integers saturate, as in ONNX Runtime."""
    if x.dtype == FLOAT32 or node.out_dtype == UINT64:
        return node.reduce(operation, x, axes)
    return node.apply(SaturatingReduction(tuple(axes), True, operation=operation), x)


def _sum_of_magnitudes(node: OnnxNode, x: Value, axes: Sequence[int]) -> Value:
    if x.dtype != FLOAT32:  # The least integer has no opposite.
        x = node.compute("maximum", x, -integer_range(x.dtype)[1])
    return _total("sum", node, node.compute("magnitude", x), axes)


def _sum_of_squares(node: OnnxNode, x: Value, axes: Sequence[int]) -> Value:
    squares = node.compute("mul", x, x)
    if x.dtype != FLOAT32:
        root = math.isqrt(greatest := integer_range(x.dtype)[1])
        squares = node.choose(node.compute("is_equal", node.clip(x, -root, root), x), squares, greatest)
    return _total("sum", node, squares, axes)


def _euclidean_norm(node: OnnxNode, x: Value, axes: Sequence[int]) -> Value:
    root = node.compute("sqrt", _sum_of_squares(node, node.cast(x, FLOAT32), axes))
    if x.dtype == FLOAT32:
        return root
    # A float has too few digits. A step of Newton's gives the integer root, or one more.
    squares, estimate = _sum_of_squares(node, node.cast(x, INT64), axes), node.cast(root, INT64)
    partner = node.compute("div", squares, node.compute("maximum", estimate, 1))
    closer = node.compute("div", node.compute("add", estimate, partner), 2)
    is_above = node.compute("is_less", squares, node.compute("mul", closer, closer))
    exact = node.choose(is_above, node.compute("sub", closer, 1), closer)
    found = node.choose(node.compute("is_less", root, 2**31.4), exact, estimate)
    return node.compute("minimum", found, integer_range(x.dtype)[1])


def _log_sum(node: OnnxNode, x: Value, axes: Sequence[int]) -> Value:
    return node.compute("log", node.reduce("sum", node.cast(x, FLOAT32), axes))


def _log_sum_exp(node: OnnxNode, x: Value, axes: Sequence[int]) -> Value:
    x = node.cast(x, FLOAT32)
    peak = node.reduce("max", x, axes)
    peak = node.choose(node.compute("is_less", node.compute("magnitude", peak), math.inf), peak, 0)
    return node.compute("add", _log_sum(node, node.compute("exp", node.compute("sub", x, peak)), axes), peak)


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
    """Among equals, the first comes first. A NaN counts as the greatest."""
    keys = _ranked(node, x)
    if is_greatest and keys.dtype == FLOAT32:
        keys = node.choose(node.compute("is_equal", keys, keys), keys, math.inf)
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
    "ReduceL1": _sum_of_magnitudes,
    "ReduceL2": _euclidean_norm,
    "ReduceLogSum": _log_sum,
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": partial(_extreme, "max"),
    "ReduceMean": mean,
    "ReduceMin": partial(_extreme, "min"),
    "ReduceProd": partial(_total, "product"),
    "ReduceSum": partial(_total, "sum"),
    "ReduceSumSquare": _sum_of_squares,
}
READERS: dict[str, Reader] = {
    **{name: partial(_reduction, it) for name, it in _REDUCTIONS.items()},
    "ArgMax": partial(_arg_extreme, True),
    "ArgMin": partial(_arg_extreme, False),
    "CumProd": _cumulative_product,
    "CumSum": _cumulative_sum,
    "TopK": _top_k,
}
