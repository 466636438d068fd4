"""NEG, ABS, FLOOR and SQUARE."""

from __future__ import annotations

import numpy as np

from clbackend.ir.quant import Quant
from clbackend.ir.values import FLOAT32, INT8, INT16, INT32, INT64, Array, TensorType, Value
from clbackend.kernels.expression import Expression, primitive
from clbackend.ops.elementwise.base import Arithmetic, Unscaled, combined, scale_of
from clbackend.ops.elementwise.scaling import reach, scaled
from clbackend.ops.helpers.requantize import centered, saturate


class Neg(Unscaled):
    name = "neg"
    widens_halves = True
    plain_types = (FLOAT32, INT8, INT16, INT32, INT64)

    def plain(self, x: Value) -> Expression:
        if x.dtype == FLOAT32:
            return primitive("floats.negate", FLOAT32, x)
        return primitive("integer.negate", x.dtype, x, element=x.dtype)

    def on_host(self, x: Array) -> Array:
        return -x


class Abs(Arithmetic):
    name = "abs"
    plain_types = (FLOAT32, INT16, INT32)
    quantized_types = (INT8, INT16)

    def default_quant(self, x: TensorType) -> Quant | None:
        return x.quant

    def plain(self, x: Expression) -> Expression:
        if x.dtype == FLOAT32:
            return primitive("floats.builtin", FLOAT32, x, called="fabs")
        return primitive(
            "logic.if_less", x.dtype, x, 0, primitive("integer.negate", x.dtype, x, element=x.dtype), x
        )

    def on_host(self, x: Array) -> Array:
        return np.asarray(np.abs(x))

    def quantized(self, y: TensorType, x: Value) -> Expression:
        magnitude = self.plain(centered(x, x.type))
        return saturate(scaled(magnitude, scale_of(x) / scale_of(y), reach(x), clamps_negatives=True), y)


class Floor(Unscaled):
    name = "floor"
    widens_halves = True

    def plain(self, x: Value) -> Expression:
        return primitive("floats.builtin", FLOAT32, x, called="floor")

    def on_host(self, x: Array) -> Array:
        return np.asarray(np.floor(x))


class Square(Unscaled):
    name = "square"

    def plain(self, x: Value) -> Expression:
        return combined("multiply", x, x)

    def on_host(self, x: Array) -> Array:
        return x * x
