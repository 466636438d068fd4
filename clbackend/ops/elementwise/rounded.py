"""Division and square roots that are correctly rounded on any device, for integers depend on them."""

from __future__ import annotations

from clbackend.ir.values import FLOAT32
from clbackend.kernels.expression import Expression, primitive
from clbackend.kernels.work import Number


def quotient(a: Expression | Number, b: Expression | Number) -> Expression:
    estimate = primitive("floats.divide", FLOAT32, a, b)
    return primitive("floats.settle_quotient", FLOAT32, estimate, *estimate.operands)


def square_root(x: Expression) -> Expression:
    return primitive("floats.settle_root", FLOAT32, primitive("floats.builtin", FLOAT32, x, called="sqrt"), x)
