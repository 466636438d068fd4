"""BITWISE_XOR and RIGHT_SHIFT."""

from __future__ import annotations

import numpy as np

from clbackend.ir.values import INT8, INT16, INT32, UINT8, UINT16, UINT32, Array, Value
from clbackend.kernels.expression import Expression, primitive
from clbackend.ops.elementwise.base import Unscaled


class _Bitwise(Unscaled):
    plain_types = (INT8, UINT8, INT16, UINT16, INT32, UINT32)


class BitwiseXor(_Bitwise):
    name = "bitwise_xor"

    def plain(self, a: Value, b: Value) -> Expression:
        return primitive("bits.exclusive_or", a.dtype, a, b)

    def on_host(self, a: Array, b: Array) -> Array:
        return np.asarray(a ^ b)


class RightShift(_Bitwise):
    name = "right_shift"

    def plain(self, x: Value, count: Value) -> Expression:
        return primitive("bits.shift_right", x.dtype, x, count, element=x.dtype)

    def on_host(self, x: Array, count: Array) -> Array:
        return np.asarray(x >> np.clip(count, 0, 8 * x.itemsize - 1))
