"""Rescaling quantized operands in the fewest instructions that give the reference's integers."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from clbackend.fixedpoint import multiply_by_quantized_multiplier, quantize_multiplier
from clbackend.ir.values import INT32, Array, DType, TensorType, Value
from clbackend.kernels.expression import Expression, primitive
from clbackend.ops.elementwise.base import scale_of
from clbackend.ops.helpers.requantize import (
    centered,
    centered_bounds,
    integer_bounds,
    rescale,
    saturate,
    zero_of,
)

_UNITY = quantize_multiplier(1.0)
# How far from its nearest integer each factor of a linear form is tried.
_NUDGES = (0, 1, -1, 2, -2)


def every_value(dtype: DType) -> Array:
    limits = np.iinfo(dtype)
    return np.arange(limits.min, limits.max + 1)


def reach(x: Value) -> int:
    """The greatest distance of a stored value from the zero point."""
    limits = np.iinfo(x.dtype)
    return max(limits.max - zero_of(x), zero_of(x) - limits.min)


def scaled_on_host(x: Array, real: float) -> Array:
    return np.asarray(multiply_by_quantized_multiplier(x, *quantize_multiplier(real)), np.int64)


def scaled(x: Expression, real: float, bound: int, *, clamps_negatives: bool = False) -> Expression:
    """`rescale`, with shorter forms for factors from one half up."""
    multiplier, shift = quantize_multiplier(real)
    if (multiplier, shift) == _UNITY:
        return x
    if shift >= 0 and bound << shift < 2**31:
        return primitive("integer.scale_up", INT32, x, multiplier, shift)
    return rescale(x, real, bound=bound, clamps_negatives=clamps_negatives)


@dataclass(frozen=True)
class Term:
    """An 8-bit operand, its stored value in each case, and its real factor in a sum."""

    x: Value
    values: Array
    slope: float


def _linear_shift(slopes: Iterable[float]) -> int:
    """The most that lets no sum overflow: operands are within 255 of zero, and the offset adds under 2."""
    return 31 - math.frexp(256 * sum(map(abs, slopes)) + 2.01)[1]


def linear_error(slopes: Iterable[float]) -> float:
    """A bound on how far a linear form of two operands is from the real sum, before it rounds.

    In units of its last bit, each factor is off by at most 2.5, so the products by 1275. The offset moves by
    no more than that plus the reference's own error, which is under 100.
    """
    return math.ldexp(4096, -_linear_shift(slopes))


def linear_form(terms: Sequence[Term], exact: Array, low: int, high: int) -> Expression | None:
    """`(sum of x * factor + offset) >> shift`, if such a form equals `exact` once both are clamped.

    The reference rounds several times, in 64 bits. With 8-bit operands there are few enough cases to try them
    all, and one rounding in 32 bits nearly always gives the same integers.
    """
    shift = _linear_shift(term.slope for term in terms)
    if shift < 12:
        return None
    nearest = [round(term.slope * 2**shift) for term in terms]
    exact = np.clip(exact, low, high)
    for nudges in itertools.product(_NUDGES, repeat=len(terms)):
        factors = [factor + nudge for factor, nudge in zip(nearest, nudges, strict=True)]
        gaps = (exact << shift) - sum(it.values * f for it, f in zip(terms, factors, strict=True))
        # Each case bounds the offset from below and from above, unless the clamp does that for it.
        least = gaps[exact > low].max(initial=-(2**40))
        most = gaps[exact < high].min(initial=2**40) + 2**shift - 1
        if least <= most:
            natural = 2 ** (shift - 1) - sum(zero_of(it.x) * f for it, f in zip(terms, factors, strict=True))
            operands = [it for term, factor in zip(terms, factors, strict=True) for it in (term.x, factor)]
            return primitive("integer.linear", INT32, int(min(max(natural, least), most)), shift, *operands)
    return None


def rescaled(x: Value, y: TensorType, low: int, high: int, *, positive_only: bool = False) -> Expression:
    """`x` in the scale of `y`, before its zero point. It is exact once clamped to [low, high].

    With `positive_only`, that holds only from the zero point of `x` up.
    """
    real = scale_of(x) / scale_of(y)
    if x.dtype.itemsize == 1 and quantize_multiplier(real) != _UNITY:
        values = every_value(x.dtype)
        values = values[values >= zero_of(x)] if positive_only else values
        exact = scaled_on_host(values - zero_of(x), real)
        if form := linear_form([Term(x, values, real)], exact, low, high):
            return form
    return scaled(centered(x, x.type), real, reach(x), clamps_negatives=positive_only or low >= 0)


def converted(x: Value, y: TensorType, activation: str | None = None) -> Expression:
    """`x` as `y` stores the same real number, after the activation."""
    if scale_of(x) != scale_of(y):
        return saturate(rescaled(x, y, *centered_bounds(y, activation)), y, activation)
    offset, limits = zero_of(y) - zero_of(x), np.iinfo(x.dtype)
    low, high = (bound - offset for bound in integer_bounds(y, activation))
    result: Expression = x
    if low > limits.min or high < limits.max:
        result = primitive("basic.clamp", INT32, x, low, high)
    return primitive("basic.add", y.dtype, result, offset) if offset else result
