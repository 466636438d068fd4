"""Host fixed point against gemmlowp's definitions, restated in Python's unbounded integers."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from clbackend import fixedpoint
from clbackend.errors import QuantizationError

LOW, HIGH = -(2**31), 2**31 - 1
int32s = st.integers(LOW, HIGH) | st.sampled_from([LOW, HIGH, 2**30, -(2**30)])
repeatable = settings(derandomize=True, deadline=None, database=None, max_examples=300)


def high_mul(a, b):
    nudged = a * b + (2**30 if a * b >= 0 else 1 - 2**30)
    return HIGH if a == b == LOW else math.trunc(Fraction(nudged, 2**31))


def divide_by_pot(x, exponent):
    mask = (1 << exponent) - 1
    return (x >> exponent) + ((x & mask) > (mask >> 1) + (x < 0))


def requantize(x, multiplier, shift):
    shifted = min(max(x << max(shift, 0), LOW), HIGH)
    return divide_by_pot(high_mul(shifted, multiplier), max(-shift, 0))


@pytest.mark.parametrize(
    ("real", "expected"),
    [
        (0, (0, 0)),
        (1, (2**30, 1)),
        (0.1, (1717986918, -3)),
        (3, (1610612736, 2)),
        (2**-32, (2**30, -31)),
        (2**-33, (0, 0)),
        (0.5 + 2**-32, (2**30 + 1, 0)),  # A tie, which Python's round() would send down.
        (1 - 2**-33, (2**30, 1)),
    ],
)
def test_quantize_multiplier(real, expected):
    assert fixedpoint.quantize_multiplier(real) == expected


@repeatable
@given(st.floats(2**-32, 2**40))
def test_a_multiplier_is_normalized_and_nearest(real):
    multiplier, shift = fixedpoint.quantize_multiplier(real)
    assert 2**30 <= multiplier <= HIGH
    assert abs(multiplier - Fraction(real) * Fraction(2) ** (31 - shift)) <= Fraction(1, 2)


@repeatable
@given(int32s, int32s)
@example(LOW, LOW)
@example(-1, 2**30)
def test_high_mul(a, b):
    assert fixedpoint.saturating_rounding_doubling_high_mul(a, b) == high_mul(a, b)


@repeatable
@given(int32s, st.integers(0, 31))
def test_divide_by_pot(x, exponent):
    assert fixedpoint.rounding_divide_by_pot(x, exponent) == divide_by_pot(x, exponent)


@repeatable
@given(int32s, int32s, st.integers(-31, 70))
def test_multiply_by_quantized_multiplier(x, multiplier, shift):
    expected = requantize(x, multiplier, shift)
    assert fixedpoint.multiply_by_quantized_multiplier(x, multiplier, shift) == expected
    if shift >= 0:
        assert fixedpoint.multiply_by_quantized_multiplier_greater_than_one(x, multiplier, shift) == expected


def test_a_quarter_rounds_twice():
    x = [1, -1, 2, -2, 5, -5, 6, -6]
    result = fixedpoint.multiply_by_quantized_multiplier(x, *fixedpoint.quantize_multiplier(0.25))
    np.testing.assert_array_equal(result, np.int32([1, 0, 1, -1, 2, -1, 2, -2]), strict=True)


def test_multipliers_broadcast_along_the_last_axis():
    result = fixedpoint.multiply_by_quantized_multiplier([[8, 8], [-16, 16]], 2**30, [-1, 2])
    assert result.tolist() == [[2, 16], [-4, 32]]


@pytest.mark.parametrize(
    ("scales", "a", "b", "expected"),
    [
        ((0.0471, 0.0456, 0.22), 85, -97, -81),
        ((0.0068, 0.0396, 0.087), 49, -89, -14),
        ((0.00045, 0.00017, 0.0042), 11631, -14489, -3069),
    ],
)
def test_products_that_need_a_double_multiplier(scales, a, b, expected):
    scale_a, scale_b, scale_out = np.float32(scales).tolist()
    multiplier = fixedpoint.quantize_multiplier(scale_a * scale_b / scale_out)
    assert fixedpoint.multiply_by_quantized_multiplier(a * b, *multiplier) == expected


def test_count_leading_zeros():
    words = [LOW, -1, *(2**bit - less for bit in range(32) for less in (0, 1)), 2**32 - 1]
    assert fixedpoint.count_leading_zeros(words).tolist() == [32 - (x % 2**32).bit_length() for x in words]


def test_round_half_away():
    assert fixedpoint.round_half_away([0.5, -0.5, 2.5, -2.5, 0.49999999999999994]).tolist() == [
        1,
        -1,
        3,
        -3,
        0,
    ]


def test_activation_with_min_max():
    assert fixedpoint.activation_with_min_max([-5, 3, 9], 0, 6).tolist() == [0, 3, 6]


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (fixedpoint.quantize_multiplier, (-1,), "not negative"),
        (fixedpoint.quantize_multiplier, (math.nan,), "finite"),
        (fixedpoint.multiply_by_quantized_multiplier, (1.5, 1, 0), "integers"),
        (fixedpoint.multiply_by_quantized_multiplier, (2**31, 1, 0), "x 2147483648"),
        (fixedpoint.multiply_by_quantized_multiplier, (1, 1, -32), "shift -32"),
        (fixedpoint.multiply_by_quantized_multiplier_greater_than_one, (1, 1, -1), "left_shift -1"),
        (fixedpoint.rounding_divide_by_pot, (1, 32), "exponent 32"),
    ],
)
def test_refusals(function, arguments, message):
    with pytest.raises(QuantizationError, match=message):
        function(*arguments)
