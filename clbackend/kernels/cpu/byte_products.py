"""An 8-bit MUL in 16-bit lanes, which takes a CPU two thirds of the instructions that its float form does."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from clbackend.ir.values import FLOAT32
from clbackend.kernels.expression import (
    Expression,
    Primitive,
    Scalar,
    operands_if,
    primitive,
    primitives_of,
    substitute,
)

_WORD = 2**16
_MOST_MAGNITUDE = 255 * 255
_FACTOR_CHANGES = (0, 1, -1, 2, -2, 4, -4)  # In 2^-25 of it.


def with_byte_products(expression: Expression) -> Expression:
    """The same results, with `fixedpoint.byte_product` for each such MUL."""
    for node in primitives_of(expression):
        if shorter := _as_byte_product(node):
            return with_byte_products(substitute(expression, {node: shorter}))
    return expression


def _as_byte_product(node: Primitive) -> Primitive | None:
    scaled, *bounds = operands_if(node, "fixedpoint.saturate", 4)
    product, factor, nudge = operands_if(scaled, "fixedpoint.scale_in_float", 3)
    (a, a_zero), (b, b_zero) = (
        operands_if(it, "basic.subtract", 2) for it in operands_if(product, "basic.multiply", 2)
    )
    if not (a and b and a_zero and b_zero and a.dtype.itemsize == b.dtype.itemsize == 1):
        return None
    numbers = [float(it.number) for it in (factor, nudge, *bounds[:2]) if isinstance(it, Scalar)]
    if not (words := _words(*numbers)):
        return None
    return primitive(
        "fixedpoint.byte_product", node.dtype, a, a_zero, b, b_zero, *words, *filter(None, bounds)
    )


@lru_cache(maxsize=1024)
def _words(factor: float, nudge: float, low: float, high: float) -> tuple[int, int, int] | None:
    """A factor's two words and an offset that give the float form's result for every magnitude, if any do."""
    magnitudes, reach = np.arange(_MOST_MAGNITUDE + 1), int(max(-low, high))
    exact = np.minimum(
        (magnitudes.astype(FLOAT32) * np.float32(factor) + np.float32(nudge)).astype(int), reach
    )
    for change in _FACTOR_CHANGES:
        upper, lower = divmod(round(factor * (1 + change * 2.0**-25) * _WORD**2), _WORD)
        whole, fraction = magnitudes * upper, magnitudes * lower // _WORD
        offset = int((exact * _WORD - whole - fraction).max())  # The least that lifts each to its result.
        results = (whole + (fraction + offset) % _WORD) // _WORD
        if results.max() < _WORD // 2 and (np.minimum(results, reach) == exact).all():
            return upper, lower, offset
    return None
