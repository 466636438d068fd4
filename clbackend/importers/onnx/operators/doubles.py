"""Arithmetic in float64, which many devices lack. The host does what follows from constants and lengths."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from clbackend import limits
from clbackend.errors import UnsupportedError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.ir.sizes import Length, fixed, is_free
from clbackend.ir.values import FLOAT64, TensorType, Value
from clbackend.ops.builder import as_value
from clbackend.ops.elementwise.cast import Cast
from clbackend.ops.helpers.checks import broadcast_shape
from clbackend.ops.movement.doubles import FUNCTIONS, DoubleTable, Formula
from clbackend.ops.movement.reshape import Reshape

_MOST_ELEMENTS = 2**24


def _check_known(node: OnnxNode, values: Iterable[Value | None]) -> None:
    """They must follow from constants and lengths."""
    seen, pending = set[Value](), [it for it in values if it]
    while pending:
        if not (value := pending.pop()).is_constant and value not in seen:
            seen.add(value)
            source = node.graph.sources.get(value)
            if source is None or is_free(value.size) or value.size > limits.MAX_SHAPE_ELEMENTS:
                raise UnsupportedError("float64, which many devices lack, serves only constants and lengths")
            pending += filter(None, source.inputs)


def _formula(node: OnnxNode, value: Value, sizes: list[Length]) -> Formula:
    """Adds the lengths that it reads to `sizes`."""
    shape = fixed(value.shape)
    if value.is_constant:
        return "constant", shape, value.data.astype(FLOAT64).tobytes()
    source, start = node.graph.sources[value].operator, len(sizes)
    if isinstance(source, DoubleTable):
        sizes += source.sizes
        return "from", start, source.formula
    if inner := node.origin(value, Reshape):
        return "reshape", shape, _formula(node, inner, sizes)
    whole = node.origin(value, Cast) or value
    if whole.dtype.kind == "i":
        sizes += node.elements(whole)
        return "sizes", shape, start
    return "constant", shape, np.array(node.elements(value), FLOAT64).tobytes()  # This fixes the lengths.


def _on_host(node: OnnxNode) -> Value:
    _check_known(node, node.inputs)
    operands, sizes = [it for it in node.inputs if it], list[Length]()
    if node.operator.name == "Clip":
        bounds = (1, node.option("min", -math.inf)), (2, node.option("max", math.inf))
        operands[1:] = [node.optional(at) or as_value(default, FLOAT64) for at, default in bounds]
    formula = node.operator.name, *(_formula(node, it, sizes) for it in operands)
    described = TensorType(broadcast_shape(node.operator.name, *(it.type for it in operands)), node.out_dtype)
    limits.check_limit("its result in float64", described.size, "elements", _MOST_ELEMENTS)
    return node.apply(DoubleTable(described, formula, tuple(sizes)))


def double_range(node: OnnxNode, bounds: Sequence[Value | None]) -> Value:
    _check_known(node, bounds)
    start, limit, delta = (float(*node.elements(it)) for it in bounds if it)
    count = max(math.ceil((limit - start) / delta), 0)
    limits.check_limit("its result in float64", count, "elements", _MOST_ELEMENTS)
    return Value.constant(start + np.arange(count) * delta)


def _in_any_type(read: Reader, node: OnnxNode) -> Any:
    return _on_host(node) if node.input(0).dtype == FLOAT64 else read(node)


def with_doubles(readers: Mapping[str, Reader]) -> dict[str, Reader]:
    return {name: partial(_in_any_type, it) if name in FUNCTIONS else it for name, it in readers.items()}
