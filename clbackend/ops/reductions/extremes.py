"""REDUCE_MAX, REDUCE_MIN, REDUCE_ANY, REDUCE_ALL, ARG_MAX and ARG_MIN."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clbackend import arguments
from clbackend.errors import QuantizationError, ShapeError
from clbackend.ir.quant import Quant
from clbackend.ir.values import BOOL, FLOAT32, INT32, INT64, DType, TensorType, Value
from clbackend.kernels.expression import Expression, Result, primitive
from clbackend.kernels.work import Number, Work
from clbackend.ops.helpers.checks import QUANTIZED, per_tensor, require_dtype
from clbackend.ops.operator import Operator
from clbackend.ops.reductions.base import Folded, Reduction


class Extreme(Reduction):
    def result_quant(self, x: TensorType) -> Quant | None:
        if x.dtype in QUANTIZED and self.out_quant not in (None, x.quant):
            raise QuantizationError(
                f"{self.name}: the result must keep the input's {x.quant}, not have {self.out_quant}"
            )
        return x.quant

    def of_nothing(self, y: TensorType) -> Number:
        if y.dtype == BOOL:
            return self.operation == "min"
        limits = np.finfo(y.dtype) if y.dtype == FLOAT32 else np.iinfo(y.dtype)
        return limits.min if self.operation == "max" else limits.max

    def reduce(self, y: Value, source: Folded) -> Work:
        return source.reduce(y, self.operation, Result(y.dtype))


class ReduceMax(Extreme):
    name = "reduce_max"
    operation = "max"


class ReduceMin(Extreme):
    name = "reduce_min"
    operation = "min"


class ReduceAny(ReduceMax):
    name = "reduce_any"
    dtypes = (BOOL,)


class ReduceAll(ReduceMin):
    name = "reduce_all"
    dtypes = (BOOL,)


@dataclass(frozen=True)
class ArgExtreme(Operator):
    """The index of the first best element along an axis. A NaN is chosen only if there is nothing else."""

    axis: int
    dtype: DType = INT64

    def configure(self, x: TensorType) -> TensorType:
        require_dtype(self.name, "the input", x, (FLOAT32, *QUANTIZED, INT32, BOOL))
        if x.quant is not None:
            per_tensor(self.name, "the input", x.quant)
        axis = arguments.axis_index(self.name, self.axis, len(x.shape))
        y = TensorType(x.shape[:axis] + x.shape[axis + 1 :], self.dtype)
        require_dtype(self.name, "the result", y, (INT32, INT64))
        if y.size and not x.size:
            raise ShapeError(f"{self.name}: axis {self.axis} of shape {x.shape} has no element to choose")
        return y

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        axis = self.axis % len(x.shape)
        index: Expression = Result(INT32)
        if y.dtype == INT64:
            index = primitive("basic.convert", INT64, index, to="long")
        yield Folded.of(x, axis, axis + 1).reduce(y, self.name, index)


class ArgMax(ArgExtreme):
    name = "arg_max"


class ArgMin(ArgExtreme):
    name = "arg_min"
