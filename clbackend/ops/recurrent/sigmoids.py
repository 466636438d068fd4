"""The 16-bit logistic function and tanh, tabulated for every input from -32768 up.

The plain tables are gemmlowp's, and the truncated ones cut the C library's float32 results short.
Numbers are 16-bit fixed point with 15 fractional bits, unless `integer_bits` or a comment says otherwise.
"""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from clbackend.fixedpoint import rounding_divide_by_pot
from clbackend.ir.values import FLOAT32, INT16, Array, Value
from clbackend.ops.elementwise.tables import libm

_ONE = 2**15 - 1


@cache
def logistic_table() -> Value:
    """For inputs with 3 integer bits."""
    x = np.arange(-(2**15), 2**15)
    upper = np.minimum(_two_over_one_plus(_exp(-np.abs(x), 3)) << 1, _ONE)
    return Value.constant(np.select([x > 0, x < 0], [upper, _ONE - upper], 2**14).astype(INT16))


@cache
def tanh_table(integer_bits: int) -> Value:
    x = np.arange(-(2**15), 2**15)
    ratio = _two_over_one_plus(_exp(-np.abs(x), integer_bits + 1))
    return Value.constant((np.sign(x) * np.minimum((ratio - 2**13) << 2, _ONE)).astype(INT16))


@cache
def truncated_logistic_table() -> Value:
    """For inputs with 3 integer bits."""
    return _truncated(1 / (1 + libm("expf", -_reals(3))))


@cache
def truncated_tanh_table(integer_bits: int) -> Value:
    return _truncated(libm("tanhf", _reals(integer_bits)))


def _reals(integer_bits: int) -> Array:
    return np.asarray(np.ldexp(np.arange(-(2**15), 2**15), integer_bits - 15), FLOAT32)


def _truncated(reals: Array) -> Value:
    return Value.constant(np.minimum(reals * 2**15, _ONE).astype(INT16))


def _fixed(real: float, fractional_bits: int = 15) -> int:
    return round(math.ldexp(real, fractional_bits))


def _times(a: Array, b: Array | int) -> Array:
    return np.asarray(np.right_shift(a * b + 2**14, 15))


def _exp(x: Array, integer_bits: int) -> Array:
    """For x <= 0: a Taylor series around -1/8 covers the last quarter, and a factor each bit of the rest."""
    fractional_bits = 15 - integer_bits
    quarter = 1 << (fractional_bits - 2)
    part = x % quarter - quarter
    offset = (part << integer_bits) + _fixed(1 / 8)
    square = _times(offset, offset)
    higher = rounding_divide_by_pot(_times(square, square), 2) + _times(square, offset)
    series = offset + rounding_divide_by_pot(_times(higher, _fixed(1 / 3)) + square, 1)
    center = _fixed(math.exp(-1 / 8))
    result = np.minimum(center + _times(series, center), _ONE)
    for exponent in range(-2, integer_bits):
        is_set = (part - x) & (1 << (fractional_bits + exponent))
        result = np.where(is_set, _times(result, _fixed(math.exp(-(2.0**exponent)))), result)
    return np.where(x == 0, _ONE, result)


def _two_over_one_plus(x: Array) -> Array:
    """Three Newton steps, with 13 fractional bits."""
    half_sum = (x + _ONE + 1) >> 1
    estimate = _fixed(48 / 17, 13) + _times(half_sum, _fixed(-32 / 17, 13))
    for _ in range(3):
        estimate = estimate + (_times(estimate, 2**13 - _times(half_sum, estimate)) << 2)
    return estimate
