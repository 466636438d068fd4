"""ADD, SUB and SQUARED_DIFFERENCE, which first bring both operands to one fine scale."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from clbackend.ir.values import FLOAT32, INT8, INT16, INT32, INT64, Array, TensorType, Value
from clbackend.kernels.expression import Expression, primitive
from clbackend.ops.elementwise.base import Arithmetic, scale_of
from clbackend.ops.elementwise.scaling import (
    Term,
    every_value,
    linear_error,
    linear_form,
    reach,
    scaled,
    scaled_on_host,
)
from clbackend.ops.helpers.requantize import centered, centered_bounds, saturate, zero_of


@dataclass(frozen=True)
class _CommonScale:
    """Twice the larger of two scales, with `bits` further bits of precision."""

    a: Value
    b: Value
    bits: int

    @property
    def twice_larger(self) -> float:
        return 2 * max(scale_of(self.a), scale_of(self.b))

    @property
    def scale(self) -> float:
        return math.ldexp(self.twice_larger, -self.bits)

    @property
    def bound(self) -> int:
        """On the magnitude of a sum or difference."""
        return (reach(self.a) + reach(self.b)) << (self.bits - 1)

    def of(self, x: Value) -> Expression:
        real = scale_of(x) / self.twice_larger
        # The operand with the larger scale is exactly halved.
        shifted = primitive("basic.multiply", INT32, centered(x, x.type), 1 << (self.bits - (real == 0.5)))
        return shifted if real == 0.5 else scaled(shifted, real, reach(x) << self.bits)

    def on_host(self, x: Value, values: Array) -> Array:
        return scaled_on_host((values - zero_of(x)) << self.bits, scale_of(x) / self.twice_larger)


@dataclass(frozen=True)
class Add(Arithmetic):
    name = "add"
    widens_halves = True
    plain_types = (FLOAT32, INT16, INT32, INT64)
    stays_finite = True
    operation: ClassVar[str] = "add"
    sign: ClassVar[int] = 1

    # The schema's `pot_scale_int16`: whether int16 scales that are powers of two make this a mere shift.
    shifts_powers_of_two: bool = False

    def quantized(self, y: TensorType, a: Value, b: Value) -> Expression:
        common = _CommonScale(a, b, 15 if y.dtype == INT16 else 20)
        total = self._shifted(y, a, b) if y.dtype == INT16 else self._linear(y, common)
        if total is None:
            fine = primitive(f"basic.{self.operation}", INT32, common.of(a), common.of(b))
            low, _ = centered_bounds(y, self.activation)
            total = scaled(fine, common.scale / scale_of(y), common.bound, clamps_negatives=low >= 0)
        return saturate(total, y, self.activation)

    def _linear(self, y: TensorType, common: _CommonScale) -> Expression | None:
        a, b, values = common.a, common.b, every_value(y.dtype)
        slopes = scale_of(a) / scale_of(y), self.sign * scale_of(b) / scale_of(y)
        # Both the reference and the form are close to the real sum, so only pairs near a tie can differ.
        parts = [(values - zero_of(x)) * slope % 1 for x, slope in zip((a, b), slopes, strict=True)]
        past_one = np.abs(np.add.outer(parts[0] - 1, parts[1]))
        margin = linear_error(slopes)
        rows, columns = np.nonzero((past_one > 0.5 - margin) & (past_one < 0.5 + margin))
        terms = Term(a, values[rows], slopes[0]), Term(b, values[columns], slopes[1])
        fine = common.on_host(a, terms[0].values) + self.sign * common.on_host(b, terms[1].values)
        exact = scaled_on_host(fine, common.scale / scale_of(y))
        return linear_form(terms, exact, *centered_bounds(y, self.activation))

    def _shifted(self, y: TensorType, a: Value, b: Value) -> Expression | None:
        exponents = [exact_log2(scale_of(it)) for it in (y, a, b)]
        if not self.shifts_powers_of_two or None in exponents:
            return None
        target, *sources = (it or 0 for it in exponents)
        if max(sources) != target:
            return None
        operands = (
            primitive("integer.rounding_shift", INT32, x, min(target - source, 31))
            for x, source in zip((a, b), sources, strict=True)
        )
        return primitive(f"basic.{self.operation}", INT32, *operands)


class Sub(Add):
    name = "sub"
    operation = "subtract"
    sign = -1


class SquaredDifference(Arithmetic):
    name = "squared_difference"
    plain_types = (FLOAT32, INT32)
    quantized_types = (INT8,)

    def quantized(self, y: TensorType, a: Value, b: Value) -> Expression:
        common = _CommonScale(a, b, 7)
        difference = primitive("basic.subtract", INT32, common.of(a), common.of(b))
        square = primitive("basic.multiply", INT32, difference, difference)
        return saturate(
            scaled(square, common.scale**2 / scale_of(y), common.bound**2, clamps_negatives=True), y
        )


def exact_log2(scale: float) -> int | None:
    """The exponent of a scale that the reference takes for a power of two."""
    exponent = math.log2(scale)
    return round(exponent) if abs(exponent - round(exponent)) < 1e-3 else None
