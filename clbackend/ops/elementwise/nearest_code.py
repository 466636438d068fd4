"""The rounding of ONNX's quantized operators."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from clbackend.errors import UnsupportedError
from clbackend.ir.dtypes import bits_of, integer_range
from clbackend.ir.values import Array, DType, TensorType, Value
from clbackend.kernels.expression import Expression, primitive
from clbackend.ops.elementwise.base import Elementwise


@dataclass(frozen=True)
class NearestCode(Elementwise):
    """Rounds floats with ties to even, adds a whole zero point, and saturates. NaN gives the lowest code."""

    name = "nearest_code"
    dtype: DType

    def element_type(self, steps: TensorType, zero: TensorType) -> tuple[DType, None]:
        if bits_of(self.dtype) > 16:
            raise UnsupportedError(f"quantizing to {self.dtype} is not supported")
        return self.dtype, None

    def expression(self, y: TensorType, steps: Value, zero: Value) -> Expression:
        return primitive("floats.nearest_code", self.dtype, steps, zero, bounds=integer_range(self.dtype))

    def evaluate(self, y: TensorType, steps: Value, zero: Value) -> Array:
        low, high = integer_range(self.dtype)
        return np.asarray(np.minimum(np.fmax(np.rint(steps.data) + zero.data, low), high), np.int32)
