"""TOPK_V2."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clbackend.errors import ShapeError
from clbackend.ir.sizes import Length
from clbackend.ir.values import FLOAT32, INT16, INT32, INT64, MAX_TENSOR_BYTES, DType, TensorType, Value
from clbackend.kernels.indexed import TopK
from clbackend.kernels.work import Work
from clbackend.ops.helpers.checks import QUANTIZED, require_dtype
from clbackend.ops.helpers.moving import rearranged
from clbackend.ops.operator import Operator

# While they are merged, rankings take up to two int32 for each element.
_MAX_ELEMENTS = MAX_TENSOR_BYTES // 8


@dataclass(frozen=True)
class TopKV2(Operator):
    name = "topk_v2"
    free_options = ("k",)
    k: Length
    index_type: DType = INT32

    def configure(self, x: TensorType) -> tuple[TensorType, ...]:
        require_dtype(self.name, "the input", x, (FLOAT32, *QUANTIZED, INT32, INT64))
        if not x.shape or not 0 <= self.k <= x.shape[-1]:
            raise ShapeError(
                f"{self.name}: k = {self.k} must be from 0 to the last length of shape {x.shape}"
            )
        if x.size > _MAX_ELEMENTS:
            raise ShapeError(f"{self.name}: {x} has more than the limit of {_MAX_ELEMENTS:,} elements")
        indices = TensorType((*x.shape[:-1], self.k), self.index_type)
        require_dtype(self.name, "the index type", indices, (INT16, INT32))
        if x.shape[-1] - 1 > np.iinfo(self.index_type).max:
            raise ShapeError(f"{self.name}: {self.index_type} cannot index rows of {x.shape[-1]} elements")
        return rearranged(self.name, x, indices.shape, same_axes=True), indices

    def lower(self, outputs: tuple[Value, Value], x: Value) -> Iterator[Work]:
        yield TopK(*outputs, x)
