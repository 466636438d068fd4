"""DYNAMIC_UPDATE_SLICE."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from clbackend.errors import ShapeError
from clbackend.ir.sizes import fixed
from clbackend.ir.values import INT32, INT64, Array, TensorType, Value
from clbackend.kernels.copy import View
from clbackend.kernels.indexed.overwrite import Overwrite
from clbackend.kernels.work import Work
from clbackend.ops.helpers.checks import require_dtype, require_same_dtype
from clbackend.ops.helpers.moving import copy_into, rearranged, require_same_quant
from clbackend.ops.operator import Operator


class DynamicUpdateSlice(Operator):
    """Each start is clamped, so that the update lies within the operand."""

    name = "dynamic_update_slice"

    def configure(self, x: TensorType, update: TensorType, starts: TensorType) -> TensorType:
        require_same_dtype(self.name, x, update)
        require_same_quant(self.name, x, update)
        require_dtype(self.name, "starts", starts, (INT32, INT64))
        if starts.shape != (len(x.shape),):
            raise ShapeError(f"{self.name}: starts has shape {starts.shape}, and {x} needs one per axis")
        lengths = zip(update.shape, x.shape, strict=True)
        if len(update.shape) != len(x.shape) or any(part > whole for part, whole in lengths):
            raise ShapeError(f"{self.name}: an update of shape {update.shape} does not fit in {x.shape}")
        return rearranged(self.name, x, x.shape, same_axes=True)

    def lower(self, y: Value, x: Value, update: Value, starts: Value) -> Iterator[Work]:
        yield copy_into(y, View.of(x))
        if update.size:
            yield Overwrite(y, update, starts)

    def fold(self, y: Value, x: Value, update: Value, starts: Value) -> Array:
        corner = np.clip(starts.data, 0, np.subtract(fixed(x.shape), fixed(update.shape)))
        result = x.data.copy()
        result[tuple(map(slice, corner, corner + update.shape))] = update.data
        return result
