"""SOFTMAX, and the tables of its quantized forms."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from clbackend import fixedpoint
from clbackend.errors import QuantizationError
from clbackend.fixedpoint import INT32_MAX, round_half_away, rounding_divide_by_pot
from clbackend.fixedpoint import saturating_rounding_doubling_high_mul as multiply
from clbackend.ir.quant import Quant
from clbackend.ir.values import FLOAT16, FLOAT32, INT16, INT32, INT64, UINT8, Array, DType, TensorType, Value
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import Result
from clbackend.kernels.reduction import SoftmaxRows
from clbackend.kernels.work import Number, Work
from clbackend.ops.elementwise.base import scale_of
from clbackend.ops.elementwise.conversion import as_type
from clbackend.ops.helpers.checks import QUANTIZED, per_tensor, require_axis, require_dtype, require_symmetric
from clbackend.ops.operator import Operator

_EXPONENT_BITS = 26  # Fractional bits of the exponential's argument, for 8-bit inputs.
_EXPONENT_RANGE = 10.0  # How far below zero the int16 table reaches.
_SEGMENTS = 512
_SCALE_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Softmax(Operator):
    """Along the last axis. `dtype` is the result's: the input's own, or int16 for 8-bit inputs.

    Quantized results have a fixed scale. `declared` is what a model file says it is.
    """

    name = "softmax"
    takes_scores = True
    beta: float = 1.0
    dtype: DType | None = None
    declared: Quant | None = None

    def configure(self, x: TensorType) -> TensorType:
        require_dtype(self.name, "the input", x, (FLOAT32, FLOAT16, *QUANTIZED))
        require_axis(self.name, x)
        y = replace(x, dtype=x.dtype if self.dtype is None else self.dtype, quant=None)
        require_dtype(self.name, "the result", y, (x.dtype, INT16) if x.dtype.itemsize == 1 else (x.dtype,))
        if x.dtype.kind == "f":
            return y
        quant = per_tensor(self.name, "the input", x.quant)
        if not 0 <= self.beta < math.inf:
            raise QuantizationError(f"{self.name}: beta {self.beta} must be finite and not negative")
        if x.dtype == INT16:
            require_symmetric(self.name, "an int16 input", quant)
            scale, zero_point = 2.0**-15, 0
        else:
            scale, zero_point = 2.0 ** (-8 * y.dtype.itemsize), int(np.iinfo(y.dtype).min)
        # The reference holds only these two forms to their scale, and files rely on that.
        if self.declared is not None and x.dtype == y.dtype != UINT8:
            declared = per_tensor(self.name, "the result", self.declared)
            if declared.zero_point != zero_point or not np.allclose(
                declared.scale, scale, _SCALE_TOLERANCE, 0
            ):
                raise QuantizationError(
                    f"{self.name}: the result must have {Quant(scale, zero_point)}, not {declared}"
                )
        return replace(y, quant=Quant(scale, zero_point))

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        if x.dtype == FLOAT16:
            logits, shares = (Value(replace(x.type, dtype=FLOAT32)) for _ in range(2))
            yield Map(logits, as_type(x, FLOAT32))
            yield from self.lower(shares, logits)
            yield Map(y, as_type(shares, FLOAT16))
            return
        tables: dict[str, Array] = {}
        scalars: dict[str, Number] = {}
        if x.dtype == FLOAT32:
            scalars["beta"] = self.beta
        elif x.dtype == INT16:
            # A float32 product, as in the reference. From 10 on, every element but the peak is off the table.
            gain = float(np.float32(min(scale_of(x) * self.beta, 2 * _EXPONENT_RANGE)))
            scalars["multiplier"], scalars["shift"] = fixedpoint.quantize_multiplier(
                gain / (_EXPONENT_RANGE / 65535)
            )
            tables["exponentials"] = _knots(np.exp, -_EXPONENT_RANGE, 0.0)
            tables["reciprocals"] = _knots(lambda it: 1 / (1 + it), 0.0, 1.0)
        else:
            tables["exponentials"] = byte_exponentials(self.beta * scale_of(x))
        constants, length = {name: Value.constant(it) for name, it in tables.items()}, x.shape[-1]
        yield SoftmaxRows(y, Result(y.dtype), x, x.size // length, length, 1, y.dtype, constants, scalars)


def byte_exponents(gain: float) -> tuple[Array, Array]:
    """-gain * distance in fixed point, for each distance between two bytes, and whether that is in range."""
    multiplier, shift = fixedpoint.quantize_multiplier(min(gain * 2**_EXPONENT_BITS, INT32_MAX))
    distances = np.arange(256)
    in_range = distances <= math.floor(31 * 2.0 ** (_EXPONENT_BITS - shift))
    return fixedpoint.multiply_by_quantized_multiplier(-distances * in_range, multiplier, shift), in_range


def byte_exponentials(gain: float) -> Array:
    """exp(-gain * distance) with 31 fractional bits, for each distance between two bytes."""
    exponents, in_range = byte_exponents(gain)
    return np.asarray(_exponential(exponents.astype(INT64)) * in_range, INT32)


def _exponential(x: Array) -> Array:
    """gemmlowp's exp of x <= 0: a series within the last quarter, times a factor for each higher bit."""

    def fixed(real: float) -> int:
        return round(real * 2**31)

    quarter = 1 << _EXPONENT_BITS - 2
    within = x % quarter - quarter
    t = (within << 31 - _EXPONENT_BITS) + fixed(1 / 8)
    square = multiply(t, t)
    higher = multiply(rounding_divide_by_pot(multiply(square, square), 2) + multiply(square, t), fixed(1 / 3))
    centre = fixed(math.exp(-1 / 8))
    result = centre + multiply(centre, t + rounding_divide_by_pot(higher + square, 1)).astype(INT64)
    for bit in range(7):
        result = np.where(
            (within - x) & quarter << bit, multiply(result, fixed(math.exp(-(2**bit) / 4))), result
        )
    return np.asarray(np.where(x == 0, INT32_MAX, result))


def _knots(curve: Callable[[Array], Array], first: float, last: float) -> Array:
    """For `lib.tables.interpolate`, in double. A knot takes half the error at its segment's middle."""
    heights = curve(np.linspace(first, last, 2 * _SEGMENTS + 1)) * 2**15
    knots, middles = round_half_away(heights[::2]), round_half_away(heights[1::2])
    knots[:-1] -= round_half_away((round_half_away((heights[2::2] + knots[:-1]) / 2) - middles) / 2)
    return np.asarray(np.minimum(knots, 2**15 - 1), INT16)
