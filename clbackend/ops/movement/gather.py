"""GATHER and GATHER_ND."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from clbackend.arguments import axis_index
from clbackend.errors import ShapeError
from clbackend.ir.sizes import volume
from clbackend.ir.values import INT16, INT32, INT64, Array, Shape, TensorType, Value
from clbackend.kernels.copy import View
from clbackend.kernels.indexed import GatherRows
from clbackend.kernels.work import Fault, Work
from clbackend.ops.helpers.checks import require_dtype
from clbackend.ops.helpers.moving import copy_into, is_worth_folding, rearranged
from clbackend.ops.operator import Operator

INDEX_TYPES = (INT16, INT32, INT64)


def index_fault(owner: str, place: str, bounds: Shape) -> Fault:
    return Fault(message=f"{owner}: index {{}} is out of range for {place}", bounds=bounds)


class _Gathering(Operator):
    @abstractmethod
    def _task(self, y: Value, x: Value, indices: Value) -> GatherRows: ...

    def lower(self, y: Value, x: Value, indices: Value) -> Iterator[Work]:
        yield self._task(y, x, indices)

    def fold(self, y: Value, x: Value, indices: Value) -> Array | None:
        return self._task(y, x, indices).fold() if is_worth_folding(y, x) else None


@dataclass(frozen=True)
class Gather(_Gathering):
    name = "gather"
    only_moves = True
    index_input = 1
    axis: int = 0
    batch_dims: int = 0
    is_in_range: bool = field(default=False, kw_only=True)  # Whether the indices are known to be.

    def configure(self, x: TensorType, indices: TensorType) -> TensorType:
        require_dtype(self.name, "indices", indices, INDEX_TYPES)
        axis, batch_dims = self._axes(x, indices)
        if not 0 <= batch_dims <= min(axis, len(indices.shape)):
            raise ShapeError(
                f"{self.name}: batch_dims {self.batch_dims} must be at most axis {axis} "
                f"and the indices' rank {len(indices.shape)}"
            )
        if x.shape[:batch_dims] != indices.shape[:batch_dims]:
            raise ShapeError(
                f"{self.name}: shapes {x.shape} and {indices.shape} must agree in {batch_dims} batch axes"
            )
        shape = (*x.shape[:axis], *indices.shape[batch_dims:], *x.shape[axis + 1 :])
        return rearranged(self.name, x, shape, same_axes=len(indices.shape) == batch_dims + 1)

    def lower(self, y: Value, x: Value, indices: Value) -> Iterator[Work]:
        axis, batch_dims = self._axes(x.type, indices.type)
        if (
            indices.is_constant
            and indices.size == 1
            and not batch_dims
            and 0 <= (at := indices.data.item()) < x.shape[axis]
        ):
            yield copy_into(y, View.of(x).slice(axis, at, at + 1))  # Which is often a mere view.
        elif self.is_in_range:
            yield replace(self._task(y, x, indices), fault=None)
        else:
            yield from super().lower(y, x, indices)

    def _axes(self, x: TensorType, indices: TensorType) -> tuple[int, int]:
        batch_dims = self.batch_dims + len(indices.shape) if self.batch_dims < 0 else self.batch_dims
        return axis_index(self.name, self.axis, len(x.shape)), batch_dims

    def _task(self, y: Value, x: Value, indices: Value) -> GatherRows:
        axis, batch_dims = self._axes(x.type, indices.type)
        return GatherRows(
            y,
            x,
            indices,
            lengths=(x.shape[axis],),
            count=volume(indices.shape[batch_dims:]),
            batches=volume(x.shape[:batch_dims]),
            tables=volume(x.shape[batch_dims:axis]),
            fault=index_fault(self.name, f"axis {axis} of shape {{bounds}}", x.shape),
        )


class GatherND(_Gathering):
    name = "gather_nd"

    def configure(self, x: TensorType, indices: TensorType) -> TensorType:
        require_dtype(self.name, "indices", indices, INDEX_TYPES)
        if not x.shape or not indices.shape or indices.shape[-1] > len(x.shape):
            raise ShapeError(
                f"{self.name}: the last axis of indices {indices.shape} must hold at most one index "
                f"for each axis of shape {x.shape}, and neither may be a scalar"
            )
        return rearranged(self.name, x, (*indices.shape[:-1], *x.shape[indices.shape[-1] :]))

    def _task(self, y: Value, x: Value, indices: Value) -> GatherRows:
        *entries, depth = indices.shape
        fault = index_fault(self.name, "its axis of shape {bounds}", x.shape)
        return GatherRows(y, x, indices, x.shape[:depth], volume(entries), fault=fault)
