"""LOG_SOFTMAX."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from clbackend.errors import QuantizationError
from clbackend.ir.quant import Quant
from clbackend.ir.values import FLOAT32, INT8, INT32, UINT8, TensorType, Value
from clbackend.kernels.expression import Result
from clbackend.kernels.reduction import SoftmaxRows
from clbackend.kernels.work import Work
from clbackend.ops.elementwise.base import scale_of
from clbackend.ops.helpers.checks import per_tensor, require_axis, require_dtype
from clbackend.ops.operator import Operator
from clbackend.ops.reductions.softmax import byte_exponentials, byte_exponents

# -16 with 26 fractional bits. From there down, every result saturates.
_LEAST_EXPONENT = -(2**30)


@dataclass(frozen=True)
class LogSoftmax(Operator):
    """Along the last axis. Quantized results have a fixed scale; `declared` is the one in a model file."""

    name = "log_softmax"
    declared: Quant | None = None

    def configure(self, x: TensorType) -> TensorType:
        require_dtype(self.name, "the input", x, (FLOAT32, INT8, UINT8))
        require_axis(self.name, x)
        if x.dtype == FLOAT32:
            return x
        per_tensor(self.name, "the input", x.quant)
        quant = Quant(1 / 16, np.iinfo(x.dtype).max)
        if self.declared not in (None, quant):
            raise QuantizationError(f"{self.name}: the result must have {quant}, not {self.declared}")
        return replace(x, quant=quant)

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        tables, scalars, length = {}, {"beta": 1.0} if x.dtype == FLOAT32 else {}, x.shape[-1]
        if x.dtype != FLOAT32:
            exponents, in_range = byte_exponents(scale_of(x))
            exponents = np.where(in_range, np.maximum(exponents, _LEAST_EXPONENT), _LEAST_EXPONENT)
            tables["exponents"] = Value.constant(exponents.astype(INT32))
            tables["exponentials"] = Value.constant(byte_exponentials(scale_of(x)))
        rows = x.size // length
        yield SoftmaxRows(y, Result(y.dtype), x, rows, length, 1, y.dtype, tables, scalars, logarithmic=True)
