"""CUMSUM."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from clbackend.arguments import axis_index
from clbackend.ir.free_elements import SizeRule
from clbackend.ir.values import FLOAT32, INT32, INT64, Array, TensorType, Value
from clbackend.kernels.ordered.scan import Scan
from clbackend.kernels.work import Work
from clbackend.ops.helpers.checks import require_dtype
from clbackend.ops.operator import Operator


@dataclass(frozen=True)
class Cumsum(Operator):
    name = "cumsum"
    axis: int
    exclusive: bool = False
    reverse: bool = False

    def configure(self, x: TensorType) -> TensorType:
        require_dtype(self.name, "the input", x, (FLOAT32, INT32, INT64))
        axis_index(self.name, self.axis, len(x.shape))
        return replace(x, quant=None)

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        axis = self.axis % len(x.shape)
        outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
        yield Scan(y, x, outer, x.shape[axis], inner, self.exclusive, self.reverse)

    def fold(self, y: Value, x: Value) -> Array:
        return self.on_host(x.data)

    def size_rule(self, y: Value, x: Value) -> SizeRule | None:
        if y.dtype == FLOAT32:
            return None
        return lambda terms: self.on_host(np.fromiter(terms, object).reshape(y.shape)).ravel().tolist()

    def on_host(self, x: Array) -> Array:
        """The elements may be objects, such as free sizes."""
        result = np.zeros(x.shape, x.dtype)
        terms, sums = (np.moveaxis(it, self.axis, 0)[:: -1 if self.reverse else 1] for it in (x, result))
        totals = np.add.accumulate(terms, dtype=x.dtype)
        sums[int(self.exclusive) :] = totals[:-1] if self.exclusive else totals
        return result
