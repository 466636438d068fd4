"""FULLY_CONNECTED, and what other matrix products share with it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from clbackend.errors import ShapeError
from clbackend.ir.sizes import Length
from clbackend.ir.values import INT8, INT16, UINT8, Array, DType, Shape, TensorType, Value
from clbackend.kernels.expression import Expression
from clbackend.kernels.matmul import MatMul
from clbackend.kernels.work import Work
from clbackend.ops.helpers.accumulation import rescale_as_double
from clbackend.ops.helpers.checks import require_dtype, require_rank
from clbackend.ops.helpers.requantize import FLOAT_ACTIVATIONS, saturate
from clbackend.ops.helpers.weighted import SIGNED, WITH_LEGACY_HYBRID, Geometry, Weighted


def matrix_product(rows: Length, filters: Length, depth: Length) -> Geometry:
    """[rows, depth] times the transpose of [filters, depth]."""
    return partial(
        MatMul, rows=rows, filters=filters, depth=depth, x_strides=(depth, 1), weight_strides=(depth, 1)
    )


@dataclass(frozen=True, kw_only=True)
class MatrixProduct(Weighted):
    widening: ClassVar[tuple[DType, DType]]  # The one type of input that may give another, and that other.
    asymmetric_quantize_inputs: bool = False
    dtype: DType | None = None  # Of the result; by default the input's.

    def summed_axes(self) -> tuple[int, ...]:
        return (-1,)

    def result_dtype(self, x: TensorType) -> DType:
        y = TensorType((), x.dtype if self.dtype is None else self.dtype)
        allowed = self.widening if x.dtype == self.widening[0] else (x.dtype,)
        require_dtype(self.name, f"with {x.dtype} input, the result", y, allowed)
        return y.dtype

    def hybrid_rows(self, y: Value, x: Value, weights: Value) -> tuple[Shape, bool]:
        return (*y.shape[:-1], 1), self.asymmetric_quantize_inputs


@dataclass(frozen=True)
class FullyConnected(MatrixProduct):
    """Weights are [filters, depth], and the input is read as rows of `depth` elements.

    With `rounds_twice` it rounds as a convolution does, like the reference for sparse and shuffled weights.
    """

    name = "fully_connected"
    weight_types = WITH_LEGACY_HYBRID | {INT16: (*SIGNED, INT16)}
    allows_weights_zero = (INT8, INT16)
    widening = UINT8, INT16
    hybrid_activations = FLOAT_ACTIVATIONS
    keep_num_dims: bool = False
    rounds_twice: bool = False

    def configure(self, x: TensorType, weights: TensorType, bias: TensorType | None = None) -> TensorType:
        require_rank(self.name, "the weights", weights, 2)
        filters, depth = weights.shape
        if not depth or x.size % depth:
            raise ShapeError(f"{self.name}: the input, {x}, does not divide into rows of {depth}")
        if self.keep_num_dims and x.shape[-1:] != (depth,):
            raise ShapeError(f"{self.name}: with keep_dims the input, {x}, must end in an axis of {depth}")
        rows = x.shape[:-1] if self.keep_num_dims else (x.size // depth,)
        return self.result_type((*rows, filters), x, weights, bias)

    def lower(self, y: Value, x: Value, weights: Value, bias: Value | None = None) -> Iterator[Work]:
        filters, depth = weights.shape
        return self.multiply(matrix_product(x.size // depth, filters, depth), y, x, weights, bias)

    def clamps_infinity(self, hybrid: bool) -> bool:
        return not hybrid

    def requantized(
        self, total: Expression, reals: Array, y: TensorType, weights: DType, bound: int, is_wide: bool
    ) -> Expression:
        if self.rounds_twice or weights == INT16:
            return super().requantized(total, reals, y, weights, bound, is_wide)
        return saturate(rescale_as_double(total, reals), y, self.activation)
