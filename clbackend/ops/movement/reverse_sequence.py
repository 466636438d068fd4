"""REVERSE_SEQUENCE."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clbackend.arguments import axis_index
from clbackend.errors import ShapeError
from clbackend.ir.sizes import common_divisor
from clbackend.ir.values import INT32, INT64, TensorType, Value, dense_strides
from clbackend.kernels.work import Fault, Pointer, Work, launch
from clbackend.ops.helpers.checks import require_dtype
from clbackend.ops.helpers.moving import rearranged
from clbackend.ops.operator import Operator


@dataclass(frozen=True)
class ReverseSequence(Operator):
    name = "reverse_sequence"
    seq_axis: int
    batch_axis: int

    def configure(self, x: TensorType, lengths: TensorType) -> TensorType:
        require_dtype(self.name, "lengths", lengths, (INT32, INT64))
        along, across = self._axes(len(x.shape))
        if along == across:
            raise ShapeError(f"{self.name}: the sequence axis and the batch axis are both {along}")
        if lengths.shape != (x.shape[across],):
            raise ShapeError(
                f"{self.name}: lengths has shape {lengths.shape}, for a batch of {x.shape[across]}"
            )
        return rearranged(self.name, x, x.shape, same_axes=True)

    def lower(self, y: Value, x: Value, lengths: Value) -> Iterator[Work]:
        along, across = self._axes(len(x.shape))
        rank = max(along, across) + 1
        row_bytes = math.prod(x.shape[rank:]) * x.dtype.itemsize
        word = np.dtype(f"u{common_divisor(8, row_bytes)}")
        in_words = (*x.shape[:rank], row_bytes // word.itemsize)
        strides = dense_strides(in_words)
        message = f"{self.name}: length {{}} is beyond axis {along} of shape {{bounds}}"
        yield launch(
            "indexed/reverse_sequence",
            math.prod(in_words),
            reads={"x": Pointer(x, word), "lengths": lengths},
            writes={"y": Pointer(y, word), "fault": Fault(message=message, bounds=x.shape)},
            scalars={
                "steps": x.shape[along],
                "step_stride": strides[along],
                "batches": x.shape[across],
                "batch_stride": strides[across],
            },
        )

    def _axes(self, rank: int) -> tuple[int, int]:
        return axis_index(self.name, self.seq_axis, rank), axis_index(self.name, self.batch_axis, rank)
