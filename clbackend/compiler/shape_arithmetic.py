"""Evaluating on the host the small integer tensors that decide shapes, whose elements may be free sizes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from clbackend.compiler.folding import evaluate
from clbackend.ir.constants import Constant
from clbackend.ir.sizes import is_free, larger, smaller
from clbackend.ir.values import BOOL, INT32, INT64, MAX_RANK, Array, Value
from clbackend.ops.movement.broadcast_args import BroadcastArgs
from clbackend.ops.movement.reshape import ShapeOf
from clbackend.ops.operator import Node
from clbackend.ops.reductions.cumsum import Cumsum

Elements = Sequence[Any]  # In row-major order.


def _truncated_quotient(a: int, b: int) -> int:
    return a // b if (a >= 0) == (b >= 0) else -(-a // b)


_BY_ELEMENT: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "add_n": lambda *terms: sum(terms),
    "cast": lambda it: it,
    "div": _truncated_quotient,
    "floor_div": operator.floordiv,
    "floor_mod": operator.mod,
    "maximum": larger,
    "minimum": smaller,
    "mul": operator.mul,
    "neg": operator.neg,
    "sub": operator.sub,
    "zeros_like": lambda _: 0,
}
# Each answer about a free size leaves a condition. So these take no more elements than a shape has.
_DECISIONS: dict[str, Callable[..., int]] = {
    "both": lambda a, b: a and b,
    "choose": lambda condition, a, b: a if condition else b,
    "either": lambda a, b: a or b,
    "is_at_most": operator.le,
    "is_equal": operator.eq,
    "is_less": operator.lt,
    "is_unequal": operator.ne,
    "magnitude": abs,
    "not": operator.not_,
}
_DIVISIONS = ("div", "floor_div", "floor_mod")
_OF_ALL: dict[str, Callable[[Elements], int]] = {"reduce_prod": math.prod, "sum": sum}
_OF_SEGMENTS: dict[str, Callable[[Elements], int]] = {
    "unsorted_segment_sum": sum,
    "unsorted_segment_prod": math.prod,
}
_MOVES = (
    *("broadcast_to", "concatenation", "expand_dims", "fill", "gather", "identity", "pack", "pad", "reshape"),
    *("reverse_v2", "slice", "split", "split_v", "squeeze", "strided_slice", "tile", "transpose", "unpack"),
)


def keeps_sizes_free(node: Node) -> bool:
    name, values = node.operator.name, [*filter(None, node.inputs), *node.outputs]
    is_plain = all(it.dtype in (INT32, INT64, BOOL) and not it.quant for it in values)
    is_known = any(name in it for it in (_MOVES, _BY_ELEMENT, _OF_ALL, _OF_SEGMENTS)) or isinstance(
        node.operator, ShapeOf | Cumsum | BroadcastArgs
    )
    if name in _DECISIONS:
        return is_plain and all(not is_free(it.size) and it.size <= MAX_RANK for it in values)
    if any(it.dtype == BOOL for it in values) and name not in _MOVES:
        return is_plain and name == "cast" and values[0].dtype == BOOL
    return is_known and is_plain and not getattr(node.operator, "activation", None)


def free_results(node: Node, inputs: Sequence[Elements]) -> list[Elements] | None:
    """The elements of each output, with free sizes kept free. None where the operator cannot do that."""
    if isinstance(node.operator, ShapeOf):
        return [node.operator.lengths]
    name, values = node.operator.name, [it for it in node.inputs if it is not None]
    if not keeps_sizes_free(node):
        return None
    if name in _MOVES:
        return _moved(node, inputs)
    y = node.outputs[0]
    if name in _OF_ALL and y.size == 1:
        results = [_OF_ALL[name](inputs[0])]
    elif name in _OF_SEGMENTS and values[0].shape == values[1].shape:
        ids = as_array(inputs[1], values[1]).ravel()
        _folded(node, [np.zeros(values[0].shape, y.dtype), ids.reshape(values[1].shape)])  # Checks the ids.
        segments = ([inputs[0][at] for at in np.flatnonzero(ids == it).tolist()] for it in range(y.size))
        results = [_OF_SEGMENTS[name](it) for it in segments]
    elif isinstance(node.operator, Cumsum):
        terms = np.fromiter(inputs[0], object).reshape(y.shape)
        results = node.operator.on_host(terms).ravel().tolist()
    elif isinstance(node.operator, BroadcastArgs):
        results = list(node.operator.of_shapes(*map(tuple, inputs)))
    elif (function := (_BY_ELEMENT | _DECISIONS).get(name)) and (name not in _DIVISIONS or all(inputs[1])):
        positions = (
            np.broadcast_to(np.arange(it.size).reshape(it.shape), y.shape).ravel().tolist() for it in values
        )
        operands = ([elements[it] for it in at] for elements, at in zip(inputs, positions, strict=True))
        results = list(map(function, *operands))
    else:
        return None
    if y.dtype == BOOL:
        return [results]
    limits = np.iinfo(y.dtype)
    return [results] if all(limits.min <= it <= limits.max for it in results) else None


def fixed_results(node: Node, inputs: Sequence[Elements]) -> list[Elements] | None:
    """The same by the operator's own folding, which fixes the free sizes that it reads."""
    present = (it for it in node.inputs if it is not None)
    return _folded(node, [as_array(elements, it) for elements, it in zip(inputs, present, strict=True)])


def as_array(elements: Elements, like: Value) -> Array:
    return np.array([int(it) if is_free(it) else it for it in elements], like.dtype).reshape(like.shape)


def _moved(node: Node, inputs: Sequence[Elements]) -> list[Elements] | None:
    """Each element is replaced by its number in one list, the numbers are moved, and then looked up."""
    listed, arrays = [0], []  # Padding is 0 either way.
    for position, (value, elements) in enumerate(zip(filter(None, node.inputs), inputs, strict=True)):
        if value.dtype == BOOL or (node.operator.name == "gather" and position == 1):
            arrays.append(as_array(elements, value))
        else:
            arrays.append(as_array(range(len(listed), len(listed) + len(elements)), value))
            listed += elements
    numbers = _folded(node, arrays)
    if node.outputs[0].dtype == BOOL:
        return numbers
    return numbers and [[listed[it] for it in output] for output in numbers]


def _folded(node: Node, arrays: Sequence[Array]) -> list[Elements] | None:
    given = iter(arrays)
    inputs = tuple(it and Value(it.type, Constant.of(next(given))) for it in node.inputs)
    results = evaluate(replace(node, inputs=inputs))
    return None if results is None else [it.ravel().tolist() for it in results]
