"""How close a result must come to the one expected: the one rule of `verify`, the tuner and the tests."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from clbackend.ir.dtypes import kind_of, widened
from clbackend.ir.values import BFLOAT16, FLOAT16, Array, DType


@dataclass(frozen=True)
class Tolerance:
    """A float may be off by `absolute`, plus `relative` times its expected magnitude."""

    relative: float
    absolute: float = 0.0
    # Whether a magnitude counts as at least the tensor's scale. A sum's error does not shrink with the sum.
    uses_scale: bool = False
    # Whether the parts of complex numbers count as floats. Otherwise they must be equal.
    covers_complex: bool = False

    def at_least(self, relative: float) -> Tolerance:
        return replace(self, relative=max(self.relative, relative))

    def with_floor(self, absolute: float) -> Tolerance:
        return replace(self, absolute=max(self.absolute, absolute))

    def through(self, *dtypes: DType) -> Tolerance:
        """For a result that has been rounded to these types. Both bounds grow alike."""
        wider = self.at_least(max(_TWO_STEPS.get(it, 0) for it in dtypes))
        absolute = self.absolute * wider.relative / self.relative
        return replace(wider, absolute=max(absolute, _TWO_LEAST_HALVES if FLOAT16 in dtypes else 0))


# A device may flush subnormal numbers to zero.
_LEAST_NORMAL = 2.0**-126
GENERAL = Tolerance(1e-4, _LEAST_NORMAL, uses_scale=True)
SPECTRUM = replace(GENERAL, covers_complex=True)
ELEMENTWISE = Tolerance(1e-5, _LEAST_NORMAL)
# The reference's own results near zero are no better: a difference cancels, or it takes a short cut.
_CURVE = Tolerance(1e-5, 1e-6)
# The reference rounds inside some operators, where we round once.
_TWO_STEPS = {FLOAT16: 2**-9, BFLOAT16: 2**-6}
_TWO_LEAST_HALVES = 2.0**-23

_BY_OPERATOR = {
    **dict.fromkeys(("ADD", "SUB", "MUL", "DIV", "FLOOR_DIV", "FLOOR_MOD", "POW"), ELEMENTWISE),
    **dict.fromkeys(("SQUARED_DIFFERENCE", "MAXIMUM", "MINIMUM", "SELECT", "SELECT_V2"), ELEMENTWISE),
    **dict.fromkeys(("NEG", "ABS", "FLOOR", "SQUARE", "SQRT", "RSQRT", "EXP", "LOG"), ELEMENTWISE),
    **dict.fromkeys(("RELU", "RELU6", "RELU_N1_TO_1", "LEAKY_RELU", "PRELU"), ELEMENTWISE),
    **dict.fromkeys(("CAST", "DEQUANTIZE", "TANH"), ELEMENTWISE),
    **dict.fromkeys(("REAL", "IMAG", "COMPLEX_ABS", "NumericVerify"), ELEMENTWISE),
    **dict.fromkeys((f"STABLEHLO_{it}" for it in ("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM")), ELEMENTWISE),
    "RFFT2D": SPECTRUM,
    **dict.fromkeys(
        ("SIN", "COS", "ATAN2", "CEIL", "ROUND", "SIGN", "RELU_0_TO_1", "FAKE_QUANT"), ELEMENTWISE
    ),
    **dict.fromkeys(("ELU", "GELU", "HARD_SWISH", "LOGISTIC"), _CURVE),
}

# What rounding leaves of terms that cancel, as a share of their magnitudes.
_RESIDUE = 1e-6
_SUMS = ("SUM", "ReduceSum")
_MEANS = ("MEAN", "AVERAGE_POOL_2D", "ReduceMean", "AveragePool", "GlobalAveragePool")
# ONNX Runtime computes these as a difference from 1, or through a sigmoid that is one.
_DIFFERENCES = (
    *("Celu", "Elu", "Gelu", "Selu"),
    *(f"com.microsoft.{it}" for it in ("BiasGelu", "FastGelu", "Gelu", "QuickGelu")),
)

# A huge magnitude is so many times an ordinary one.
_HUGE_RATIO = 100
# Probabilities and the results of activations are never huge, however small their neighbours are.
_NEVER_HUGE = 10


def of_operator(name: str) -> Tolerance:
    """For an operator, by its name in a file, that has the same inputs as the reference's."""
    return _BY_OPERATOR.get(name, GENERAL)


