"""HARD_SWISH: x * relu6(x + 3) / 6."""

from __future__ import annotations

import numpy as np

from clbackend.errors import QuantizationError
from clbackend.fixedpoint import quantize_multiplier, rounding_divide_by_pot
from clbackend.ir.values import INT8, UINT8, Array, TensorType, Value
from clbackend.kernels.expression import Expression
from clbackend.ops.elementwise.base import Arithmetic, scale_of
from clbackend.ops.elementwise.scaling import every_value
from clbackend.ops.elementwise.tables import look_up
from clbackend.ops.helpers.requantize import zero_of

# Inputs gain this many bits, so that they fill 16.
_GAINED_BITS = 7


class HardSwish(Arithmetic):
    name = "hard_swish"
    quantized_types = (INT8, UINT8)

    def configure(self, *inputs: TensorType) -> TensorType:
        y = super().configure(*inputs)
        if y.quant and _factor(inputs[0], scale_of(y))[1] > 0:
            raise QuantizationError(
                f"{self.name}: the result's scale {scale_of(y):g} must be more than "
                f"1/128 of the input's {scale_of(inputs[0]):g}"
            )
        return y

    def quantized(self, y: TensorType, x: Value) -> Expression:
        """A table of the reference's 16-bit fixed-point arithmetic."""
        fine = (every_value(x.dtype) - zero_of(x)) << _GAINED_BITS
        multiplier, exponent = _factor(x.type, scale_of(y))
        product = _gate(fine, x.type) * _high_half(fine, multiplier)
        truncated = np.sign(product) * (np.abs(product) >> 15)
        return look_up(x, y, rounding_divide_by_pot(truncated, -exponent) + zero_of(y))


def _gate(fine: Array, x: TensorType) -> Array:
    """relu6(x + 3) / 6, with 15 fractional bits."""
    multiplier, exponent = _factor(x, 3 / 32768)
    if exponent > 0:
        thirds = _saturated(_high_half(_saturated(fine << min(exponent - 1, 16)), multiplier) << 1)
    else:
        thirds = rounding_divide_by_pot(_high_half(fine, multiplier), -exponent)
    return np.asarray((thirds + 2**15) >> 1)


def _factor(x: TensorType, scale: float) -> tuple[int, int]:
    """A 16-bit multiplier and an exponent, which take the widened input to `scale`."""
    with np.errstate(over="ignore", under="ignore"):
        real = np.float32(scale_of(x)) / np.float32(2**_GAINED_BITS) / np.float32(scale)
    multiplier, exponent = quantize_multiplier(min(float(real), 2.0**31))
    return min((multiplier + 2**15) >> 16, 2**15 - 1), exponent


def _high_half(a: Array, b: int) -> Array:
    return np.asarray((a * b + 2**14) >> 15)


def _saturated(x: Array) -> Array:
    return np.asarray(np.clip(x, -(2**15), 2**15 - 1))
