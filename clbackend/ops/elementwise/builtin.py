"""The habits of LiteRT's operators on stored values, which the eager functions share."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial, reduce
from typing import NamedTuple

import numpy as np

from clbackend.errors import ShapeError
from clbackend.ir.free_elements import SizeRule
from clbackend.ir.quant import Quant
from clbackend.ir.sizes import known_among
from clbackend.ir.values import BOOL, FLOAT32, FLOAT64, INT16, INT32, Array, DType, TensorType, Value
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.expression import Expression, primitive
from clbackend.kernels.work import Work
from clbackend.ops.elementwise.base import COMPUTABLE, CONVERTIBLE, HALVES, NUMBERS, scale_of
from clbackend.ops.elementwise.functions import FUNCTIONS, combined
from clbackend.ops.elementwise.pointwise import Pointwise, Quants
from clbackend.ops.elementwise.scaling import reach, scaled
from clbackend.ops.helpers.checks import QUANTIZED, per_tensor, require_same_dtype
from clbackend.ops.helpers.requantize import centered
from clbackend.ops.operator import Operator, Order

_FRACTION_BITS = 8  # The reference compares quantized values as reals rounded to so many.
_MOST_TERMS = 16  # Each is a kernel argument, and OpenCL guarantees only 1024 bytes of those.


class _Comparison(Pointwise):
    def element_type(self, *inputs: TensorType) -> tuple[DType, Quant | None]:
        if not self._compares_reals(*inputs):
            return super().element_type(*inputs)
        require_same_dtype(self.name, *inputs)
        for position, tensor in enumerate(inputs):
            per_tensor(self.name, f"input {position}", tensor.quant)
        return BOOL, None

    def expression(self, y: TensorType, *inputs: Value) -> Expression:
        if not self._compares_reals(*inputs):
            return super().expression(y, *inputs)
        return FUNCTIONS[self.function].build(*map(_real, inputs))

    def evaluate(self, y: TensorType, *inputs: Value) -> Array | None:
        return None if self._compares_reals(*inputs) else super().evaluate(y, *inputs)

    def _compares_reals(self, a: TensorType | Value, b: TensorType | Value) -> bool:
        """The reference orders int16 values as they are stored, even where scales differ."""
        is_quantized = a.dtype in QUANTIZED and bool(a.quant or b.quant)
        return is_quantized and (a.dtype != INT16 or self.function in ("is_equal", "is_unequal"))


def _real(x: Value) -> Expression:
    fine = primitive("basic.multiply", INT32, centered(x, x.type), 1 << _FRACTION_BITS)
    return scaled(fine, scale_of(x), reach(x) << _FRACTION_BITS)


class _Select(Pointwise):
    """Nothing broadcasts, but a condition may be a scalar, or a vector that picks along the first axis."""

    def configure(self, *inputs: TensorType) -> TensorType:
        condition, a, b = inputs
        if all(it.size == 1 for it in inputs):
            return super().configure(*inputs)
        if a.shape != b.shape or condition.shape not in ((), a.shape[:1], a.shape):
            raise ShapeError(
                f"{self.name}: shapes {a.shape} and {b.shape} must be equal, and the condition's "
                f"{condition.shape} must be the same, their first axis or a scalar; select_v2 broadcasts"
            )
        return super().configure(_upright(condition, a), a, b)

    def before_transpose(self, order: Order) -> Operator | None:
        return None  # Its first axis is special.

    def lower(self, y: Value, *inputs: Value) -> Iterator[Work]:
        condition, a, b = inputs
        if not known_among(condition.size, (1, y.size)):
            column = Value(_upright(condition.type, y.type))
            yield Copy(View.of(condition).reshape(column.shape), View.of(column))
            condition = column
        yield from super().lower(y, condition, a, b)

    def size_rule(self, y: Value, *inputs: Value) -> SizeRule | None:
        condition, a, b = inputs
        return super().size_rule(y, Value(_upright(condition.type, y.type)), a, b)

    def evaluate(self, y: TensorType, *inputs: Value) -> Array | None:
        condition, a, b = inputs
        column = condition.data.reshape(_upright(condition.type, y).shape)
        return super().evaluate(y, Value.constant(column), a, b)


def _upright(condition: TensorType, like: TensorType) -> TensorType:
    """The condition with its axes first, so that it broadcasts along the others."""
    return replace(condition, shape=condition.shape + (1,) * (len(like.shape) - len(condition.shape)))


class _AddN(Pointwise):
    def configure(self, *inputs: TensorType) -> TensorType:
        if not inputs:
            raise ShapeError(f"{self.name}: it needs at least one tensor")
        for it in inputs:
            if it.shape != inputs[0].shape:
                raise ShapeError(f"{self.name}: shapes {inputs[0].shape} and {it.shape} must be equal")
        return super().configure(*inputs)

    def lower(self, y: Value, *inputs: Value) -> Iterator[Work]:
        while len(inputs) > _MOST_TERMS:
            subtotal = Value(y.type)
            yield from super().lower(subtotal, *inputs[:_MOST_TERMS])
            inputs = (subtotal, *inputs[_MOST_TERMS:])
        yield from super().lower(y, *inputs)

    def expression(self, y: TensorType, *inputs: Expression) -> Expression:
        return reduce(partial(combined, "add"), inputs)

    def size_rule(self, y: Value, *inputs: Value) -> SizeRule | None:
        return None if y.dtype == FLOAT32 else lambda *terms: list(map(sum, zip(*terms, strict=True)))

    def evaluate(self, y: TensorType, *inputs: Value) -> Array:
        return np.asarray(reduce(np.add, (it.data for it in inputs)))


class _Habits(NamedTuple):
    function: str
    dtypes: tuple[DType, ...]
    quants: Quants = "refused"
    kind: type[Pointwise] = Pointwise


_FLOATS = (FLOAT32, *HALVES)
_ORDERED = (*NUMBERS, *HALVES)
_SIGNED = tuple(dtype for dtype in NUMBERS if dtype.kind != "u")
_INTEGERS = tuple(dtype for dtype in COMPUTABLE if dtype.kind in "iu")
_SHORT_INTEGERS = tuple(dtype for dtype in _INTEGERS if dtype.itemsize < 8)
_OF_STABLEHLO = (*COMPUTABLE, *HALVES, FLOAT64)

# By the schema's name, in lower case.
BUILTINS = {
    "add_n": _Habits("add", (FLOAT32, INT32), kind=_AddN),
    "atan2": _Habits("atan2", _FLOATS),
    "bitwise_xor": _Habits("bitwise_xor", _SHORT_INTEGERS),
    "ceil": _Habits("ceil", _FLOATS),
    "cos": _Habits("cos", _FLOATS),
    "equal": _Habits("is_equal", (*_ORDERED, BOOL), "alike", _Comparison),
    "floor": _Habits("floor", _FLOATS),
    "floor_div": _Habits("floor_div", _SIGNED),
    "floor_mod": _Habits("floor_rest", _SIGNED),
    "greater": _Habits("is_greater", _ORDERED, "alike", _Comparison),
    "greater_equal": _Habits("is_at_least", _ORDERED, "alike", _Comparison),
    "less": _Habits("is_less", _ORDERED, "alike", _Comparison),
    "less_equal": _Habits("is_at_most", _ORDERED, "alike", _Comparison),
    "logical_and": _Habits("both", (BOOL,), "ignored"),
    "logical_not": _Habits("not", (BOOL,), "ignored"),
    "logical_or": _Habits("either", (BOOL,), "ignored"),
    "maximum": _Habits("maximum_or_second", _ORDERED, "alike"),
    "minimum": _Habits("minimum_or_second", _ORDERED, "alike"),
    "neg": _Habits("neg", (*_SIGNED, *HALVES)),
    "not_equal": _Habits("is_unequal", (*_ORDERED, BOOL), "alike", _Comparison),
    "pow": _Habits("checked_pow", (FLOAT32, INT32)),
    "right_shift": _Habits("clamped_shift_right", _SHORT_INTEGERS),
    "round": _Habits("round", _FLOATS),
    "select": _Habits("choose", CONVERTIBLE, "alike", _Select),
    "select_v2": _Habits("choose", CONVERTIBLE, "alike"),
    "sign": _Habits("sign", (*_FLOATS, FLOAT64, INT32)),
    "sin": _Habits("sin", _FLOATS),
    "square": _Habits("square", (FLOAT32,)),
    "stablehlo_add": _Habits("add", _OF_STABLEHLO),
    "stablehlo_and": _Habits("bitwise_and", (*_INTEGERS, BOOL)),
    "stablehlo_maximum": _Habits("maximum_or_first", _OF_STABLEHLO),
    "stablehlo_minimum": _Habits("minimum_or_first", _OF_STABLEHLO),
    "stablehlo_multiply": _Habits("mul", _OF_STABLEHLO),
    "stablehlo_shift_left": _Habits("shift_left", _INTEGERS),
}


@cache
def builtin(name: str, *, ignores_quant: bool = False) -> Pointwise:
    """The reference computes on stored integers whatever they stand for, and so a model `ignores_quant`.

    A caller who does that has most likely made a mistake.
    """
    function, dtypes, quants, kind = BUILTINS[name]
    return kind(function, name, dtypes, "ignored" if ignores_quant else quants, passes_numbers=False)
