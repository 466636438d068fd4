"""The comparison must fail what is wrong, whatever stands beside it, and pass what only rounding moved."""

import numpy as np
import pytest

from clbackend.ir.values import BFLOAT16, FLOAT8_E5M2, INT4
from clbackend.tolerance import ELEMENTWISE, GENERAL, mismatch, of_operator, scale_of

NOISE = np.random.default_rng(0).standard_normal(1000).astype(np.float32)


@pytest.mark.parametrize("ordinary", [[1, 2, 3], [0.5], [0, 0], NOISE, NOISE * 1e-6], ids=len)
@pytest.mark.parametrize(
    "huge",
    [[-1e9], [1e30, -1e30], [-1e9] * 5000, np.tile(NOISE, 5) - 1e4, np.geomspace(1e4, 3e38, 3000), [np.inf]],
    ids=len,
)
def test_huge_values_hide_no_error(ordinary, huge):
    expected = np.float32([*ordinary, *huge])
    scale = np.abs(expected[: len(ordinary)]).max()
    assert scale_of(expected) == scale
    close, wrong = expected * np.float32(1 + 5e-5), expected.copy()
    wrong[0] += 2e-4 * scale or 1e-9
    assert mismatch(close, expected) is None
    assert "that at [0]" in mismatch(wrong, expected)


def test_a_ladder_of_probes_hides_no_error():
    assert scale_of(np.float32([*NOISE, *np.geomspace(100, 1e30, 29)])) == np.abs(NOISE).max()


def test_a_huge_value_answers_for_itself():
    assert "relative error of 1.0e-03" in mismatch(np.float32([1, -1.001e9]), np.float32([1, -1e9]))


@pytest.mark.parametrize(
    "values",
    [NOISE * 1e-20, NOISE * 1e5, np.maximum(NOISE - 2.5, 0) * 300, np.exp(20 * (NOISE - NOISE.max()))],
    ids=["tiny", "large", "sparse", "probabilities"],
)
def test_without_huge_values_the_scale_is_the_largest_magnitude(values):
    assert scale_of(values) == np.abs(values).max()


@pytest.mark.parametrize("tolerance", [GENERAL, ELEMENTWISE, GENERAL.at_least(1e30)])
def test_infinities_and_nans_must_coincide(tolerance):
    values = np.float32([3e38, 0, np.inf, -np.inf, np.nan])
    for i, expected in enumerate(values):
        for j, actual in enumerate(values[2:], 2):
            assert (mismatch(np.array(actual), np.array(expected), tolerance) is None) == (i == j)
            assert (mismatch(np.array(expected), np.array(actual), tolerance) is None) == (i == j)


def test_an_elementwise_operator_has_no_scale():
    expected, actual = np.float32([1, 1e-9]), np.float32([1, 1.001e-9])
    assert mismatch(actual, expected, of_operator("CONV_2D")) is None
    assert mismatch(actual, expected, of_operator("EXP"))
    assert mismatch(np.float32([0]), np.float32([1e-40]), of_operator("EXP")) is None


def test_other_types():
    assert "at [1] is 3, not 2" in mismatch(np.int8([1, 3]), np.int8([1, 2]))
    assert "is -3, not 2" in mismatch(np.array([-3], INT4), np.array([2], INT4))
    assert "not int8[1]" in mismatch(np.uint8([1]), np.int8([1]))
    assert mismatch(np.array([1.25], FLOAT8_E5M2), np.array([1], FLOAT8_E5M2))
    halves, tolerance = np.array([128, 1, np.nan], BFLOAT16), GENERAL.through(BFLOAT16)
    assert mismatch(np.array([129, 1, np.nan], BFLOAT16), halves, tolerance) is None
    assert mismatch(np.array([131, 1, np.nan], BFLOAT16), halves, tolerance)
