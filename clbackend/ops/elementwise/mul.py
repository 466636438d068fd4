"""MUL, and the fixed-point multiply that quantized kernels are built on."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from clbackend.errors import QuantizationError, ShapeError, UnsupportedError
from clbackend.fixedpoint import INT32_MAX, INT32_MIN
from clbackend.ir.quant import Quant
from clbackend.ir.values import (
    COMPLEX64,
    FLOAT32,
    INT8,
    INT16,
    INT32,
    INT64,
    UINT8,
    UINT32,
    DType,
    TensorType,
    Value,
)
from clbackend.kernels.expression import Expression, per_channel, primitive
from clbackend.ops.elementwise.add import exact_log2
from clbackend.ops.elementwise.base import Arithmetic, Elementwise, check_quantized, scale_of
from clbackend.ops.elementwise.conversion import complex_parts
from clbackend.ops.elementwise.scaling import reach
from clbackend.ops.helpers.checks import output_quant, require_dtype, require_same_dtype
from clbackend.ops.helpers.requantize import centered, check_activation, requantize, saturate
from clbackend.ops.operator import Operator, Order


class Mul(Arithmetic):
    name = "mul"
    plain_types = (FLOAT32, INT16, INT32, UINT32, INT64, COMPLEX64)
    widens_halves = True
    stays_finite = True

    def element_type(self, *inputs: TensorType) -> tuple[DType, Quant | None]:
        if inputs[0].dtype == COMPLEX64 and self.activation is not None:
            raise UnsupportedError(f"{self.name}: complex64 has no order, so it takes no activation")
        return super().element_type(*inputs)

    def plain(self, *values: Expression) -> Expression:
        a, b = values
        if a.dtype == COMPLEX64:
            parts = *complex_parts(a), *complex_parts(b)
            real, imaginary = (
                primitive("complex.product", FLOAT32, *parts, part=it) for it in ("real", "imag")
            )
            return primitive("encoded.to_complex", COMPLEX64, real, imaginary)
        return super().plain(a, b)

    def quantized(self, y: TensorType, a: Value, b: Value) -> Expression:
        # 16-bit operands have no zero points.
        factors = (a, b) if y.dtype == INT16 else (centered(a, a.type), centered(b, b.type))
        product = primitive("basic.multiply", INT32, *factors)
        real = scale_of(a) * scale_of(b) / scale_of(y)
        return requantize(product, real, y, self.activation, bound=reach(a) * reach(b))


@dataclass(frozen=True)
class NarrowingMul(Elementwise):
    """MUL from int16 to 8 bits. The reference takes both for fractions of 1, and never reads their scales."""

    name = "mul"
    dtype: DType
    out_quant: Quant | None
    activation: str | None
    # A model gets the reference's result even where the scales say otherwise.
    ignores_quant: bool = False

    def element_type(self, a: TensorType, b: TensorType) -> tuple[DType, Quant | None]:
        check_activation(self.name, self.activation)
        require_same_dtype(self.name, a, b)
        if a.dtype != INT16 or self.dtype not in (INT8, UINT8):
            raise UnsupportedError(
                f"{self.name}: the type changes only from int16 to int8 or uint8, "
                f"not from {a.dtype} to {self.dtype}"
            )
        if self.ignores_quant and self.out_quant is None and self.activation is None:
            return self.dtype, None
        quant = output_quant(self.name, self.dtype, self.out_quant)
        if not self.ignores_quant:
            self._check_scales(a, b, replace(a, dtype=self.dtype, quant=quant))
        return self.dtype, quant

    def expression(self, y: TensorType, a: Value, b: Value) -> Expression:
        fraction = primitive("integer.linear", INT32, 2**14, 15, a, b)
        return saturate(primitive("integer.rounding_shift", INT32, fraction, 8), y, self.activation)

    def _check_scales(self, a: TensorType, b: TensorType, y: TensorType) -> None:
        check_quantized(self.name, "input 0", a)
        check_quantized(self.name, "input 1", b)
        wanted = scale_of(a) * scale_of(b) * 2**23
        if exact_log2(scale_of(y) / wanted) != 0:
            raise QuantizationError(
                f"{self.name}: from int16 to {y.dtype}, the result's scale must be 2^23 times the product of "
                f"the inputs', {wanted:g}, not {scale_of(y):g}"
            )


@dataclass(frozen=True)
class MultiplyByQuantizedMultiplier(Elementwise):
    name = "multiply_by_quantized_multiplier"
    multipliers: tuple[int, ...]
    shifts: tuple[int, ...]

    def element_type(self, x: TensorType) -> tuple[DType, None]:
        require_dtype(self.name, "the input", x, (INT32,))
        for role, numbers, least in (
            ("multiplier", self.multipliers, INT32_MIN),
            ("shift", self.shifts, -31),
        ):
            if len(numbers) != 1 and (len(numbers),) != x.shape[-1:]:
                raise ShapeError(
                    f"{self.name}: {role} has {len(numbers)} elements, and must have one, "
                    f"or one for each index of the last axis of shape {x.shape}"
                )
            for number in numbers:
                if not least <= number <= INT32_MAX:
                    raise QuantizationError(f"{self.name}: {role} {number} is outside [{least}, {INT32_MAX}]")
        return INT32, None

    def before_transpose(self, order: Order) -> Operator | None:
        return None  # Its last axis is special.

    def expression(self, y: TensorType, x: Value) -> Expression:
        operands = (per_channel(np.array(it, INT32)) for it in (self.multipliers, self.shifts))
        return primitive("fixedpoint.multiply", INT32, x, *operands)
