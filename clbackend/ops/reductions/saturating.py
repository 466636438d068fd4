"""Sums and products of integers that stop at the ends of their type."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from clbackend.ir.dtypes import integer_range
from clbackend.ir.values import FLOAT32, INT32, INT64, Array, Value
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import Scalar, primitive
from clbackend.kernels.work import Work
from clbackend.ops.elementwise.conversion import as_type
from clbackend.ops.elementwise.functions import FUNCTIONS
from clbackend.ops.reductions.plain import PlainReduction


@dataclass(frozen=True, kw_only=True)
class SaturatingReduction(PlainReduction):
    """An int64 result that has wrapped is off by a multiple of 2^64, which even one in floats shows."""

    dtypes = (INT32, INT64)

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        wrapped, estimate = (Value(replace(y.type, dtype=dtype)) for dtype in (INT64, FLOAT32))
        for result in (wrapped, estimate):
            terms = x if x.dtype == result.dtype else Value(replace(x.type, dtype=result.dtype))
            if terms is not x:
                yield Map(terms, as_type(x, terms.dtype))
            yield from super().lower(result, terms)
        error = FUNCTIONS["magnitude"].build(FUNCTIONS["sub"].build(as_type(wrapped, FLOAT32), estimate))
        has_wrapped = FUNCTIONS["is_less"].build(Scalar(np.float32(2**63)), error)
        exact = FUNCTIONS["choose"].build(has_wrapped, as_type(estimate, INT64), wrapped)
        bounds = np.array(integer_range(y.dtype), INT64)
        yield Map(y, as_type(primitive("basic.clamp", INT64, exact, *bounds), y.dtype))

    def on_host(self, integers: Array, axes: tuple[int, ...]) -> Array:
        estimate, exact = (PlainReduction.on_host(self, integers.astype(it), axes) for it in (float, INT64))
        low, high = integer_range(integers.dtype)
        has_wrapped = np.abs(exact - estimate) > 2.0**63
        return np.asarray(np.where(has_wrapped, np.where(estimate < 0, low, high), np.clip(exact, low, high)))
