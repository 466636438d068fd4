"""A table that follows from constants and lengths by arithmetic in float64, which many devices lack."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from clbackend.ir.free_elements import MOST_DEFERRED, SizeRule, deferred
from clbackend.ir.sizes import fixed
from clbackend.ir.values import FLOAT64, INT64, Array, Shape, TensorType, Value
from clbackend.kernels.copy import View
from clbackend.kernels.work import Work, tabulated
from clbackend.ops.helpers.moving import copy_into
from clbackend.ops.operator import Operator
from clbackend.storable import storable

# A name in `FUNCTIONS` and its operands' formulas, or one of the forms that `_evaluated` matches.
Formula = tuple[Any, ...]

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "Ceil": np.ceil,
    "Clip": np.clip,
    "Cos": np.cos,
    "Div": np.divide,
    "Equal": np.equal,
    "Exp": np.exp,
    "Floor": np.floor,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Log": np.log,
    "Max": lambda *operands: reduce(np.maximum, operands),
    "Min": lambda *operands: reduce(np.minimum, operands),
    "Mod": np.fmod,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Pow": np.power,
    "Reciprocal": np.reciprocal,
    "Round": np.rint,
    "Sign": np.sign,
    "Sin": np.sin,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Sum": lambda *operands: reduce(np.add, operands),
    "Tanh": np.tanh,
}


def _evaluated(formula: Formula, sizes: Sequence[int]) -> Any:
    match formula:
        case "constant", shape, content:
            return np.frombuffer(content, FLOAT64).reshape(shape)
        case "sizes", shape, start:
            return np.array(sizes[start : start + math.prod(shape)], FLOAT64).reshape(shape)
        case "from", start, inner:
            return _evaluated(inner, sizes[start:])
        case "reshape", shape, inner:
            return np.reshape(_evaluated(inner, sizes), shape)
    return FUNCTIONS[formula[0]](*(_evaluated(it, sizes) for it in formula[1:]))


@storable
def _entries(formula: Formula, *sizes: int) -> Array:
    with np.errstate(all="ignore"):
        return np.array(_evaluated(formula, sizes), order="C")


@storable
def _entry(place: tuple[Formula, int], *sizes: Array) -> Any:
    formula, position = place
    return _entries(formula, *map(int, sizes)).ravel()[position]


@dataclass(frozen=True)
class DoubleTable(Operator):
    """The host works it out once for each plan, if `sizes` are free."""

    name = "float64"
    type: TensorType
    formula: Formula
    sizes: Shape

    def configure(self) -> TensorType:
        return self.type

    def lower(self, y: Value) -> Iterator[Work]:
        yield copy_into(y, View.of(tabulated(self.type, partial(_entries, self.formula), *self.sizes)))

    def size_rule(self, y: Value) -> SizeRule | None:
        dtypes = *(INT64 for _ in self.sizes), y.dtype
        if y.size > MOST_DEFERRED:
            return None
        return lambda: [deferred(_entry, (self.formula, at), dtypes, *self.sizes) for at in range(y.size)]

    def fold(self, y: Value) -> Array:
        return _entries(self.formula, *fixed(self.sizes))
