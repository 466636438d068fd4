"""SUM and MEAN."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from clbackend.fixedpoint import quantize_multiplier
from clbackend.ir.quant import Quant
from clbackend.ir.sizes import Length, computed, computed_item
from clbackend.ir.values import BOOL, FLOAT32, INT16, INT32, INT64, Array, TensorType, Value
from clbackend.kernels.expression import Expression, Result, primitive
from clbackend.kernels.work import Number, Work
from clbackend.ops.elementwise.base import scale_of
from clbackend.ops.elementwise.rounded import quotient
from clbackend.ops.helpers.checks import QUANTIZED, output_quant, per_tensor, require_symmetric
from clbackend.ops.helpers.requantize import saturate, zero_of
from clbackend.ops.reductions.base import Folded, Reduction
from clbackend.storable import storable


def rescaled_quant(owner: str, x: TensorType, out_quant: Quant | None) -> Quant | None:
    """The checked `out_quant` of a reduction that requantizes."""
    quant = output_quant(owner, x.dtype, out_quant)
    if quant is not None:
        given = per_tensor(owner, "the input", x.quant)
        if x.dtype == INT16:
            require_symmetric(owner, "an int16 input", given)
            require_symmetric(owner, "an int16 result", quant)
    return quant


@storable
def _divided_factor(real: float, divisor: int) -> tuple[int, int]:
    multiplier, shift = quantize_multiplier(real)
    # The reference divides the multiplier after it is quantized, and truncates.
    headroom = min(divisor.bit_length() - 1, 31 + shift)
    return (multiplier << headroom) // divisor, shift - headroom


@storable
def _wrapped(number: int) -> Any:
    return np.int64(number).astype(INT32)


def _requantized_sum(y: Value, source: Folded, divisor: Length) -> Work:
    real, zero = scale_of(source.x) / scale_of(y), zero_of(source.x)
    factor = computed(_divided_factor, real, divisor)
    multiplier, shift = (computed_item(factor, position) for position in range(2))
    zeros = computed(_wrapped, zero * source.length)
    total = primitive("integer.wrapping", INT32, Result(INT32), zeros, operation="subtract", element=INT32)
    return source.reduce(
        y, "sum", saturate(primitive("fixedpoint.multiply", INT32, total, multiplier, shift), y.type)
    )


class Sum(Reduction):
    name = operation = "sum"

    def result_quant(self, x: TensorType) -> Quant | None:
        return rescaled_quant(self.name, x, self.out_quant)

    def of_nothing(self, y: TensorType) -> Number:
        return 0  # Not the zero point: this is what the reference stores.

    def reduce(self, y: Value, source: Folded) -> Work:
        if y.dtype in QUANTIZED:
            return _requantized_sum(y, source, 1)
        return source.reduce(y, "max" if y.dtype == BOOL else "sum", Result(y.dtype))


class Mean(Reduction):
    name = operation = "mean"
    dtypes = (FLOAT32, *QUANTIZED, INT32, INT64)

    def result_quant(self, x: TensorType) -> Quant | None:
        return rescaled_quant(self.name, x, self.out_quant)

    def of_nothing(self, y: TensorType) -> Number:
        return math.nan if y.dtype == FLOAT32 else 0

    def reduce(self, y: Value, source: Folded) -> Work:
        if y.dtype in QUANTIZED:
            return _requantized_sum(y, source, source.length)
        if y.dtype == FLOAT32:
            return source.reduce(y, "sum", quotient(Result(FLOAT32), computed(float, source.length)))
        count: Any = computed(np.int64, source.length)
        mean: Expression = primitive("reductions.truncated_mean", INT64, Result(INT64), count)
        if y.dtype == INT32:
            mean = primitive("basic.convert", INT32, mean, to="int")
        return source.reduce(y, "sum", mean, wide=True)

    def on_host(self, integers: Array, axes: tuple[int, ...]) -> Array:
        total = integers.sum(axes, INT64)
        count = integers.size // total.size
        return np.asarray((total - np.fmod(total, count)) // count)
