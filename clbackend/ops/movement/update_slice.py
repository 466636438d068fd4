"""DYNAMIC_UPDATE_SLICE."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from clbackend.errors import ShapeError
from clbackend.ir.sizes import common_divisor, is_free
from clbackend.ir.values import INT32, INT64, Array, TensorType, Value, dense_strides
from clbackend.kernels.copy import View
from clbackend.kernels.work import Pointer, Work, launch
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
        if not update.size:
            return
        rooms = [whole - part for part, whole in zip(update.shape, y.shape, strict=True)]
        # The last axes that the update fills make one row, which moves in wide words.
        while rooms and not is_free(rooms[-1]) and not rooms[-1]:
            rooms.pop()
        rank = len(rooms)
        row_bytes = math.prod(y.shape[rank:]) * y.dtype.itemsize
        word = np.dtype(f"u{common_divisor(8, row_bytes)}")
        scalars = {"width": (width := row_bytes // word.itemsize)}
        for axis, stride in enumerate(dense_strides(y.shape[:rank])):
            scalars |= {f"room{axis}": rooms[axis], f"length{axis}": update.shape[axis]}
            scalars[f"stride{axis}"] = stride * width
        yield launch(
            "indexed/update_slice",
            math.prod(update.shape[:rank]) * width,
            reads={"update": Pointer(update, word), "starts": starts},
            writes={"y": Pointer(y, word)},
            scalars=scalars,
            rank=rank,
        )

    def fold(self, y: Value, x: Value, update: Value, starts: Value) -> Array:
        corner = np.clip(starts.data, 0, np.subtract(x.shape, update.shape))
        result = x.data.copy()
        result[tuple(map(slice, corner, corner + update.shape))] = update.data
        return result
