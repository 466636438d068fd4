"""Reductions of plain numbers, which know no quantization and keep their infinities."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from clbackend.ir.values import FLOAT32, INT32, INT64, DType, TensorType, Value
from clbackend.kernels.expression import Result
from clbackend.kernels.work import Number, Work
from clbackend.ops.operator import Operator, Order
from clbackend.ops.reductions.base import Folded, Reduction


@dataclass(frozen=True, kw_only=True)
class PlainReduction(Reduction):
    dtypes: ClassVar[tuple[DType, ...]] = (FLOAT32, INT32, INT64)
    operation: str  # type: ignore[misc]

    @property
    def name(self) -> str:
        return f"reduce_{self.operation}"

    def result_quant(self, x: TensorType) -> None:
        return None

    def of_nothing(self, y: TensorType) -> Number:
        low, high = (
            (-math.inf, math.inf) if y.dtype == FLOAT32 else (np.iinfo(y.dtype).min, np.iinfo(y.dtype).max)
        )
        return {"sum": 0, "product": 1, "max": low, "min": high}[self.operation]

    def before_transpose(self, order: Order) -> Operator | None:
        axes = self.axes and tuple(order[axis] for axis in self.axes)
        return replace(self, axes=axes) if self.keep_dims else None

    def reduce(self, y: Value, source: Folded) -> Work:
        task = source.reduce(y, self.operation, Result(y.dtype))
        return replace(task, reducer=replace(task.reducer, keeps_infinity=task.reducer.is_idempotent))
