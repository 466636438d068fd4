"""Evaluating on the host the small tensors that decide shapes, whose elements may be free."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from clbackend.compiler.folding import evaluate
from clbackend.ir.constants import Constant
from clbackend.ir.dtypes import integer_range
from clbackend.ir.free_elements import Elements, as_array
from clbackend.ir.values import BOOL, FLOAT32, FLOAT64, INT32, INT64, TensorType, Value
from clbackend.ops.operator import Node

_DTYPES = (INT32, INT64, BOOL, FLOAT32, FLOAT64)


def keeps_sizes_free(node: Node) -> bool:
    values = [*node.outputs, *filter(None, node.inputs)]
    if not all(value.dtype in _DTYPES and not value.quant for value in values):
        return False
    return node.operator.only_moves or node.operator.size_rule(node.result, *node.inputs) is not None


def free_results(node: Node, inputs: Sequence[Elements]) -> list[Elements] | None:
    """The elements of each output, with free sizes kept free. None where the operator cannot do that."""
    if not keeps_sizes_free(node):
        return None
    if (rule := node.operator.size_rule(node.result, *node.inputs)) is None:
        return _moved(node, inputs)
    if (results := rule(*inputs)) is None:
        return None
    if inputs and (dtype := node.outputs[0].dtype).kind == "i":  # Sizes do not wrap. A shape always fits.
        least, greatest = integer_range(dtype)
        if not all(least <= result <= greatest for result in results):
            return None
    return [results]


def fixed_results(node: Node, inputs: Sequence[Elements]) -> list[Elements] | None:
    """The same by the operator's own folding, which fixes the free sizes that it reads."""
    return _folded(node, list(map(_constant, inputs, filter(None, node.inputs))))


def _moved(node: Node, inputs: Sequence[Elements]) -> list[Elements] | None:
    """Each element is replaced by its number in one list, the numbers are moved, and then looked up."""
    listed, constants = [0], []  # Padding is 0 either way.
    for position, (value, elements) in enumerate(zip(filter(None, node.inputs), inputs, strict=True)):
        if position == node.operator.index_input:
            constants.append(_constant(elements, value))
        else:
            constants.append(_constant(range(len(listed), len(listed) + len(elements)), _numbered(value)))
            listed += elements
    outputs = tuple(map(_numbered, node.outputs))
    moved = _folded(
        replace(node, result=outputs if isinstance(node.result, tuple) else outputs[0]), constants
    )
    return moved and [[listed[number] for number in numbers] for numbers in moved]


def _numbered(value: Value) -> Value:
    return Value(TensorType(value.shape, INT32))


def _constant(elements: Elements, like: Value) -> Value:
    return Value(like.type, Constant.of(as_array(elements, like)))


def _folded(node: Node, constants: Sequence[Value]) -> list[Elements] | None:
    given = iter(constants)
    results = evaluate(replace(node, inputs=tuple(value and next(given) for value in node.inputs)))
    return None if results is None else [result.ravel().tolist() for result in results]
