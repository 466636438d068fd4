"""QUANTIZE and DEQUANTIZE."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from clbackend.errors import QuantizationError
from clbackend.fixedpoint import round_half_away
from clbackend.kernels.expression import Expression, per_channel, step
from clbackend.ops.checks import QUANTIZED, per_tensor, require_dtype
from clbackend.ops.elementwise.base import Elementwise, combined, scale_of
from clbackend.ops.elementwise.conversion import as_type
from clbackend.ops.elementwise.rounded import quotient
from clbackend.ops.elementwise.scaling import converted
from clbackend.ops.requantize import requantize, rescale, zero_of
from clbackend.quant import Quant, fitted, scales_of, zero_points_of
from clbackend.values import FLOAT16, FLOAT32, INT32, Array, DType, TensorType, Value


@dataclass(frozen=True)
class Quantize(Elementwise):
    name = "quantize"
    out_quant: Quant | None
    dtype: DType

    def element_type(self, x: TensorType) -> tuple[DType, Quant]:
        require_dtype(self.name, "the input", x, (FLOAT32, *QUANTIZED, INT32))
        targets = (*QUANTIZED, INT32) if x.dtype in QUANTIZED else QUANTIZED
        require_dtype(self.name, "the result", replace(x, dtype=self.dtype), targets)
        if self.out_quant is None:
            raise QuantizationError(f"{self.name}: the result needs a scale and zero point")
        quant = fitted(self.out_quant, x.shape, self.dtype, f"{self.name}: out_quant")
        if x.dtype != FLOAT32:
            for role, tensor in (("the input", x), ("the result", TensorType(x.shape, self.dtype, quant))):
                zero_point = per_tensor(self.name, role, tensor.quant).zero_point
                if tensor.dtype == INT32 and abs(zero_point) > 2**16:
                    raise QuantizationError(f"{self.name}: zero point {zero_point} of {role} is beyond 65536")
        return self.dtype, quant

    def expression(self, y: TensorType, x: Value) -> Expression:
        if x.dtype == FLOAT32:
            scales, zero_points = _parameters(y)
            limits = np.iinfo(y.dtype)
            low, high = (per_channel((it - zero_points).astype(FLOAT32)) for it in (limits.min, limits.max))
            rounded = step("floats.round_within", INT32, quotient(x, per_channel(scales)), low, high)
            return step("basic.add", y.dtype, rounded, per_channel(zero_points))
        if INT32 not in (x.dtype, y.dtype):
            return converted(x, y)
        # Either zero point could carry a 32-bit value out of range.
        real = scale_of(x) / scale_of(y)
        centered = step("integer.saturating_add", INT32, x, -zero_of(x))
        if y.dtype != INT32:
            return requantize(centered, real, y)
        return step("integer.saturating_add", INT32, rescale(centered, real), zero_of(y))

    def evaluate(self, y: TensorType, x: Value) -> Array | None:
        if x.dtype != FLOAT32:
            return None
        scales, zero_points = _parameters(y)
        limits = np.iinfo(y.dtype)
        return np.asarray(
            np.fmin(np.fmax(round_half_away(x.data / scales) + zero_points, limits.min), limits.max)
        )


@dataclass(frozen=True)
class Dequantize(Elementwise):
    name = "dequantize"

    def element_type(self, x: TensorType) -> tuple[DType, None]:
        require_dtype(self.name, "the input", x, (*QUANTIZED, FLOAT16))
        if x.dtype != FLOAT16 and x.quant is None:
            raise QuantizationError(f"{self.name}: the {x.dtype} input has no scale and zero point")
        return FLOAT32, None

    def expression(self, y: TensorType, x: Value) -> Expression:
        if x.dtype == FLOAT16:
            return as_type(x, FLOAT32)
        return dequantized(x)

    def evaluate(self, y: TensorType, x: Value) -> Array | None:
        if x.dtype == FLOAT16:
            return x.data
        scales, zero_points = _parameters(x.type)
        return np.asarray((x.data - zero_points).astype(FLOAT32) * scales)


def dequantized(x: Value) -> Expression:
    scales, zero_points = _parameters(x.type)
    centered = step("basic.subtract", INT32, x, per_channel(zero_points))
    return combined("multiply", step("basic.convert", FLOAT32, centered, to="float"), per_channel(scales))


def _parameters(tensor: TensorType) -> tuple[Array, Array]:
    """Scales and zero points, shaped to broadcast against the tensor."""
    quant = tensor.quant
    assert quant is not None
    shape = () if quant.axis is None else (-1,) + (1,) * (len(tensor.shape) - quant.axis - 1)
    return scales_of(quant).astype(FLOAT32).reshape(shape), zero_points_of(quant).astype(INT32).reshape(shape)
