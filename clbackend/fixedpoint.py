"""Fixed-point arithmetic on the host, bit for bit what the kernels and the reference compute.

Every function takes numbers or NumPy arrays, and broadcasts.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clbackend.errors import QuantizationError

__all__ = [
    "activation_with_min_max",
    "count_leading_zeros",
    "multiply_by_quantized_multiplier",
    "multiply_by_quantized_multiplier_greater_than_one",
    "quantize_multiplier",
    "rounding_divide_by_pot",
    "saturating_rounding_doubling_high_mul",
]

INT32_MIN, INT32_MAX = -(2**31), 2**31 - 1


def quantize_multiplier(real: float) -> tuple[int, int]:
    """(multiplier, shift) such that `real` is close to `multiplier * 2**(shift - 31)`."""
    if not math.isfinite(real) or real < 0:
        raise QuantizationError(f"quantize_multiplier: {real} must be finite and not negative")
    multipliers, shifts = quantize_multipliers(np.array([real], np.float64))
    return int(multipliers[0]), int(shifts[0])


def quantize_multipliers(reals: NDArray[np.float64]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """`quantize_multiplier` of each element. As in the reference, an infinite one becomes 0."""
    fractions, shifts = np.frexp(np.nan_to_num(reals, posinf=0))
    multipliers = round_half_away(fractions * 2.0**31).astype(np.int64)
    carried = multipliers == 2**31
    multipliers, shifts = multipliers >> carried, shifts + carried
    vanishing = shifts < -31
    return np.where(vanishing, 0, multipliers).astype(np.int32), np.where(vanishing, 0, shifts).astype(
        np.int32
    )


def round_half_away(x: ArrayLike) -> NDArray[np.float64]:
    """C's `round`: NumPy and Python send ties to the even neighbour instead."""
    values = np.asarray(x, np.float64)
    fractions, wholes = np.modf(values)
    return np.asarray(wholes + np.copysign(np.abs(fractions) >= 0.5, values))


def saturating_rounding_doubling_high_mul(a: ArrayLike, b: ArrayLike) -> Any:
    """`a * b / 2**31`, with ties toward +infinity. Only INT32_MIN squared saturates."""
    owner = "saturating_rounding_doubling_high_mul"
    return _int32(_high_mul(_integers(owner, "a", a), _integers(owner, "b", b)))


def rounding_divide_by_pot(x: ArrayLike, exponent: ArrayLike) -> Any:
    """`x / 2**exponent`, with ties away from zero."""
    owner = "rounding_divide_by_pot"
    return _int32(_shift_right(_integers(owner, "x", x), _integers(owner, "exponent", exponent, 0, 31)))


def multiply_by_quantized_multiplier(x: ArrayLike, multiplier: ArrayLike, shift: ArrayLike) -> Any:
    """`x * multiplier * 2**(shift - 31)` with the reference's two roundings. A left shift saturates."""
    owner = "multiply_by_quantized_multiplier"
    shifts = _integers(owner, "shift", shift, -31)
    shifted = np.clip(_integers(owner, "x", x) << np.clip(shifts, 0, 31), INT32_MIN, INT32_MAX)
    product = _high_mul(shifted, _integers(owner, "multiplier", multiplier))
    return _int32(_shift_right(product, np.maximum(-shifts, 0)))


def multiply_by_quantized_multiplier_greater_than_one(
    x: ArrayLike, multiplier: ArrayLike, left_shift: ArrayLike
) -> Any:
    """`multiply_by_quantized_multiplier` for a shift that is not negative, which rounds only once."""
    shifts = _integers("multiply_by_quantized_multiplier_greater_than_one", "left_shift", left_shift, 0)
    return multiply_by_quantized_multiplier(x, multiplier, shifts)


def count_leading_zeros(x: ArrayLike) -> Any:
    """Zero bits above the highest set bit of a 32-bit word, signed or not; 32 for zero."""
    words = _integers("count_leading_zeros", "x", x, INT32_MIN, 2**32 - 1) & 0xFFFFFFFF
    _, bit_lengths = np.frexp(words.astype(np.float64))
    return _int32(32 - bit_lengths)


def activation_with_min_max(x: ArrayLike, low: ArrayLike, high: ArrayLike) -> Any:
    """`min(max(x, low), high)`."""
    return np.clip(x, low, high)


def _high_mul(a: NDArray[np.int64], b: NDArray[np.int64]) -> Any:
    return np.minimum((a * b + 2**30) >> 31, INT32_MAX)


def _shift_right(x: NDArray[np.int64], exponent: NDArray[np.int64]) -> Any:
    half = (np.int64(1) << exponent) >> 1
    return np.sign(x) * ((np.abs(x) + half) >> exponent)


def _integers(
    owner: str, name: str, given: ArrayLike, low: int = INT32_MIN, high: int = INT32_MAX
) -> NDArray[np.int64]:
    values = np.asarray(given)
    if values.size and values.dtype.kind not in "iu":
        raise QuantizationError(f"{owner}: {name} must hold 32-bit integers, not {values.dtype}")
    for extreme in (int(values.min()), int(values.max())) if values.size else ():
        if not low <= extreme <= high:
            raise QuantizationError(f"{owner}: {name} {extreme} is outside [{low}, {high}]")
    return values.astype(np.int64)


def _int32(values: ArrayLike) -> Any:
    return np.asarray(values).astype(np.int32)[()]
