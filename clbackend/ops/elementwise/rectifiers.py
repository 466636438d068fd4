"""The piecewise linear activations: ABS, and RELU with its clamped, leaky and parametric kin."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from clbackend.errors import ShapeError
from clbackend.ir.quant import Quant
from clbackend.ir.values import FLOAT32, INT8, INT16, INT32, DType, TensorType, Value
from clbackend.kernels.expression import Expression, Scalar, primitive
from clbackend.ops.elementwise.base import Arithmetic, scale_of
from clbackend.ops.elementwise.scaling import converted, reach, rescaled, scaled
from clbackend.ops.helpers.checks import broadcast_shape, per_tensor, require_dtype
from clbackend.ops.helpers.requantize import centered, centered_bounds, saturate, zero_of


class _Rectifier(Arithmetic):
    def default_quant(self, x: TensorType) -> Quant | None:
        return x.quant


class Abs(_Rectifier):
    name = "abs"
    function = "magnitude"
    plain_types = (FLOAT32, INT16, INT32)
    quantized_types = (INT8, INT16)

    def quantized(self, y: TensorType, x: Value) -> Expression:
        magnitude = self.plain(centered(x, x.type))
        return saturate(scaled(magnitude, scale_of(x) / scale_of(y), reach(x), clamps_negatives=True), y)


@dataclass(frozen=True)
class Relu(_Rectifier):
    """A fused activation on its own."""

    function = "identity"
    activation: str | None = "relu"

    @property
    def name(self) -> str:
        return str(self.activation)

    def quantized(self, y: TensorType, x: Value) -> Expression:
        return converted(x, y, self.activation)


@dataclass(frozen=True)
class LeakyRelu(_Rectifier):
    name = "leaky_relu"
    function = "leaky"
    alpha: float = 0.2

    def element_type(self, *inputs: Any) -> tuple[DType, Quant | None]:
        if not abs(self.alpha) <= float(np.finfo(FLOAT32).max):
            raise ShapeError(f"{self.name}: alpha {self.alpha} must be finite in float32")
        return super().element_type(*inputs)

    def plain(self, *values: Expression) -> Expression:
        return super().plain(*values, Scalar(np.float32(self.alpha)))

    def quantized(self, y: TensorType, x: Value) -> Expression:
        alpha = float(np.float32(self.alpha))
        # The reference scales by the magnitude, and negates after rounding.
        leak = scaled(centered(x, x.type), scale_of(x) * abs(alpha) / scale_of(y), reach(x))
        if alpha < 0:
            leak = primitive("integer.saturating_negate", INT32, leak)
        return _quantized_rectifier(y, x, leak)


class Prelu(_Rectifier):
    name = "prelu"
    function = "leaky"
    symmetric_inputs = symmetric_result = False

    def element_type(self, *inputs: Any) -> tuple[DType, Quant | None]:
        x, alpha = inputs
        result = super().element_type(x)
        require_dtype(self.name, "alpha", alpha, (INT8 if x.dtype == INT16 else x.dtype,))
        if x.dtype != FLOAT32:
            per_tensor(self.name, "alpha", alpha.quant)
        if broadcast_shape(self.name, x, alpha) != x.shape:
            raise ShapeError(f"{self.name}: alpha of shape {alpha.shape} must broadcast to {x.shape}")
        return result

    def quantized(self, y: TensorType, x: Value, alpha: Value) -> Expression:
        product = primitive("basic.multiply", INT32, centered(x, x.type), centered(alpha, alpha.type))
        real = scale_of(x) * scale_of(alpha) / scale_of(y)
        return _quantized_rectifier(y, x, scaled(product, real, reach(x) * reach(alpha)))


def _quantized_rectifier(y: TensorType, x: Value, negative: Expression) -> Expression:
    positive = rescaled(x, y, *centered_bounds(y), positive_only=True)
    return saturate(primitive("logic.if_less", INT32, x, zero_of(x), negative, positive), y)
