"""How close a result must come to the reference's."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from clbackend.dtypes import kind_of, widened
from clbackend.values import BFLOAT16, FLOAT16, Array, DType

# Shares of the largest magnitude in the reference's tensor.
FLOAT_TOLERANCE = 1e-4
# Two of the type's steps, since the reference rounds inside some operators, where we round once.
HALF_TOLERANCES = {FLOAT16: 2**-9, BFLOAT16: 2**-6}
# For outputs of models that quantize computed floats again, where one flipped rounding grows.
REQUANTIZED_TOLERANCE = 2e-2
# A model that is ill-conditioned for XNNPACK is so for us too.
TIMES_XNNPACK = 4


def loosest(dtypes: Iterable[DType]) -> float:
    """The tolerance of the coarsest among these types."""
    return max(HALF_TOLERANCES.get(dtype, FLOAT_TOLERANCE) for dtype in dtypes)


def relative_error(actual: Array, expected: Array) -> float:
    """The largest error over the largest finite magnitude. Infinities and NaNs must coincide."""
    actual, expected = widened(actual), widened(expected)
    finite = np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return math.inf
    ours, theirs = actual[finite].astype(np.float64), expected[finite].astype(np.float64)
    error, largest = np.abs(ours - theirs).max(initial=0), np.abs(theirs).max(initial=0)
    if error == 0:
        return 0
    return float(error / largest) if largest and np.isfinite(error) else math.inf


def mismatch(actual: Array, expected: Array, tolerance: float = FLOAT_TOLERANCE) -> str | None:
    """What is wrong with `actual`, if anything. Integers must be equal in every bit."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"it is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    if kind_of(expected.dtype) == "f":
        error = relative_error(actual, expected)
        tolerance = max(tolerance, HALF_TOLERANCES.get(expected.dtype, 0))
        if error <= tolerance:
            return None
        return f"its largest error is {error:.2e} of its largest magnitude, and {tolerance:.2e} is allowed"
    differs = actual != expected
    if not differs.any():
        return None
    first = np.unravel_index(differs.argmax(), differs.shape)
    return (
        f"{differs.sum()} of {differs.size} elements differ; "
        f"that at {list(map(int, first))} is {actual[first]}, not {expected[first]}"
    )
