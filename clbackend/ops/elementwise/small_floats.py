"""The floats narrower than float32, described for `lib/small_floats.cl.mako`."""

from __future__ import annotations

import math
from typing import NamedTuple

from clbackend.ir.values import BFLOAT16, FLOAT8_E4M3FN, FLOAT8_E5M2, FLOAT16


class FloatFormat(NamedTuple):
    """A sign, an exponent and a fraction, as in IEEE 754."""

    exponent_bits: int
    fraction_bits: int
    # Without it, the top exponent holds numbers too, and only a magnitude of all ones is NaN.
    has_infinity: bool = True

    @property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.fraction_bits

    @property
    def sign(self) -> int:
        return 1 << (self.bits - 1)

    @property
    def bias(self) -> int:
        return (1 << (self.exponent_bits - 1)) - 1

    @property
    def dropped(self) -> int:
        """How many more bits float32's fraction has."""
        return 23 - self.fraction_bits

    @property
    def rebias(self) -> int:
        """What turns a normal magnitude, shifted left by `dropped`, into float32's bits."""
        return (127 - self.bias) << 23

    @property
    def least_exponent(self) -> int:
        """That of the least subnormal number."""
        return 1 - self.bias - self.fraction_bits

    @property
    def overflow(self) -> int:
        """The magnitude that follows the greatest number."""
        return self.sign - (1 << self.fraction_bits if self.has_infinity else 1)

    @property
    def greatest(self) -> float:
        exponent, fraction = divmod(self.overflow - 1, 1 << self.fraction_bits)
        return math.ldexp(1 + fraction / 2**self.fraction_bits, exponent - self.bias)

    @property
    def nan(self) -> int:
        return self.overflow | 1 << (self.fraction_bits - 1)


SMALL_FLOATS = {
    FLOAT16: FloatFormat(5, 10),
    BFLOAT16: FloatFormat(8, 7),
    FLOAT8_E4M3FN: FloatFormat(4, 3, has_infinity=False),
    FLOAT8_E5M2: FloatFormat(5, 2),
}
