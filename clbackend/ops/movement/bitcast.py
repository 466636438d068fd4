"""BITCAST."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from clbackend.errors import ShapeError, UnsupportedError
from clbackend.ir.dtypes import bits_of, kind_of
from clbackend.ir.values import Array, DType, TensorType, Value
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.work import Work
from clbackend.ops.operator import Operator


@dataclass(frozen=True)
class Bitcast(Operator):
    """A narrower type adds a last axis, and a wider one uses it up."""

    name = "bitcast"
    dtype: DType

    def configure(self, x: TensorType) -> TensorType:
        for dtype in (x.dtype, self.dtype):
            if kind_of(dtype) not in "biufc" or bits_of(dtype) < 8 or not dtype.isnative:
                raise UnsupportedError(f"{self.name}: it takes numbers that fill whole bytes, not {dtype}")
        before, after = x.dtype.itemsize, self.dtype.itemsize
        if before >= after:
            return TensorType((*x.shape, before // after) if before > after else x.shape, self.dtype)
        if x.shape[-1:] != (after // before,):
            raise ShapeError(
                f"{self.name}: to give {self.dtype}, {x} must end in an axis of {after // before}"
            )
        return TensorType(x.shape[:-1], self.dtype)

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        # A copy counts in its target's elements. With the extra axis it cannot be taken for a transpose,
        # whose readers would be handed `x` in its own type.
        target = View.of(y).reshape((1, *y.shape))
        yield Copy(replace(target, value=x), target)

    def fold(self, y: Value, x: Value) -> Array:
        return np.frombuffer(x.data.tobytes(), y.dtype).reshape(y.shape)
