"""Inputs for which an integer operator has no result, such as a zero divisor."""

from __future__ import annotations

from dataclasses import dataclass

from clbackend.errors import ShapeError
from clbackend.fixedpoint import INT32_MIN
from clbackend.ir.values import Value, ceil_div
from clbackend.kernels.work import Fault, Work, launch

_SPAN = 64


@dataclass(frozen=True)
class Forbidden:
    """No element of `x` may lie in [low, high]. In `message`, `{}` stands for the element that does."""

    x: Value
    low: int
    high: int
    message: str

    def check(self) -> list[Work]:
        """Check a constant at once; for anything else, give the launch that reports a fault."""
        if self.x.is_constant:
            found = self.x.data[(self.x.data >= self.low) & (self.x.data <= self.high)]
            if found.size:
                raise ShapeError(self.message.format(found[0]))
            return []
        scan = launch(
            "elementwise/forbid",
            ceil_div(self.x.size, _SPAN),
            reads={"x": self.x},
            writes={"fault": Fault(message=self.message)},
            scalars={"size": self.x.size, "low": self.low, "high": self.high},
            span=_SPAN,
        )
        return [scan]


def zero_divisors(owner: str, divisor: Value, zero: int = 0) -> Forbidden:
    return Forbidden(divisor, zero, zero, f"{owner}: division by zero")


def negative_exponents(owner: str, exponent: Value) -> Forbidden:
    message = f"{owner}: an integer's exponent must not be negative, and one is {{}}"
    return Forbidden(exponent, INT32_MIN, -1, message)
