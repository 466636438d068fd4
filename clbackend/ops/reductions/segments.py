"""SEGMENT_SUM and the UNSORTED_SEGMENT reductions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clbackend.errors import ShapeError
from clbackend.ir.free_elements import Elements, SizeRule, as_array
from clbackend.ir.sizes import Length
from clbackend.ir.values import FLOAT32, INT32, INT64, Array, DType, TensorType, Value
from clbackend.kernels.copy import View, fill
from clbackend.kernels.work import Work
from clbackend.ops.helpers.checks import require_dtype, require_rank
from clbackend.ops.helpers.moving import copy_into, is_worth_folding
from clbackend.ops.helpers.scattering import Placement
from clbackend.ops.movement.gather import INDEX_TYPES
from clbackend.ops.operator import Operator
from clbackend.ops.reductions.base import OF_SIZES


class LastId(Operator):
    """Of ascending ids, which tells how many segments there are. With no ids it is -1."""

    name = "segment_sum"

    def configure(self, ids: TensorType) -> TensorType:
        require_dtype(self.name, "ids", ids, (INT32,))
        require_rank(self.name, "ids", ids, 1)
        return TensorType((), INT32)

    def lower(self, y: Value, ids: Value) -> Iterator[Work]:
        yield copy_into(y, View(ids, (), (), ids.size - 1)) if ids.size else fill(View.of(y), -1)


@dataclass(frozen=True)
class SegmentReduction(Operator):
    """Row i of the result combines the rows of `x` whose id is i, in their order.

    `operation` is "sum", "product", "max" or "min". Sorted ids must ascend from zero or more; among unsorted
    ones, a negative id leaves its row out.
    """

    free_options = ("count",)
    operation: str
    count: Length
    is_sorted: bool = False

    @property
    def name(self) -> str:
        name = "segment_prod" if self.operation == "product" else f"segment_{self.operation}"
        return name if self.is_sorted else f"unsorted_{name}"

    def configure(self, x: TensorType, ids: TensorType) -> TensorType:
        require_dtype(self.name, "the input", x, (FLOAT32, INT32, INT64))
        require_dtype(self.name, "ids", ids, INDEX_TYPES)
        if self.count < 0:
            raise ShapeError(f"{self.name}: the number of segments, {self.count}, must not be negative")
        if ids.shape != x.shape[: 1 if self.is_sorted else len(ids.shape)] or (
            self.is_sorted and not x.shape
        ):
            raise ShapeError(f"{self.name}: ids of shape {ids.shape} do not number the rows of {x.shape}")
        return TensorType((self.count, *x.shape[len(ids.shape) :]), x.dtype)

    def lower(self, y: Value, x: Value, ids: Value) -> Iterator[Work]:
        yield fill(View.of(y), self._of_nothing(y.dtype).flat[0])
        yield from self._placement(y, ids).scatter(y, x, self.operation)

    def fold(self, y: Value, x: Value, ids: Value) -> Array | None:
        if not is_worth_folding(y, x):
            return None
        return self._placement(y, ids).on_host(self._of_nothing(y.dtype), x.data, self.operation)

    def size_rule(self, y: Value, x: Value, ids: Value) -> SizeRule | None:
        if self.operation not in ("sum", "product") or y.dtype == FLOAT32 or x.shape != ids.shape:
            return None

        def rule(sizes: Elements, numbers: Elements) -> Elements:
            known = as_array(numbers, ids)
            self.fold(y, Value.constant(np.zeros(x.shape, x.dtype)), Value.constant(known))  # Checks the ids.
            members = (np.flatnonzero(known == segment).tolist() for segment in range(y.size))
            return [OF_SIZES[self.operation]([sizes[at] for at in positions]) for positions in members]

        return rule

    def _placement(self, y: Value, ids: Value) -> Placement:
        return Placement(
            self.name, ids, ids.size, y.shape, 1, skips_negatives=not self.is_sorted, ascends=self.is_sorted
        )

    def _of_nothing(self, dtype: DType) -> Array:
        limits = np.finfo(dtype) if dtype == FLOAT32 else np.iinfo(dtype)
        return np.array({"sum": 0, "product": 1, "max": limits.min, "min": limits.max}[self.operation], dtype)
