"""Elementwise expressions: the body of the elementwise family, and the epilogue of other kernels.

In registers, bool and integers of up to 32 bits are `int`, wider integers `long`, and float32 `float`.
Other floats and complex64 are their bits, in an `int` or a `long`. Each primitive must leave its result
within its dtype's range, so that fusing them never changes a result.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from clbackend.ir.sizes import Length, is_free, known_among
from clbackend.ir.values import FLOAT32, INT64, Array, DType, Value
from clbackend.kernels.work import Number, as_scalar, dtype_of

# OpenCL guarantees a kernel 128 arguments, in 1,024 bytes. The others are for the kernel's own.
_MOST_ARGUMENTS = 72


@dataclass(frozen=True, eq=False)
class Primitive:
    """The def `function` ("file.name", in kernels_cl/primitives/) applied to operands."""

    function: str
    dtype: DType
    operands: tuple[Expression, ...]
    options: tuple[tuple[str, Hashable], ...]


@dataclass(frozen=True, eq=False)
class Scalar:
    """A number passed as a kernel argument, so that kernels differing only in it share code."""

    number: Number

    @property
    def dtype(self) -> DType:
        return dtype_of(self.number)


@dataclass(frozen=True, eq=False)
class Table:
    """A constant that a primitive indexes itself. The primitive is given a pointer to it."""

    value: Value

    @property
    def dtype(self) -> DType:
        return self.value.dtype


@dataclass(frozen=True, eq=False)
class Result:
    """In an epilogue, what the kernel has just computed. Some compute several for each element."""

    dtype: DType
    position: int = 0


@dataclass(frozen=True, eq=False)
class Variable:
    """A number that the kernel has worked out earlier, and keeps under this name."""

    name: str
    dtype: DType


# A Value is read element by element, and broadcast to the output's shape.
Expression = Primitive | Scalar | Table | Result | Variable | Value


def primitive(function: str, dtype: DType, *operands: Expression | Number, **options: Hashable) -> Primitive:
    """Apply a def to `operands`; it is called as `name(N, *operands, **options)` and gives a C expression.

    Operands reach it as the names of vectors of N lanes. `options` are template constants.
    """
    wrapped = tuple(it if isinstance(it, Expression) else Scalar(as_scalar(it)) for it in operands)
    return Primitive(function, dtype, wrapped, tuple(sorted(options.items())))


def table(entries: Array) -> Table:
    return Table(Value.constant(entries))


def per_channel(numbers: Array) -> Expression:
    """A constant along the last axis; a scalar where all its elements are equal."""
    if numbers.size and (numbers == numbers.flat[0]).all():
        return Scalar(as_scalar(numbers.flat[0]))
    return Value.constant(numbers)


def walk(expression: Expression) -> Iterator[Expression]:
    """Every node once, operands first."""
    nodes: dict[Expression, None] = {}
    _collect(expression, nodes)
    return iter(nodes)


def _collect(node: Expression, nodes: dict[Expression, None]) -> None:
    if isinstance(node, Primitive):
        for operand in node.operands:
            if operand not in nodes:
                _collect(operand, nodes)
    nodes[node] = None


def operands_of(expression: Expression) -> list[Value]:
    """The tensors that the expression reads element by element."""
    return [node for node in walk(expression) if isinstance(node, Value)]


def primitives_of(expression: Expression) -> list[Primitive]:
    return [node for node in walk(expression) if isinstance(node, Primitive)]


def results_of(expression: Expression) -> list[Result]:
    return [node for node in walk(expression) if isinstance(node, Result)]


def operands_if(
    node: Expression | None, function: str, count: int, **options: Hashable
) -> tuple[Expression | None, ...]:
    """Its `count` operands if it applies that function with those options, else as many Nones."""
    if isinstance(node, Primitive) and node.function == function and options.items() <= set(node.options):
        return node.operands
    return (None,) * count


def number_of(node: Expression) -> float | None:
    """Where it is one that the host knows."""
    if isinstance(node, Scalar) and not is_free(node.number):
        return float(node.number)
    return (
        float(node.data.item()) if isinstance(node, Value) and node.is_constant and node.size == 1 else None
    )


def numbers_of(node: Expression) -> Array | None:
    """Where they are integers that the host knows."""
    if isinstance(node, Scalar) and not is_free(node.number):
        return np.array([node.number], INT64)
    return node.data.astype(INT64) if isinstance(node, Value) and node.is_constant else None


def as_multiple(expression: Expression) -> tuple[Expression, float]:
    """An expression of floats, as another one and the number that it is multiplied by, which may be 1."""
    if isinstance(expression, Primitive) and expression.dtype == FLOAT32:
        if expression.function == "floats.negate":
            return expression.operands[0], -1.0
        if expression.function == "basic.multiply":
            for inner, factor in (expression.operands, expression.operands[::-1]):
                if (number := number_of(factor)) is not None:
                    return inner, number
    return expression, 1.0


def fits_a_kernel(expression: Expression, size: Length, numbers_to_broadcast: int) -> bool:
    """Whether its arguments are few enough. A tensor is broadcast unless it has 1 or `size` elements."""
    arguments = 0
    for node in walk(expression):
        if isinstance(node, Scalar):
            arguments += 1
        elif isinstance(node, Table | Value):
            arguments += 2  # A buffer and an offset.
        if isinstance(node, Value) and not known_among(node.size, (1, size)):
            arguments += numbers_to_broadcast
    return arguments <= _MOST_ARGUMENTS


def substitute(expression: Expression, replacements: dict[Expression, Expression]) -> Expression:
    rebuilt = dict(replacements)
    for node in walk(expression):
        if isinstance(node, Primitive) and node not in replacements:
            rebuilt[node] = replace(node, operands=tuple(rebuilt.get(it, it) for it in node.operands))
    return rebuilt.get(expression, expression)


@dataclass(frozen=True)
class Line:
    """One variable of a formula. `kind` is its node's class in lower case, or how a tensor is accessed."""

    name: str
    dtype: DType
    kind: str
    function: str = ""
    operands: tuple[str, ...] = ()
    options: tuple[tuple[str, Hashable], ...] = ()
    position: int = 0  # Of a result.


