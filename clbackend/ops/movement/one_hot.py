"""ONE_HOT."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clbackend.arguments import axis_index
from clbackend.errors import ShapeError
from clbackend.ir.sizes import Length
from clbackend.ir.values import TensorType, Value
from clbackend.kernels.copy import View
from clbackend.kernels.work import Pointer, Work, launch
from clbackend.ops.elementwise.base import CONVERTIBLE
from clbackend.ops.helpers.checks import require_dtype, require_same_dtype
from clbackend.ops.helpers.moving import copy_into, rearranged, require_same_quant, require_single
from clbackend.ops.movement.gather import INDEX_TYPES
from clbackend.ops.operator import Operator


@dataclass(frozen=True)
class OneHot(Operator):
    """An index outside [0, depth) is no error: it marks nothing."""

    name = "one_hot"
    free_options = ("depth",)
    depth: Length
    axis: int = -1

    def configure(self, indices: TensorType, on: TensorType, off: TensorType) -> TensorType:
        require_dtype(self.name, "indices", indices, INDEX_TYPES)
        require_dtype(self.name, "on_value", on, CONVERTIBLE)
        require_single(self.name, "on_value", on)
        require_single(self.name, "off_value", off)
        require_same_dtype(self.name, on, off)
        require_same_quant(self.name, on, off)
        if self.depth < 0:
            raise ShapeError(f"{self.name}: depth {self.depth} must not be negative")
        axis = axis_index(self.name, self.axis, len(indices.shape) + 1)
        return rearranged(self.name, on, (*indices.shape[:axis], self.depth, *indices.shape[axis:]))

    def lower(self, y: Value, indices: Value, on: Value, off: Value) -> Iterator[Work]:
        word = np.dtype(f"u{y.dtype.itemsize}")
        yield copy_into(y, View.of(off).reshape(()).broadcast_to(y.shape))
        yield launch(
            "indexed/mark",
            indices.size,
            reads={"indices": indices, "on": Pointer(on, word)},
            writes={"y": Pointer(y, word)},
            scalars={"depth": self.depth, "inner": math.prod(indices.shape[self.axis % len(y.shape) :])},
        )
