"""AVERAGE_POOL_2D, MAX_POOL_2D and L2_POOL_2D."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from clbackend.errors import ShapeError
from clbackend.ir.sizes import computed, is_free, known_equal
from clbackend.ir.values import FLOAT32, TensorType, Value
from clbackend.kernels.expression import Expression, Result, primitive
from clbackend.kernels.pool import Pool
from clbackend.kernels.reducer import Reducer
from clbackend.kernels.reduction import Reduce
from clbackend.kernels.window import Window
from clbackend.kernels.work import Work
from clbackend.ops.elementwise.rounded import quotient, square_root
from clbackend.ops.helpers.images import ImageOperator
from clbackend.ops.helpers.requantize import activate, activate_finitely, check_activation
from clbackend.ops.helpers.windows import Padding, Pair, Sides, slide


@dataclass(frozen=True)
class Pool2D(ImageOperator):
    """Padding takes no part in a result, and does not count toward an average."""

    operation: ClassVar[str]
    average: ClassVar[bool] = True
    window: Pair
    stride: Pair
    padding: Padding
    activation: str | None = None
    keeps_infinity: bool = False

    def finish(self, pooled: Expression) -> Expression:
        return pooled

    def out_size(self, x: TensorType) -> Sides:
        check_activation(self.name, self.activation)
        rows, columns = self._windows(x)
        if not isinstance(self.padding, str):
            for edges, window in zip(self.padding, (rows, columns), strict=True):
                if max(edges) >= window.taps or (window.outputs and not window.length):
                    raise ShapeError(
                        f"{self.name}: padding {self.padding} leaves a window of {self.window} with no input"
                    )
        return rows.outputs, columns.outputs

    def lower_nhwc(self, y: Value, x: Value) -> Iterator[Work]:
        batch, _, _, depth = x.shape
        rows, columns = self._windows(x.type)
        most = math.prod(it.taps if is_free(it.length) else min(it.taps, it.length) for it in (rows, columns))
        may_overflow = most * 256**x.dtype.itemsize >= 2**31
        reducer = Reducer.of(self.operation, x.dtype, most, wide=may_overflow)
        pooled: Expression = Result(x.dtype)
        clamped = activate if self.keeps_infinity else activate_finitely
        if not all(known_equal(it.outputs, 1) and it.taps - it.before >= it.length for it in (rows, columns)):
            epilogue = clamped(self.finish(pooled), y.type, self.activation)
            yield Pool(y, epilogue, x, batch, depth, rows, columns, reducer, self.average)
            return
        # One window over the whole image is a reduction, whose variants divide the work far better.
        count = rows.length * columns.length
        if self.average and x.dtype == FLOAT32:
            pooled = quotient(pooled, computed(float, count))
        elif self.average:
            total, share = Result(reducer.result), computed(operator.truediv, 1, count)
            pooled = primitive("reductions.rounded_mean", x.dtype, total, count, share, summed=total.dtype)
        epilogue = clamped(self.finish(pooled), y.type, self.activation)
        yield Reduce(y, epilogue, x, batch, count, depth, reducer)

    def _windows(self, x: TensorType) -> tuple[Window, Window]:
        return slide(self.name, (x.shape[1], x.shape[2]), self.window, self.stride, self.padding)


class AveragePool2D(Pool2D):
    name = "average_pool_2d"
    operation = "sum"


class MaxPool2D(Pool2D):
    name = "max_pool_2d"
    operation = "max"
    average = False


class L2Pool2D(Pool2D):
    name = "l2_pool_2d"
    operation = "squares"
    dtypes = (FLOAT32,)

    def finish(self, pooled: Expression) -> Expression:
        return square_root(pooled)
