"""QUANTIZE and DEQUANTIZE."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from clbackend.errors import QuantizationError
from clbackend.fixedpoint import round_half_away
from clbackend.ir.dtypes import integer_range, widened
from clbackend.ir.quant import Quant, fitted, scales_of, zero_points_of
from clbackend.ir.values import FLOAT32, INT2, INT4, INT32, UINT4, Array, DType, TensorType, Value
from clbackend.kernels.expression import Expression, per_channel, primitive
from clbackend.ops.elementwise.base import HALVES, Elementwise, scale_of
from clbackend.ops.elementwise.conversion import as_type
from clbackend.ops.elementwise.functions import combined
from clbackend.ops.elementwise.rounded import quotient
from clbackend.ops.elementwise.scaling import converted
from clbackend.ops.elementwise.small_floats import SMALL_FLOATS
from clbackend.ops.helpers.checks import QUANTIZED, per_tensor, require_dtype
from clbackend.ops.helpers.requantize import requantize, rescale, zero_of

_FLOATS = (FLOAT32, *HALVES)
_SUB_BYTE = (INT4, UINT4, INT2)


@dataclass(frozen=True)
class Quantize(Elementwise):
    name = "quantize"
    out_quant: Quant | None
    dtype: DType

    def element_type(self, x: TensorType) -> tuple[DType, Quant]:
        require_dtype(self.name, "the input", x, (*_FLOATS, *QUANTIZED, INT32))
        further = _SUB_BYTE if x.dtype in _FLOATS else (INT32,) if x.dtype in QUANTIZED else ()
        require_dtype(self.name, "the result", replace(x, dtype=self.dtype), (*QUANTIZED, *further))
        if self.out_quant is None:
            raise QuantizationError(f"{self.name}: the result needs a scale and zero point")
        quant = fitted(self.out_quant, x.shape, self.dtype, f"{self.name}: out_quant")
        if x.dtype not in _FLOATS:
            for role, tensor in (("the input", x), ("the result", TensorType(x.shape, self.dtype, quant))):
                zero_point = per_tensor(self.name, role, tensor.quant).zero_point
                if tensor.dtype == INT32 and abs(zero_point) > 2**16:
                    raise QuantizationError(f"{self.name}: zero point {zero_point} of {role} is beyond 65536")
        return self.dtype, quant

    def expression(self, y: TensorType, x: Value) -> Expression:
        if x.dtype in _FLOATS:
            scales, zero_points = _parameters(y)
            low, high = (per_channel((it - zero_points).astype(FLOAT32)) for it in integer_range(y.dtype))
            steps = quotient(as_type(x, FLOAT32), per_channel(scales))
            rounded = primitive("floats.round_within", INT32, steps, low, high)
            return primitive("basic.add", y.dtype, rounded, per_channel(zero_points))
        if INT32 not in (x.dtype, y.dtype):
            return converted(x, y)
        # Either zero point could carry a 32-bit value out of range.
        real = scale_of(x) / scale_of(y)
        centered = primitive("integer.saturating_add", INT32, x, -zero_of(x))
        if y.dtype != INT32:
            return requantize(centered, real, y)
        return primitive("integer.saturating_add", INT32, rescale(centered, real), zero_of(y))

    def evaluate(self, y: TensorType, x: Value) -> Array | None:
        if x.dtype not in _FLOATS:
            return None
        scales, zero_points = _parameters(y)
        least, greatest = integer_range(y.dtype)
        steps = round_half_away(np.asarray(x.data, FLOAT32) / scales)
        return np.asarray(np.fmin(np.fmax(steps + zero_points, least), greatest))


class Dequantize(Elementwise):
    name = "dequantize"

    def element_type(self, x: TensorType) -> tuple[DType, None]:
        require_dtype(self.name, "the input", x, (*QUANTIZED, *_SUB_BYTE, *SMALL_FLOATS))
        if x.dtype not in SMALL_FLOATS and x.quant is None:
            raise QuantizationError(f"{self.name}: the {x.dtype} input has no scale and zero point")
        return FLOAT32, None

    def expression(self, y: TensorType, x: Value) -> Expression:
        if x.dtype in SMALL_FLOATS:
            return as_type(x, FLOAT32)
        return dequantized(x)

    def evaluate(self, y: TensorType, x: Value) -> Array | None:
        if x.dtype in SMALL_FLOATS:
            return x.data
        scales, zero_points = _parameters(x.type)
        return np.asarray((widened(x.data) - zero_points).astype(FLOAT32) * scales)


def dequantized(x: Value) -> Expression:
    scales, zero_points = _parameters(x.type)
    centered = primitive("basic.subtract", INT32, x, per_channel(zero_points))
    return combined(
        "multiply", primitive("basic.convert", FLOAT32, centered, to="float"), per_channel(scales)
    )


def _parameters(tensor: TensorType) -> tuple[Array, Array]:
    """Scales and zero points, shaped to broadcast against the tensor."""
    quant = tensor.quant
    assert quant is not None
    shape = () if quant.axis is None else (-1,) + (1,) * (len(tensor.shape) - quant.axis - 1)
    return scales_of(quant).astype(FLOAT32).reshape(shape), zero_points_of(quant).astype(INT32).reshape(shape)