@dataclass
class Formula:
    """An expression flattened for `lib/formula.cl.mako`, and the kernel arguments that it needs."""

    lines: tuple[Line, ...] = ()
    reads: dict[str, Value] = field(default_factory=dict)
    scalars: dict[str, Number] = field(default_factory=dict)

    @property
    def parameters(self) -> tuple[tuple[str, DType, bool], ...]:
        """For a function that evaluates it: each argument's name and type, and whether it is a pointer."""
        pointers = ((name, it.dtype, True) for name, it in self.reads.items())
        return *pointers, *((name, dtype_of(as_scalar(it)), False) for name, it in self.scalars.items())


def flatten(expression: Expression, access: Callable[[Value], str], prefix: str = "e") -> Formula:
    """`access` says how each tensor is read: "flat", "single", "row", "column" or "run"."""
    formula, lines = Formula(), []
    names: dict[Expression, str] = {}
    for node in walk(expression):
        name = names[node] = f"{prefix}{len(names)}"
        if isinstance(node, Primitive):
            operands = tuple(names[operand] for operand in node.operands)
            lines.append(Line(name, node.dtype, "primitive", node.function, operands, node.options))
        elif isinstance(node, Scalar):
            formula.scalars[f"{name}_in"] = node.number
            lines.append(Line(name, node.dtype, "scalar"))
        elif isinstance(node, Variable):
            lines.append(Line(name, node.dtype, "variable", operands=(node.name,)))
        elif isinstance(node, Table):
            formula.reads[name] = node.value
        elif isinstance(node, Result):
            lines.append(Line(name, node.dtype, "result", position=node.position))
        else:
            formula.reads[f"{name}_in"] = node
            lines.append(Line(name, node.dtype, access(node)))
    formula.lines = tuple(lines)
    return formula
