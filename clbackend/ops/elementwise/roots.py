"""SQRT and RSQRT."""

from __future__ import annotations

import math

import numpy as np

from clbackend.fixedpoint import (
    INT32_MAX,
    INT32_MIN,
    multiply_by_quantized_multiplier,
    quantize_multiplier,
    rounding_divide_by_pot,
    saturating_rounding_doubling_high_mul,
)
from clbackend.ir.values import FLOAT32, INT8, INT16, INT32, Array, TensorType, Value
from clbackend.kernels.expression import Expression, primitive
from clbackend.ops.elementwise.base import Arithmetic, scale_of
from clbackend.ops.elementwise.domain import Forbidden
from clbackend.ops.elementwise.quantize import dequantized
from clbackend.ops.elementwise.rounded import quotient, square_root
from clbackend.ops.elementwise.scaling import every_value
from clbackend.ops.elementwise.tables import look_up, tabulated
from clbackend.ops.helpers.requantize import saturate, zero_of

_FRACTION_BITS = 20


class _Root(Arithmetic):
    quantized_types = (INT8, INT16)

    def forbidden(self, x: Value) -> Forbidden | None:
        message = f"{self.name}: the stored value {{}} stands for a negative number"
        return None if x.dtype == FLOAT32 else Forbidden(x, INT32_MIN, zero_of(x) - 1, message)


class Sqrt(_Root):
    name = "sqrt"

    def quantized(self, y: TensorType, x: Value) -> Expression:
        # The reference truncates here, where everything else rounds.
        steps = quotient(square_root(dequantized(x)), scale_of(y))
        return saturate(primitive("floats.truncate", INT32, steps, element=INT32), y)


class Rsqrt(_Root):
    name = "rsqrt"

    def quantized(self, y: TensorType, x: Value) -> Expression:
        if x.dtype == INT16:
            step_size = np.float32(scale_of(y))
            return tabulated(lambda reals: np.where(reals > 0, 1 / np.sqrt(reals), 32767 * step_size), x, y)
        values = every_value(x.dtype) - zero_of(x)
        multiplier, shift = quantize_multiplier(1 / (math.sqrt(scale_of(x)) * scale_of(y)))
        shift -= _FRACTION_BITS
        inverses = _inverse_roots(np.maximum(values, 1))
        results = multiply_by_quantized_multiplier(inverses, multiplier * (shift >= -31), max(shift, -31))
        return look_up(x, y, np.where(values > 0, results.astype(np.int64) + zero_of(y), INT32_MAX))


def _inverse_roots(values: Array) -> Array:
    """2^20 / sqrt(value) for values in [1, 255], by the reference's five Newton steps in Q3.28."""

    def times(a: Array | int, b: Array | int, left: int = 0) -> Array:
        return np.asarray(saturating_rounding_doubling_high_mul(a, b), np.int64) << left

    # Shifted by pairs of bits into [2^27, 2^29).
    pairs = (29 - np.frexp(values)[1]) // 2
    half = rounding_divide_by_pot((values << 2 * pairs) >> 1, 1)
    root = np.full(values.shape, 1 << 28)
    for _ in range(5):
        cube = times(times(root, root), root, 6)
        root = (times(3 << 27, root) - times(half, cube)) << 3
    root = times(root, round(2**30.5)) << np.maximum(pairs - 11, 0)
    multipliers, right = np.where(values > 1, root, INT32_MAX), np.maximum(11 - pairs, 0)
    return np.asarray(multiply_by_quantized_multiplier(1, multipliers, _FRACTION_BITS - right))
