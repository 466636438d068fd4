"""Requantization to bytes in floats, which gives the reference's integers in half of a GPU's instructions.

Every form ends by adding 1.5 * 2^23. That rounds to a whole number, and leaves it in the float's low bits.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from clbackend.ir.values import FLOAT32, INT32, INT64, Array, DType, Value, ceil_div
from clbackend.kernels.expression import Expression, Primitive, Scalar, number_of, per_channel, primitive
from clbackend.kernels.gpu.arithmetic import WHOLE_FLOATS
from clbackend.kernels.target import Target

# The least and the greatest value of an expression in each channel, if they are known.
Extremes = Callable[[Expression], tuple[Array, Array] | None]

_ROUNDER = 1.5 * 2**23
# The roundings of floats move a value by under 8 parts in 2^24, so this takes every tie away from zero.
_PAST_TIES = 1 + 2**-21
# Up to here, those two together move the first rounding's result by less than 1.
_MOST_ROUNDED = 2**20
# Three roundings of floats move a line within the range of bytes by less than this.
_LINE_ERROR = 2**-12
# Two floats hold a double to within a quarter of this share. So much more takes its ties away from zero.
_PAST_DOUBLE_TIES = 2**-45
_SCALES_AT_ONCE = 1024


def in_floats(saturate: Primitive, target: Target, extremes: Extremes) -> Primitive | None:
    """What equals that `fixedpoint.saturate`, if there is such a form."""
    scaled, *numbers = saturate.operands
    bounds = [int(number) for number in map(number_of, numbers) if number is not None]
    if saturate.dtype.itemsize != 1 or len(bounds) != 3 or not isinstance(scaled, Primitive):
        return None
    low, high, zero = bounds
    if low < high and scaled.function in ("fixedpoint.scale_down", "fixedpoint.multiply"):
        return _product(scaled, saturate.dtype, low, high, zero, extremes)
    if low < high and scaled.function == "integer.linear" and len(scaled.operands) == 4:
        return _line(scaled, saturate.dtype, low, high, zero)
    if low < high and scaled.function == "weighted.scale_as_double" and target.has_fma:
        return _double_product(scaled, saturate.dtype, low, high, zero, extremes)
    return None


def _product(
    scaled: Primitive, dtype: DType, low: int, high: int, zero: int, extremes: Extremes
) -> Primitive | None:
    x, multipliers, shifts = scaled.operands[0], _numbers(scaled.operands[1]), _numbers(scaled.operands[2])
    if multipliers is None or shifts is None:
        return None
    shifts = -shifts if scaled.function == "fixedpoint.scale_down" else shifts
    left, right = shifts.clip(0, 31), (-shifts).clip(0)
    # A larger result is clamped, whatever its error.
    largest = 256.0 * 2**right
    if largest.max() > _MOST_ROUNDED and (known := extremes(x)):
        sums = known[1] if low >= 0 else np.maximum(-known[0], known[1])
        largest = np.minimum(largest, np.ldexp(sums.astype(float) * multipliers, left - 31))
    if largest.max() > _MOST_ROUNDED or shifts.max() > 8:
        return None
    doubled = 2 * multipliers << left
    factors = [per_channel(doubled.astype(FLOAT32))] if left.any() else []
    rounded = primitive("fixedpoint.round_product", FLOAT32, x, per_channel(doubled.astype(INT32)), *factors)
    return _nearest(rounded, np.ldexp(_PAST_TIES, -32 - right), dtype, low, high, zero)


def _double_product(
    scaled: Primitive, dtype: DType, low: int, high: int, zero: int, extremes: Extremes
) -> Primitive | None:
    x, mantissas, shifts = scaled.operands[0], _numbers(scaled.operands[1]), _numbers(scaled.operands[2])
    if mantissas is None or shifts is None or x.dtype != INT32:
        return None
    scales = np.ldexp(mantissas.view(np.uint64).astype(float), shifts - 109)
    is_exact = scales * WHOLE_FLOATS >= 256
    if not is_exact.all() and (known := extremes(x)):
        is_exact = is_exact | (np.maximum(-known[0], known[1]) <= WHOLE_FLOATS)
    parts = np.array_split(scales, ceil_div(scales.size, _SCALES_AT_ONCE))
    if not (is_exact.all() and scales.all()) or any(map(_nearly_ties, parts)):
        return None
    heads = scales.astype(FLOAT32)
    tails = (scales - heads + scales * _PAST_DOUBLE_TIES).astype(FLOAT32)
    rounded = primitive("fixedpoint.round_finely", FLOAT32, x, per_channel(heads), per_channel(tails))
    return _nearest(rounded, np.ones(1), dtype, low, high, zero)


def _nearly_ties(scales: Array) -> bool:
    """Whether some multiple of one falls short of a tie by too little for two floats to tell."""
    ties = np.arange(256)[:, None] + 0.5
    nearest = np.rint(ties / scales) * scales
    return bool(((ties * (1 - 2 * _PAST_DOUBLE_TIES) < nearest) & (nearest < ties)).any())


def _nearest(x: Expression, scales: Array, dtype: DType, low: int, high: int, zero: int) -> Primitive:
    """Of `x * scales`, whose error stays in proportion to it."""
    if low == 0:
        return _by_share(x, scales, 0.0, dtype, low, high, zero)
    factor, numbers = per_channel(scales.astype(FLOAT32)), (_ROUNDER + zero + it for it in (0, low, high))
    return primitive("fixedpoint.nearest_byte", dtype, x, factor, *numbers, element=dtype)


def _line(linear: Primitive, dtype: DType, low: int, high: int, zero: int) -> Primitive | None:
    """For a function of one byte, whose values all lie clear of where they would round another way."""
    x, (offset, shift, factor) = linear.operands[2], (number_of(linear.operands[it]) for it in (0, 1, 3))
    if offset is None or shift is None or factor is None or x.dtype.itemsize != 1:
        return None
    slope, start, limits = factor / 2**shift, offset / 2**shift, np.iinfo(x.dtype)
    values = np.arange(limits.min, limits.max + 1) * slope + start
    fractions = values % 1
    error = _LINE_ERROR * max(abs(slope), 1)
    if np.ptp(fractions) > 1 - 2 * error:
        return None
    start -= (fractions.min() + fractions.max()) / 2
    as_float = primitive("basic.convert", FLOAT32, x, to="float")
    return _by_share(as_float, np.array([slope]), start, dtype, low, high, zero)


def _by_share(
    x: Expression, scales: Array, start: float, dtype: DType, low: int, high: int, zero: int
) -> Primitive:
    """`x * scales + start`, clamped as its share of the range: a GPU clamps to [0, 1] for nothing."""
    span = float(high - low)
    line = per_channel((scales / span).astype(FLOAT32)), (start - low) / span
    return primitive("fixedpoint.byte_at_share", dtype, x, *line, span, _ROUNDER + zero + low, element=dtype)


def _numbers(operand: Expression) -> Array | None:
    if isinstance(operand, Scalar):
        return np.array([operand.number], INT64)
    return operand.data.astype(INT64) if isinstance(operand, Value) and operand.is_constant else None
