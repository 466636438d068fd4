"""RANGE."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clbackend.errors import ShapeError
from clbackend.ir.free_elements import Elements, SizeRule, deferred
from clbackend.ir.sizes import Length
from clbackend.ir.values import FLOAT32, FLOAT64, INT32, INT64, Array, TensorType, Value, ceil_div
from clbackend.kernels.serial import Serial
from clbackend.kernels.work import Fault, Work, launch
from clbackend.ops.helpers.checks import require_dtype, require_same_dtype
from clbackend.ops.helpers.moving import is_worth_folding, require_single
from clbackend.ops.operator import Operator
from clbackend.storable import storable

_NO_PROGRESS = "range: delta must not be 0, and must lead from the start toward the limit"


def check_bounds(*bounds: TensorType) -> None:
    require_same_dtype("range", *bounds)
    require_dtype("range", "the start", bounds[0], (FLOAT32, INT32, INT64))
    for it in bounds:
        require_single("range", "each of start, limit and delta", it)


def integer_length(start: Length, limit: Length, delta: Length) -> Length:
    if not delta or (limit - start) * delta < 0:
        raise ShapeError(_NO_PROGRESS)
    return ceil_div(limit - start, delta) if delta > 0 else ceil_div(start - limit, -delta)


@storable
def _float_length(is_precise: bool, *bounds: Array) -> int:
    """-1 where it makes no progress."""
    start, limit, delta = (bound.astype(FLOAT64 if is_precise else FLOAT32).ravel()[0] for bound in bounds)
    steps = (limit - start) / delta
    return int(min(float(np.ceil(steps)), 2**31 - 1)) if delta and steps >= 0 else -1


@dataclass(frozen=True)
class RangeLength(Operator):
    """For floats, from start, limit and delta. With `is_precise`, the steps are counted as in float64."""

    name = "range"
    is_precise: bool = False

    def configure(self, start: TensorType, limit: TensorType, delta: TensorType) -> TensorType:
        check_bounds(start, limit, delta)
        require_dtype(self.name, "the start", start, (FLOAT32,))
        return TensorType((), INT32)

    def lower(self, y: Value, start: Value, limit: Value, delta: Value) -> Iterator[Work]:
        reads = {"start": start, "limit": limit, "delta": delta}
        writes = {"y": y, "fault": Fault(message=_NO_PROGRESS)}
        yield launch("counted/range_length", 1, reads=reads, writes=writes, is_precise=self.is_precise)

    def fold(self, y: Value, start: Value, limit: Value, delta: Value) -> Array:
        if (count := _float_length(self.is_precise, start.data, limit.data, delta.data)) < 0:
            raise ShapeError(_NO_PROGRESS)
        return np.array(count, INT32)

    def size_rule(self, y: Value, start: Value, limit: Value, delta: Value) -> SizeRule:
        def rule(*bounds: Elements) -> Elements | None:
            dtypes = FLOAT32, FLOAT32, FLOAT32, INT32
            count = deferred(_float_length, self.is_precise, dtypes, *(bound[0] for bound in bounds))
            return [count] if count >= 0 else None

        return rule


@dataclass(frozen=True)
class Range(Operator):
    name = "range"

    count: Length

    def configure(self, start: TensorType, delta: TensorType) -> TensorType:
        check_bounds(start, delta)
        return TensorType((self.count,), start.dtype)

    def lower(self, y: Value, start: Value, delta: Value) -> Iterator[Work]:
        reads = {"start": start, "delta": delta}
        if y.dtype == FLOAT32:
            yield Serial("counted/range", self.count, reads, {"y": y}, {})
        else:
            yield launch("counted/range", self.count, reads=reads, writes={"y": y})

    def fold(self, y: Value, start: Value, delta: Value) -> Array | None:
        if not is_worth_folding(y, start):
            return None
        return np.cumsum(
            np.concatenate([start.data.ravel(), np.repeat(delta.data, self.count - 1)]), dtype=y.dtype
        )
