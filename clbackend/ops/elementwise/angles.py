"""SIN, COS and ATAN2."""

from __future__ import annotations

from clbackend.ir.values import FLOAT32, Value
from clbackend.kernels.expression import Expression, primitive
from clbackend.ops.elementwise.base import Unscaled


class Sin(Unscaled):
    name = "sin"
    widens_halves = True

    def plain(self, x: Value) -> Expression:
        return primitive("angles.sine", FLOAT32, x)


class Cos(Unscaled):
    name = "cos"
    widens_halves = True

    def plain(self, x: Value) -> Expression:
        return primitive("angles.cosine", FLOAT32, x)


class Atan2(Unscaled):
    name = "atan2"
    widens_halves = True

    def plain(self, y: Value, x: Value) -> Expression:
        return primitive("floats.builtin", FLOAT32, y, x, called="atan2")
