"""ADD_N."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial, reduce

import numpy as np

from clbackend.errors import ShapeError
from clbackend.ir.values import FLOAT32, INT32, Array, TensorType, Value
from clbackend.kernels.expression import Expression
from clbackend.kernels.work import Work
from clbackend.ops.elementwise.base import Unscaled, combined

# Each is a kernel argument, and OpenCL guarantees only 1024 bytes of those.
_MOST_TERMS = 16


class AddN(Unscaled):
    name = "add_n"
    plain_types = (FLOAT32, INT32)

    def configure(self, *inputs: TensorType) -> TensorType:
        if not inputs:
            raise ShapeError(f"{self.name}: it needs at least one tensor")
        for it in inputs:
            if it.shape != inputs[0].shape:
                raise ShapeError(f"{self.name}: shapes {inputs[0].shape} and {it.shape} must be equal")
        return super().configure(*inputs)

    def lower(self, y: Value, *inputs: Value) -> Iterator[Work]:
        while len(inputs) > _MOST_TERMS:
            subtotal = Value(y.type)
            yield from super().lower(subtotal, *inputs[:_MOST_TERMS])
            inputs = (subtotal, *inputs[_MOST_TERMS:])
        yield from super().lower(y, *inputs)

    def plain(self, *terms: Expression) -> Expression:
        return reduce(partial(combined, "add"), terms)

    def on_host(self, *terms: Array) -> Array:
        return np.asarray(reduce(np.add, terms))
