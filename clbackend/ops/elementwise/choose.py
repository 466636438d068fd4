"""Operators that pick one of two stored values: MAXIMUM, MINIMUM, SELECT and SELECT_V2."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from clbackend.errors import ShapeError
from clbackend.ir.quant import Quant
from clbackend.ir.sizes import known_among
from clbackend.ir.values import BOOL, UINT32, Array, DType, TensorType, Value
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.expression import Expression, primitive
from clbackend.kernels.work import Work
from clbackend.ops.elementwise.base import CONVERTIBLE, NUMBERS, Elementwise, require_same_quant
from clbackend.ops.helpers.checks import per_tensor, require_dtype, require_same_dtype


@dataclass(frozen=True, kw_only=True)
class _Choice(Elementwise):
    # As for `Unscaled`: a model may mix scales, since the reference lets it.
    ignores_quant: bool = False

    def common_type(
        self, a: TensorType, b: TensorType, allowed: tuple[DType, ...]
    ) -> tuple[DType, Quant | None]:
        require_same_dtype(self.name, a, b)
        require_dtype(self.name, "the input", a, allowed)
        if self.ignores_quant:
            return a.dtype, None
        require_same_quant(self.name, a, b)
        return a.dtype, a.quant and per_tensor(self.name, "the input", a.quant)


@dataclass(frozen=True)
class Extremum(_Choice):
    """Where either is NaN the result is `b`, as in the reference."""

    widens_halves = True
    greatest: bool

    @property
    def name(self) -> str:
        return "maximum" if self.greatest else "minimum"

    def element_type(self, a: TensorType, b: TensorType) -> tuple[DType, Quant | None]:
        return self.common_type(a, b, NUMBERS)

    def expression(self, y: TensorType, a: Value, b: Value) -> Expression:
        return primitive("logic.if_less", y.dtype, *((b, a) if self.greatest else (a, b)), a, b)

    def evaluate(self, y: TensorType, *inputs: Value) -> Array:
        a, b = (it.data for it in inputs)
        return np.where(a > b if self.greatest else a < b, a, b)


class SelectV2(_Choice):
    name = "select_v2"

    def element_type(self, condition: TensorType, a: TensorType, b: TensorType) -> tuple[DType, Quant | None]:
        require_dtype(self.name, "the condition", condition, (BOOL,))
        return self.common_type(a, b, CONVERTIBLE)

    def expression(self, y: TensorType, condition: Value, a: Value, b: Value) -> Expression:
        return primitive(
            "logic.choose", y.dtype, condition, a, b, wide=y.dtype.itemsize == 8 or y.dtype == UINT32
        )

    def evaluate(self, y: TensorType, *inputs: Value) -> Array:
        condition, a, b = (it.data for it in inputs)
        return np.where(condition, a, b)


class Select(SelectV2):
    """Nothing broadcasts, but a condition may be a scalar, or a vector that picks along the first axis."""

    name = "select"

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

    def lower(self, y: Value, *inputs: Value) -> Iterator[Work]:
        condition, a, b = inputs
        if not known_among(condition.size, (1, y.size)):
            column = Value(_upright(condition.type, y.type))
            yield Copy(View.of(condition).reshape(column.shape), View.of(column))
            condition = column
        yield from super().lower(y, condition, a, b)

    def evaluate(self, y: TensorType, *inputs: Value) -> Array:
        condition, a, b = inputs
        column = condition.data.reshape(_upright(condition.type, y).shape)
        return super().evaluate(y, Value.constant(column), a, b)


def _upright(condition: TensorType, like: TensorType) -> TensorType:
    """The condition with its axes first, so that it broadcasts along the others."""
    return replace(condition, shape=condition.shape + (1,) * (len(like.shape) - len(condition.shape)))
