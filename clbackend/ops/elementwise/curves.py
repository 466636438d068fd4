"""Smooth functions: computed in float32, and looked up in tables when quantized."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from clbackend.errors import QuantizationError
from clbackend.ir.quant import Quant
from clbackend.ir.values import INT8, INT16, INT32, Array, TensorType, Value
from clbackend.kernels.expression import Expression, primitive, table
from clbackend.ops.elementwise.add import exact_log2
from clbackend.ops.elementwise.base import Arithmetic, scale_of
from clbackend.ops.elementwise.tables import libm, tabulated
from clbackend.ops.helpers.requantize import zero_of

# The 16-bit sigmoids read their input in units of 1 / (3 * 4096), through a 16-bit multiplier.
_SIGMOID_UNITS = 3 * 4096
_LARGEST_SIGMOID_SCALE = 65535 / _SIGMOID_UNITS


class Curve(Arithmetic):
    @abstractmethod
    def curve(self, reals: Array, y: TensorType) -> Array:
        """The function in float32, operation for operation as the reference computes its table."""

    def quantized(self, y: TensorType, x: Value) -> Expression:
        return tabulated(lambda reals: self.curve(reals, y), x, y)


class _Sigmoid(Curve):
    widens_halves = True
    # The exponents of 16-bit input scales that need no rounded multiplier.
    exact_exponents: ClassVar[tuple[int, ...]]

    def configure(self, *inputs: TensorType) -> TensorType:
        y = super().configure(*inputs)
        if y.dtype == INT16 and exact_log2(scale_of(y)) != -15:
            raise QuantizationError(
                f"{self.name}: an int16 result must have scale 2^-15, not {scale_of(y):g}"
            )
        if y.dtype == INT16 and scale_of(inputs[0]) > _LARGEST_SIGMOID_SCALE:
            raise QuantizationError(
                f"{self.name}: the scale of an int16 input must be at most {_LARGEST_SIGMOID_SCALE:.3g}, "
                f"not {scale_of(inputs[0]):g}"
            )
        return y

    def quantized(self, y: TensorType, x: Value) -> Expression:
        if x.dtype != INT16:
            return super().quantized(y, x)
        exponent, multiplier, shift = exact_log2(scale_of(x)), scale_of(x) * _SIGMOID_UNITS, 0
        if exponent is not None and exponent in self.exact_exponents:
            multiplier = math.ldexp(_SIGMOID_UNITS, exponent)
        while multiplier <= 32767 / 2 and shift < 30:
            multiplier, shift = multiplier * 2, shift + 1
        knots = table(sigmoid_knots())
        return primitive(
            "tables.sigmoid", INT16, x, int(multiplier), shift, knots, is_tanh=self.name == "tanh"
        )


class Logistic(_Sigmoid):
    name = "logistic"
    exact_exponents = (-12,)

    def default_quant(self, x: TensorType) -> Quant:
        return Quant(2**-15) if x.dtype == INT16 else Quant(2**-8, np.iinfo(x.dtype).min)

    def curve(self, reals: Array, y: TensorType) -> Array:
        return np.asarray(1 / (1 + libm("expf", -reals)))


class Tanh(_Sigmoid):
    name = "tanh"
    function = "library_tanh"
    exact_exponents = (-12, -11)

    def default_quant(self, x: TensorType) -> Quant:
        return Quant(2**-15) if x.dtype == INT16 else Quant(2**-7, np.iinfo(x.dtype).min + 128)

    def curve(self, reals: Array, y: TensorType) -> Array:
        return libm("tanhf", reals)


@dataclass(frozen=True)
class Gelu(Curve):
    name = "gelu"
    widens_halves = True
    symmetric_inputs = False  # The reference's int16 table heeds only the input's zero point.
    approximate: bool = False

    @property
    def function(self) -> str:
        return "tanh_gelu" if self.approximate else "gelu"

    def curve(self, reals: Array, y: TensorType) -> Array:
        if not self.approximate:
            return np.asarray(0.5 * reals * libm("erfcf", reals * -math.sqrt(0.5)))
        inner = math.sqrt(2 / math.pi) * (reals + 0.044715 * reals * reals * reals)
        return np.asarray(0.5 * reals * (1 + libm("tanhf", inner)))


class Elu(Curve):
    name = "elu"
    quantized_types = (INT8,)

    def curve(self, reals: Array, y: TensorType) -> Array:
        return np.where(reals < 0, libm("expm1f", reals), reals)


class Exp(Curve):
    name = "exp"
    quantized_types = (INT8, INT16)

    def curve(self, reals: Array, y: TensorType) -> Array:
        return libm("expf", reals)


class Log(Curve):
    name = "log"
    quantized_types = (INT8, INT16)

    def curve(self, reals: Array, y: TensorType) -> Array:
        least = np.float32(np.iinfo(y.dtype).min - zero_of(y)) * np.float32(scale_of(y))
        return np.where(reals > 0, libm("logf", reals), least)


def sigmoid_knots() -> Array:
    """The reference's table: 65536 logistic(i / 24), raised by half a chord's sag, and ending at 65535."""
    before, at, after = (65536 / (1 + np.exp(-(np.arange(255) + half) / 24)) for half in (-0.5, 0, 0.5))
    return np.append(np.rint(at + (at - (before + after) / 2) / 2), 65535).astype(INT32)
