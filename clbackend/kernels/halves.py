"""Expressions on floats that are stored as halves, for a target with `use_fp16`."""

from __future__ import annotations

from clbackend.ir.values import FLOAT16, FLOAT32, Value
from clbackend.kernels.expression import Expression, primitive

FLOATS = FLOAT16, FLOAT32


def widened(halves: Value) -> Expression:
    return primitive("halves.widen", FLOAT32, halves)


def stored_in(y: Value, result: Expression) -> Expression:
    """A result as `y` holds it."""
    is_narrowed = (result.dtype, y.dtype) == (FLOAT32, FLOAT16)
    return primitive("halves.narrow", FLOAT16, result) if is_narrowed else result
