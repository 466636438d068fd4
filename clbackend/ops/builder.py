"""Applying operators to values: how importers and eager functions make a graph."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NoReturn, Protocol

import numpy as np

from clbackend import limits
from clbackend.arguments import axis_index
from clbackend.errors import ModelError, UnsupportedError
from clbackend.ir.dtypes import kind_of
from clbackend.ir.module import Declaration
from clbackend.ir.sizes import Length, Size, example_of, is_free, known_equal, larger, typical
from clbackend.ir.state import Variables
from clbackend.ir.values import FLOAT32, FLOAT64, INT32, INT64, DType, Shape, TensorType, Value
from clbackend.ops.elementwise.cast import Cast
from clbackend.ops.elementwise.pointwise import plain
from clbackend.ops.helpers.size_tables import typed
from clbackend.ops.movement.join import Concatenation
from clbackend.ops.movement.repeat import BroadcastTo
from clbackend.ops.movement.reshape import Reshape, ShapeOf
from clbackend.ops.movement.slice import Slice
from clbackend.ops.movement.table import SizeTable
from clbackend.ops.movement.transpose import Transpose
from clbackend.ops.operator import Node, Operator
from clbackend.ops.reductions.plain import PlainReduction

Operand = Value | float | Size  # A number takes the type of the tensors beside it.
_MOST_TABLE_ENTRIES = 2**26
_MOST_IN_ONE_STAGE = 1024


class OpenGraph(Protocol):
    """A graph that is still being made."""

    variables: Variables

    @property
    def sources(self) -> Mapping[Value, Node]:
        """The node that computes each value."""

    def add_node(self, node: Node) -> None: ...

    def elements(self, value: Value, keeps_floats_free: bool = False) -> Sequence[Any]:
        """Of a tensor that is no constant. Raises where only the device would know them."""


class Composite(Operator):
    """An operator that is made of others, which a builder applies in its place. It has one result."""

    @abstractmethod
    def expand(self, builder: Builder, *inputs: Any, **_: Any) -> Value:
        """Given the input Values, which `configure` has accepted."""

    def lower(self, *values: Any) -> NoReturn:
        raise AssertionError(f"{self.name} must be applied through a builder")


class Builder:
    """Adds the nodes of one operation to a graph. Its arithmetic widens every float to float32."""

    def __init__(self, graph: OpenGraph, label: str, inputs: Sequence[Value | None]) -> None:
        self.graph, self.label, self.inputs, self.variables = graph, label, inputs, graph.variables

    def input(self, position: int) -> Value:
        if (value := self.optional(position)) is None:
            raise ModelError(f"input {position} is missing")
        return value

    def optional(self, position: int) -> Value | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def elements(self, value: Value, keeps_floats_free: bool = False) -> Sequence[Any]:
        """Of a tensor that decides options, flattened. Integers may be free.

        Floats are fixed, unless the caller can take a free one, which is its bits.
        """
        return (
            value.data.ravel().tolist()
            if value.is_constant
            else self.graph.elements(value, keeps_floats_free)
        )

    def sizes(self, position: int) -> Shape:
        """An input that holds lengths or positions, flattened. They may be free."""
        return tuple(it if is_free(it) else int(it) for it in self.elements(self.input(position)))

    def apply(self, operator: Operator, *inputs: Value | None) -> Value:
        (result,) = self.apply_many(operator, *inputs)
        return result

    def apply_many(
        self, operator: Operator, *inputs: Value | None, declared: Sequence[Declaration] | None = None
    ) -> tuple[Value, ...]:
        """The outputs take their names and quantization from `declared`, and must have its types."""
        node = Node.apply(operator, inputs, self.label, may_fuse=True)
        if declared is not None:
            _declare(node.outputs, declared)
        if isinstance(operator, Composite):
            return (operator.expand(self, *inputs),)
        self.graph.add_node(node)
        return node.outputs

    def origin(self, x: Value, kind: type[Operator]) -> Value | None:
        """The input of the operator that computes `x`, if it is of that kind."""
        source = self.graph.sources.get(x)
        return source.inputs[0] if source and isinstance(source.operator, kind) else None

    def computable(self, x: Value) -> Value:
        if x.dtype == FLOAT64:
            raise UnsupportedError("there is no arithmetic in float64, which many devices lack")
        return self.cast(x, FLOAT32) if kind_of(x.dtype) == "f" else x

    def alike(self, *values: Value) -> list[Value]:
        """Tensors that have one type in the file, of which only some may have been widened."""
        is_mixed = len({it.dtype for it in values}) > 1
        return [self.computable(it) if is_mixed else it for it in values]

    def value(self, operand: Operand, dtype: DType) -> Value:
        return self.length(operand, dtype) if is_free(operand) else as_value(operand, dtype)

    def compute(self, function: str, *operands: Operand) -> Value:
        values = [self.computable(it) if isinstance(it, Value) else it for it in operands]
        dtype = next(it.dtype for it in values if isinstance(it, Value))
        return self.apply(plain(function), *(self.value(it, dtype) for it in values))

    def choose(self, condition: Value, then: Operand, otherwise: Operand, dtype: DType = FLOAT32) -> Value:
        if isinstance(then, Value) and isinstance(otherwise, Value):
            then, otherwise = self.alike(then, otherwise)
        dtype = next((it.dtype for it in (then, otherwise) if isinstance(it, Value)), dtype)
        return self.apply(plain("choose"), condition, self.value(then, dtype), self.value(otherwise, dtype))

    def clip(self, x: Value, low: Operand, high: Operand) -> Value:
        return self.compute("minimum", self.compute("maximum", x, low), high)

    def scaled(self, x: Value, factor: Operand | None, offset: Operand | None = None) -> Value:
        for function, operand, neutral in (("mul", factor, 1), ("add", offset, 0)):
            if operand is not None and not known_equal(operand, neutral):
                x = self.compute(function, x, operand)
        return x

    def reduce(self, operation: str, x: Value, axes: Iterable[int], in_stages: bool = True) -> Value:
        """The axes are kept. `in_stages`, many elements take two, which round less and suit more cores."""
        axes = [axis_index(operation, int(axis), len(x.shape)) for axis in axes]
        is_long = len(axes) > 1 and typical(math.prod(x.shape[it] for it in axes)) > _MOST_IN_ONE_STAGE
        for stage in (axes[:1], axes[1:]) if in_stages and is_long else (axes,):
            x = self.apply(PlainReduction(tuple(stage), True, operation=operation), x)
        return x

    def mean(self, x: Value, axes: Sequence[int], in_stages: bool = True) -> Value:
        """Of floats. That of nothing is 0."""
        count = larger(math.prod(x.shape[axis] for axis in axes), 1)
        return self.compute("div", self.reduce("sum", x, axes, in_stages), self.length(count, FLOAT32))

    def cast(self, x: Value, dtype: DType) -> Value:
        return x if x.dtype == dtype else self.apply(Cast(dtype), x)

    def reshape(self, x: Value, shape: Iterable[Length]) -> Value:
        return self.apply(Reshape(tuple(shape)), x)

    def along(self, vector: Value, axis: int, rank: int) -> Value:
        """So that it broadcasts along that axis."""
        shape = (vector.size, *(1,) * (rank - axis - 1))
        return vector if known_equal(vector.shape, shape) else self.reshape(vector, shape)

    def transpose(self, x: Value, order: Iterable[int]) -> Value:
        order = tuple(order)
        return x if order == tuple(range(len(x.shape))) else self.apply(Transpose(order), x)

    def moved(self, x: Value, source: int, target: int) -> Value:
        """With one axis in another place."""
        order = list(range(len(x.shape)))
        order.insert(target % len(order), order.pop(source))
        return self.transpose(x, order)

    def part(self, x: Value, axis: int, start: Length, count: Length) -> Value:
        begin: list[Length] = [0] * len(x.shape)
        size = list(x.shape)
        begin[axis], size[axis] = start, count
        return self.apply(Slice(tuple(begin), tuple(size)), x)

    def join(self, parts: Sequence[Value], axis: int) -> Value:
        return parts[0] if len(parts) == 1 else self.apply(Concatenation(axis), *self.alike(*parts))

    def broadcast(self, x: Value, shape: Shape) -> Value:
        return self.apply(BroadcastTo(shape), x)

    def lengths(self, shape: Iterable[Length]) -> Value:
        return self.apply(ShapeOf(tuple(shape), INT64))

    def length(self, size: Length, dtype: DType) -> Value:
        """As a scalar on the device."""
        return self.cast(self.reshape(self.lengths([size]), ()), dtype)

    def table(self, shape: Shape, dtype: DType, function: Callable[..., Any], *sizes: Any) -> Value:
        """`function(*sizes)`, which follows from lengths alone, and which the host works out."""
        described = TensorType(shape, dtype)
        limits.check_limit("its table", example_of(described.size), "entries", _MOST_TABLE_ENTRIES)
        of_sizes = _counting(dtype) if function is np.arange else partial(typed, function, dtype)
        if any(map(is_free, sizes)):
            return self.apply(SizeTable(described, of_sizes, sizes))
        return Value.constant(of_sizes(*sizes).reshape(shape))

    def positions(self, shape: Shape, axis: int, dtype: DType = INT32) -> Value:
        """Each element's index along an axis, so that it broadcasts to `shape`."""
        return self.table((shape[axis], *(1,) * (len(shape) - axis - 1)), dtype, np.arange, shape[axis])


@cache
def _counting(dtype: DType) -> Callable[..., Any]:
    """One function for all tables of positions, by which equal ones are recognized."""
    return partial(typed, np.arange, dtype)


def as_value(operand: Value | float, dtype: DType) -> Value:
    with np.errstate(over="ignore"):
        return operand if isinstance(operand, Value) else Value.constant(np.array(operand).astype(dtype))


def _declare(outputs: Sequence[Value], declared: Sequence[Declaration]) -> None:
    if len(outputs) != len(declared):
        raise ModelError(f"it has {len(declared)} outputs, and should have {len(outputs)}")
    for value, tensor in zip(outputs, declared, strict=True):
        wanted = tensor.type_with(value.shape)
        if wanted.dtype != value.dtype:
            raise UnsupportedError(f"it gives {value.dtype}, but the file asks for {wanted.dtype}")
        value.type, value.name = replace(value.type, quant=wanted.quant), tensor.name
