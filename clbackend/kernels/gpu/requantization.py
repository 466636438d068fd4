"""Requantization in floats, which gives the reference's integers in half of a GPU's instructions.

Every form ends by adding 1.5 * 2^23. That rounds to a whole number, and leaves it in the float's low bits.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from clbackend.ir.values import FLOAT32, INT32, Array, DType, ceil_div
from clbackend.kernels.expression import (
    Expression,
    Primitive,
    number_of,
    numbers_of,
    per_channel,
    primitive,
)
from clbackend.kernels.gpu.arithmetic import WHOLE_FLOATS
from clbackend.kernels.gpu.fitting import Line, fit
from clbackend.kernels.target import Target

# The least and the greatest value of an expression in each channel, if they are known.
Extremes = Callable[[Expression], tuple[Array, Array] | None]

_ROUNDER = 1.5 * 2**23
# The roundings of floats move a value by under 8 parts in 2^24, so this takes every tie away from zero.
_PAST_TIES = 1 + 2**-21
# Up to here, those two together move the first rounding's result by less than 1.
_MOST_ROUNDED = 2**20
_MOST_FITTED_SHIFT = 22  # With more, the reference's steps overflow 64 bits.
# Two floats hold a double to within a quarter of this share. So much more takes its ties away from zero.
_PAST_DOUBLE_TIES = 2**-45
_SCALES_AT_ONCE = 1024


def in_floats(saturate: Primitive, target: Target, extremes: Extremes) -> Primitive | None:
    """What equals that `fixedpoint.saturate`, if there is such a form."""
    scaled, *numbers = saturate.operands
    bounds = [int(number) for number in map(number_of, numbers) if number is not None]
    if saturate.dtype.itemsize > 2 or len(bounds) != 3 or not isinstance(scaled, Primitive):
        return None
    low, high, zero = bounds
    if low < high and scaled.function in ("fixedpoint.scale_down", "fixedpoint.multiply"):
        return _product(scaled, saturate.dtype, low, high, zero, extremes, target)
    if low >= high or saturate.dtype.itemsize != 1 or not target.has_fma:
        return None
    if scaled.function == "integer.linear":
        return _line(scaled, saturate.dtype, low, high, zero)
    if scaled.function == "fixedpoint.scale_in_float" and low == 0:
        return _rectified_float_product(scaled, saturate.dtype, high, zero)
    if scaled.function == "weighted.scale_as_double":
        return _double_product(scaled, saturate.dtype, low, high, zero, extremes)
    return None


def _product(
    scaled: Primitive, dtype: DType, low: int, high: int, zero: int, extremes: Extremes, target: Target
) -> Primitive | None:
    x, multipliers, shifts = (
        scaled.operands[0],
        numbers_of(scaled.operands[1]),
        numbers_of(scaled.operands[2]),
    )
    rounds_negative_ties_up = low < 0 and ("signed", False) in scaled.options
    if multipliers is None or shifts is None or rounds_negative_ties_up:
        return None
    shifts = -shifts if scaled.function == "fixedpoint.scale_down" else shifts
    left, right = shifts.clip(0, 31), (-shifts).clip(0)
    may_fit = low == 0 and dtype.itemsize == 1 and target.has_fma and not left.any()
    if may_fit and (fitted := _rectified_product(x, multipliers, right, dtype, high, zero, extremes)):
        return fitted
    # A larger result is clamped, whatever its error.
    largest = 256.0**dtype.itemsize * 2**right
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
    x, mantissas, shifts = scaled.operands[0], numbers_of(scaled.operands[1]), numbers_of(scaled.operands[2])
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
        share = primitive("basic.multiply", FLOAT32, x, per_channel((scales / high).astype(FLOAT32)))
        return primitive(
            "fixedpoint.byte_at_share", dtype, share, float(high), _ROUNDER + zero, element=dtype
        )
    factor, numbers = per_channel(scales.astype(FLOAT32)), (_ROUNDER + zero + it for it in (0, low, high))
    return primitive("fixedpoint.nearest_byte", dtype, x, factor, *numbers, element=dtype)


def _line(linear: Primitive, dtype: DType, low: int, high: int, zero: int) -> Primitive | None:
    """For a sum of one byte or two, whose every case is tried."""
    terms = linear.operands[2::2]
    numbers = [
        int(it) for it in map(number_of, (*linear.operands[:2], *linear.operands[3::2])) if it is not None
    ]
    if len(numbers) != 2 + len(terms) or len(terms) > 2 or any(it.dtype.itemsize != 1 for it in terms):
        return None
    offset, shift, *factors = numbers
    ranges = (np.arange(np.iinfo(it.dtype).min, np.iinfo(it.dtype).max + 1) for it in terms)
    cases = np.array(np.meshgrid(*ranges)).reshape(len(terms), 1, -1)
    levels = ((np.tensordot(factors, cases, 1) + offset) >> shift).clip(low, high) - low
    slopes, start = np.ldexp(np.array(factors, float), -shift), offset / 2**shift - 0.5 - low
    line = Line(slopes[:, None], np.array([start]), np.array([float(high - low)]))
    return _fitted(line, terms, cases, levels, dtype, zero + low)


def _rectified_product(
    x: Expression, multipliers: Array, right: Array, dtype: DType, high: int, zero: int, extremes: Extremes
) -> Primitive | None:
    """From 0 up, the two roundings are one. Both forms only rise, so both sides of each step are tried."""
    if right.max() > _MOST_FITTED_SHIFT or multipliers.min() <= 0:
        return None
    known = extremes(x) or (np.array([-(2**31)]), np.array([2**31 - 1]))
    multipliers, right, least, most = (
        it.reshape(-1, 1) for it in np.broadcast_arrays(multipliers, right, *known)
    )
    shifts, offsets = 31 + right, 2**30 + (2**right >> 1 << 31)
    steps = -((offsets - (np.arange(1, high + 1) << shifts)) // multipliers)
    cases = np.hstack([steps - 1, steps]).clip(least, most)
    levels = ((cases * multipliers + offsets) >> shifts).clip(0, high)
    slopes, starts = np.ldexp(multipliers, -shifts).T, np.ldexp(offsets, -shifts).ravel() - 0.5
    line = Line(slopes, starts, np.full(len(starts), float(high)))
    return _fitted(line, [x], cases[None], levels, dtype, zero)


def _rectified_float_product(scaled: Primitive, dtype: DType, high: int, zero: int) -> Primitive | None:
    """The same for a factor that all channels share."""
    factor, nudge = (number_of(it) for it in scaled.operands[1:])
    if factor is None or nudge is None:
        return None
    wanted = np.arange(1, high + 1)
    cases = np.rint((wanted - nudge) / factor)[:, None] + np.arange(-3, 4)
    levels = np.trunc(cases.astype(FLOAT32) * np.float32(factor) + np.float32(nudge)).clip(0, high)
    if not ((levels[:, 0] < wanted) & (wanted <= levels[:, -1])).all():
        return None
    line = Line(np.array([[factor]]), np.array([nudge - 0.5]), np.array([float(high)]))
    return _fitted(line, scaled.operands[:1], cases.reshape(1, 1, -1), levels.reshape(1, -1), dtype, zero)


def _fitted(
    line: Line, terms: Sequence[Expression], cases: Array, levels: Array, dtype: DType, least: int
) -> Primitive | None:
    if not (found := fit(line, cases, levels, least)):
        return None
    floats = (primitive("basic.convert", FLOAT32, it, to="float") for it in terms)
    share = per_channel(found.starts)
    for x, slopes in zip(floats, found.slopes, strict=True):
        share = primitive("fixedpoint.fused", FLOAT32, x, per_channel(slopes), share)
    numbers = per_channel(found.spans), _ROUNDER + least
    return primitive("fixedpoint.byte_at_share", dtype, share, *numbers, element=dtype)
