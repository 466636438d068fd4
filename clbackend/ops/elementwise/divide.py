"""DIV, FLOOR_DIV and FLOOR_MOD. A zero divisor is an error for integers only."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from clbackend.fixedpoint import quantize_multiplier
from clbackend.ir.values import FLOAT32, INT8, INT16, INT32, INT64, Array, TensorType, Value
from clbackend.kernels.expression import Expression, primitive
from clbackend.ops.elementwise.base import Arithmetic, Unscaled, scale_of
from clbackend.ops.elementwise.domain import Forbidden
from clbackend.ops.elementwise.rounded import quotient
from clbackend.ops.helpers.requantize import centered, saturate, zero_of

_SIGNED = (FLOAT32, INT8, INT16, INT32, INT64)


class _Division(Arithmetic):
    def forbidden(self, a: Value, b: Value) -> Forbidden | None:
        zero = zero_of(b) if self.is_quantized(b.type) else 0
        return None if b.dtype == FLOAT32 else Forbidden(b, zero, zero, f"{self.name}: division by zero")


class Div(_Division):
    name = "div"
    plain_types = (FLOAT32, INT32)
    stays_finite = True
    symmetric_inputs = symmetric_result = False

    def plain(self, a: Value, b: Value) -> Expression:
        return quotient(a, b) if a.dtype == FLOAT32 else _of_integers("truncated", a, b)

    def on_host(self, a: Array, b: Array) -> Array:
        return np.asarray(a / b if a.dtype == FLOAT32 else (a - np.fmod(a, b)) // b)

    def quantized(self, y: TensorType, a: Value, b: Value) -> Expression:
        factor = quantize_multiplier(scale_of(a) / (scale_of(b) * scale_of(y)))
        ratio = primitive("division.scaled", INT32, centered(a, a.type), centered(b, b.type), *factor)
        return saturate(ratio, y, self.activation)


@dataclass(frozen=True)
class FloorDiv(_Division, Unscaled):
    name = "floor_div"
    plain_types = _SIGNED

    def plain(self, a: Value, b: Value) -> Expression:
        if a.dtype == FLOAT32:
            return primitive("division.float_floor", FLOAT32, quotient(a, b), a, b)
        return _of_integers("floored", a, b)

    def on_host(self, a: Array, b: Array) -> Array:
        return np.asarray(np.floor(a.astype(np.float64) / b) if a.dtype == FLOAT32 else a // b)


@dataclass(frozen=True)
class FloorMod(_Division, Unscaled):
    name = "floor_mod"
    plain_types = _SIGNED

    def plain(self, a: Value, b: Value) -> Expression:
        is_float = a.dtype == FLOAT32
        rest = (
            primitive("floats.builtin", FLOAT32, a, b, called="fmod")
            if is_float
            else _of_integers("rest", a, b)
        )
        return primitive("division.toward_divisor", a.dtype, rest, b, element=a.dtype)

    def on_host(self, a: Array, b: Array) -> Array:
        return np.asarray(np.mod(a, b))


def _of_integers(result: str, a: Value, b: Value) -> Expression:
    return primitive("division.integer", a.dtype, a, b, result=result, element=a.dtype)
