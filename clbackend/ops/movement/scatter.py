"""SCATTER_ND and SPARSE_TO_DENSE."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clbackend.errors import ShapeError
from clbackend.ir.values import Array, Shape, TensorType, Value
from clbackend.kernels.copy import View, fill
from clbackend.kernels.work import Work
from clbackend.ops.elementwise.base import EVERY_TYPE
from clbackend.ops.helpers.checks import require_dtype, require_same_dtype
from clbackend.ops.helpers.moving import (
    copy_into,
    is_worth_folding,
    rearranged,
    require_lengths,
    require_same_quant,
    require_single,
)
from clbackend.ops.helpers.scattering import Placement
from clbackend.ops.movement.gather import INDEX_TYPES
from clbackend.ops.operator import Operator


@dataclass(frozen=True)
class ScatterND(Operator):
    """Updates that meet are added, in their order."""

    name = "scatter_nd"
    free_options = ("shape",)
    shape: Shape

    def configure(self, indices: TensorType, updates: TensorType) -> TensorType:
        require_dtype(self.name, "indices", indices, INDEX_TYPES)
        require_dtype(self.name, "updates", updates, EVERY_TYPE)
        require_lengths(self.name, "shape", self.shape)
        if not indices.shape or indices.shape[-1] > len(self.shape):
            raise ShapeError(
                f"{self.name}: indices {indices.shape} must end in an axis with at most one index "
                f"for each axis of shape {self.shape}"
            )
        wanted = (*indices.shape[:-1], *self.shape[indices.shape[-1] :])
        if updates.shape != wanted:
            raise ShapeError(f"{self.name}: updates must have shape {wanted}, not {updates.shape}")
        return rearranged(self.name, updates, self.shape)

    def lower(self, y: Value, indices: Value, updates: Value) -> Iterator[Work]:
        yield fill(View.of(y), 0)
        yield from self._placement(indices).scatter(y, updates, "sum")

    def fold(self, y: Value, indices: Value, updates: Value) -> Array | None:
        if not is_worth_folding(y, updates):
            return None
        return self._placement(indices).on_host(np.zeros((), y.dtype), updates.data, "sum")

    def _placement(self, indices: Value) -> Placement:
        return Placement(
            self.name, indices, math.prod(indices.shape[:-1]), self.shape, int(indices.shape[-1])
        )


@dataclass(frozen=True)
class ScatterInto(Operator):
    """A copy of `x`, in which `operation` of ordered/combine.cl.mako joins each update in turn."""

    name = "scatter_nd"
    operation: str

    def configure(self, x: TensorType, indices: TensorType, updates: TensorType) -> TensorType:
        require_same_dtype(self.name, x, updates)
        return ScatterND(x.shape).configure(indices, updates)

    def lower(self, y: Value, x: Value, indices: Value, updates: Value) -> Iterator[Work]:
        yield copy_into(y, View.of(x))
        yield from self._placement(x, indices).scatter(y, updates, self.operation)

    def fold(self, y: Value, x: Value, indices: Value, updates: Value) -> Array:
        placement = self._placement(x, indices)
        return placement.on_host(x.data.reshape(placement.rows_and_width), updates.data, self.operation)

    def _placement(self, x: Value, indices: Value) -> Placement:
        return Placement(self.name, indices, math.prod(indices.shape[:-1]), x.shape, int(indices.shape[-1]))


@dataclass(frozen=True)
class SparseToDense(Operator):
    """Of values that meet, the last one counts."""

    name = "sparse_to_dense"
    free_options = ("shape",)
    shape: Shape

    def configure(self, indices: TensorType, values: TensorType, default: TensorType) -> TensorType:
        require_dtype(self.name, "indices", indices, INDEX_TYPES)
        require_dtype(self.name, "values", values, EVERY_TYPE)
        require_single(self.name, "the default value", default)
        require_same_dtype(self.name, values, default)
        require_same_quant(self.name, values, default)
        require_lengths(self.name, "shape", self.shape)
        if (indices.shape[1:] or (1,)) != (len(self.shape),):
            raise ShapeError(
                f"{self.name}: each row of indices {indices.shape} must hold one index "
                f"for each axis of shape {self.shape}"
            )
        if values.shape not in ((), (entries := math.prod(indices.shape[:1]),)):
            raise ShapeError(f"{self.name}: values must have shape () or ({entries},), not {values.shape}")
        return rearranged(self.name, values, self.shape)

    def lower(self, y: Value, indices: Value, values: Value, default: Value) -> Iterator[Work]:
        placement = self._placement(indices)
        yield copy_into(y, View.of(default).reshape(()).broadcast_to(y.shape))
        if not values.shape:
            single, values = values, Value(TensorType((placement.entries,), y.dtype))
            yield copy_into(values, View.of(single).broadcast_to(values.shape))
        yield from placement.scatter(y, values, "replace")

    def fold(self, y: Value, indices: Value, values: Value, default: Value) -> Array | None:
        if not is_worth_folding(y, values):
            return None
        placement = self._placement(indices)
        each = np.broadcast_to(values.data, int(placement.entries))
        return placement.on_host(default.data.reshape(()), each, "replace")

    def _placement(self, indices: Value) -> Placement:
        return Placement(self.name, indices, math.prod(indices.shape[:1]), self.shape, len(self.shape))