def floor_of(name: str, x: Array, y: Array) -> float:
    """The absolute error that passes in `y`, which that operator gives for `x`, however small `y` is.

    The mean of centered numbers is nothing but rounding errors, and these follow from the order of its sum.
    """
    if name in _DIFFERENCES:
        return _RESIDUE
    if name not in (*_SUMS, *_MEANS) or kind_of(x.dtype) != "f" or not (x.size and y.size):
        return 0
    terms = widened(x)
    typical = float(np.fmin(np.abs(terms), scale_of(terms)).mean(dtype=np.float64))
    return _RESIDUE * typical * (x.size / y.size if name in _SUMS else 1)


def scale_of(values: Array) -> float:
    """The largest ordinary magnitude: masks and probes are left out, however many they are."""
    magnitudes = np.abs(values[np.isfinite(values)], dtype=np.float64)
    if (largest := magnitudes.max(initial=0)) <= _NEVER_HUGE:
        return float(largest)
    magnitudes = np.unique(magnitudes)
    # All that lies above a wide gap is huge. The least magnitude may stand apart by chance, so its gap
    # must be wider.
    gaps = magnitudes[1:] / np.maximum(magnitudes[:-1], 1)
    gaps[:1] /= 10
    if (is_wide := gaps > _HUGE_RATIO).any():
        magnitudes = magnitudes[: is_wide.argmax() + 1]
    # So is all that lies far above the median, even where smaller probes fill the gap.
    ceiling = max(_HUGE_RATIO * magnitudes[magnitudes.size // 2], _NEVER_HUGE)
    return float(magnitudes[magnitudes <= ceiling][-1])


def relative_error(actual: Array, expected: Array, tolerance: Tolerance = GENERAL) -> float:
    """The least `tolerance.relative` with which these floats would pass; infinite if there is none."""
    return float(_relative_errors(actual, expected, tolerance).max(initial=0))


def mismatch(actual: Array, expected: Array, tolerance: Tolerance = GENERAL) -> str | None:
    """What is wrong with `actual`, if anything. Only floats have a tolerance."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"it is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    if expected.dtype.kind == "c" and tolerance.covers_complex:
        actual, expected = (np.stack([it.real, it.imag], -1) for it in (actual, expected))
    is_float = kind_of(expected.dtype) == "f"
    errors = (
        _relative_errors(actual, expected, tolerance)
        if is_float
        else _differs(widened(actual), widened(expected))
    )
    count = np.count_nonzero(errors > (tolerance.relative if is_float else 0))
    if not count:
        return None
    worst = np.unravel_index(errors.argmax(), errors.shape)
    problem = (
        f"{count} of {errors.size} elements differ; "
        f"that at {list(map(int, worst))} is {actual[worst]!s}, not {expected[worst]!s}"
    )
    if is_float and math.isfinite(errors[worst]):
        return f"{problem}: a relative error of {errors[worst]:.1e}, where {tolerance.relative:.1e} passes"
    return problem


def _differs(actual: Array, expected: Array) -> Array:
    """One NaN is as good as another."""
    if expected.dtype.kind == "c":
        return np.asarray(_differs(actual.real, expected.real) | _differs(actual.imag, expected.imag))
    return np.asarray((actual != expected) & ((actual == actual) | (expected == expected)))


def _relative_errors(actual: Array, expected: Array, tolerance: Tolerance) -> Array:
    with np.errstate(all="ignore"):
        actual, expected = widened(actual), widened(expected)
        errors, differs = np.zeros(expected.shape), _differs(actual, expected)
        if differs.any():
            ours, theirs = actual[differs].astype(np.float64), expected[differs].astype(np.float64)
            excess = np.abs(ours - theirs) - tolerance.absolute
            magnitudes = np.maximum(np.abs(theirs), scale_of(expected) if tolerance.uses_scale else 0)
            shares = np.where(excess > 0, excess / magnitudes, 0)
            errors[differs] = np.where(np.isfinite(excess), shares, math.inf)
    return errors
