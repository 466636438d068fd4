"""What all operators that multiply by weights share: their types, and the way from a sum to a result."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from clbackend.errors import QuantizationError, ShapeError
from clbackend.ir.dtypes import bits_of
from clbackend.ir.quant import Quant, scales_of
from clbackend.ir.values import (
    FLOAT32,
    INT2,
    INT4,
    INT8,
    INT16,
    INT32,
    INT64,
    UINT8,
    Array,
    DType,
    Shape,
    TensorType,
    Value,
)
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import Expression, Result, Scalar, per_channel, primitive, substitute
from clbackend.kernels.hybrid import QuantizeRows
from clbackend.kernels.products import Products
from clbackend.kernels.work import Work
from clbackend.ops.helpers import accumulation, checks
from clbackend.ops.helpers.hybrid import less_zero_points
from clbackend.ops.helpers.operands import as_int8
from clbackend.ops.helpers.requantize import (
    activate,
    activate_finitely,
    check_activation,
    requantize,
    saturate,
    zero_of,
)
from clbackend.ops.operator import Operator

# A task's class with its geometry filled in. The operands and the arithmetic are still to come, by keyword.
Geometry = Callable[..., Products]

# By the type of the input.
WeightTypes = dict[DType, tuple[DType, ...]]
SIGNED = (INT8, INT4, INT2)
WEIGHT_TYPES: WeightTypes = {FLOAT32: (FLOAT32, *SIGNED), UINT8: (UINT8,), INT8: SIGNED, INT16: SIGNED}
# Early converters stored the signed bytes of hybrid weights in a tensor of type uint8.
WITH_LEGACY_HYBRID: WeightTypes = WEIGHT_TYPES | {FLOAT32: (FLOAT32, *SIGNED, UINT8)}
_BIAS_TYPES = {FLOAT32: (FLOAT32,), UINT8: (INT32,), INT8: (INT32,), INT16: (INT32, INT64)}


@dataclass(frozen=True, kw_only=True)
class Weighted(Operator):
    """Computes `activation(sum(x * weights) + bias)` for each filter.

    Float input with integer weights is *hybrid*: the input is quantized on the fly, and the result is float.
    """

    first_parameter: ClassVar[int | None] = 1
    weight_types: ClassVar[WeightTypes] = WEIGHT_TYPES
    # The types of input for which int8 and int16 weights with one scale may have a zero point.
    allows_weights_zero: ClassVar[tuple[DType, ...]] = ()
    hybrid_activations: ClassVar[tuple[str, ...]] = ()  # Beyond the clamps.

    out_quant: Quant | None = None
    activation: str | None = None
    # The result is just the sum and the bias: a float keeps its infinity, and integers give an int32.
    is_bare: bool = False

    @abstractmethod
    def summed_axes(self) -> tuple[int, ...]:
        """Of the weights."""

    def filter_axis(self, weights: TensorType) -> int:
        return 0

    def result_dtype(self, x: TensorType) -> DType:
        return x.dtype

    def result_type(
        self, shape: Shape, x: TensorType, weights: TensorType, bias: TensorType | None
    ) -> TensorType:
        """Check the types and the quantization of the operands, whose ranks are known to be right."""
        if self.is_bare and x.dtype != FLOAT32:
            for role, tensor in (("the input", x), ("the weights' type", weights)):
                checks.require_dtype(self.name, role, tensor, (*checks.QUANTIZED, INT32))
            return TensorType(shape, INT32)
        check_activation(self.name, self.activation, self.hybrid_activations if is_hybrid(x, weights) else ())
        checks.require_dtype(self.name, "the input", x, self.weight_types)
        checks.require_dtype(
            self.name, f"with {x.dtype} input, the weights' type", weights, self.weight_types[x.dtype]
        )
        if bias is not None:
            checks.require_dtype(self.name, f"with {x.dtype} input, the bias", bias, _BIAS_TYPES[x.dtype])
            filters = weights.shape[self.filter_axis(weights)]
            is_row = bias.shape[-1:] in ((), (filters,)) and len(bias.shape) <= len(shape)
            if bias.size != filters or not is_row:
                raise ShapeError(f"{self.name}: the bias has shape {bias.shape}, for {filters} filters")
        if weights.dtype != FLOAT32:
            self._check_weights_quant(x, weights)
        dtype = self.result_dtype(x)
        y = TensorType(shape, dtype, checks.output_quant(self.name, dtype, self.out_quant))
        for role, tensor in (("the input", x), ("the output", y)) if x.dtype != FLOAT32 else ():
            quant = checks.per_tensor(self.name, role, tensor.quant)
            if x.dtype == INT16:
                checks.require_symmetric(self.name, f"{role}, which is int16,", quant)
        return y

    def _check_weights_quant(self, x: TensorType, weights: TensorType) -> None:
        quant = weights.quant
        is_per_channel = quant is not None and scales_of(quant).size > 1
        if quant is None or (is_per_channel and x.dtype == UINT8):
            quant = checks.per_tensor(self.name, f"the {weights.dtype} weights", quant)
        if is_per_channel and quant.axis != self.filter_axis(weights):
            raise QuantizationError(
                f"{self.name}: the weights' scales run along axis {quant.axis}, "
                f"but the filters along axis {self.filter_axis(weights)}"
            )
        allows_zero = x.dtype in self.allows_weights_zero and weights.dtype in (INT8, INT16)
        if x.dtype != UINT8 and (is_per_channel or not allows_zero):
            checks.require_symmetric(self.name, "the weights", quant)

    def multiply(
        self, geometry: Geometry, y: Value, x: Value, weights: Value, bias: Value | None
    ) -> Iterator[Work]:
        """The work that fills `y`, whose last axis runs over the filters."""
        if self.is_bare:
            result = Result(FLOAT32 if x.dtype == FLOAT32 else INT32)
            yield sum_products(geometry, y, x, weights, result, accumulation.add_bias(result, bias))
            return
        if weights.dtype.itemsize == 1 and x.dtype != UINT8:
            geometry = partial(geometry, has_nibbles=bits_of(weights.dtype) <= 4)
            weights = yield from as_int8(weights)
        if is_hybrid(x, weights) and x.size:
            yield from self._multiply_hybrid(geometry, y, x, weights, bias)
        elif x.dtype == FLOAT32:
            result = Result(FLOAT32)
            yield sum_products(geometry, y, x, weights, result, self._finished(result, y, bias, hybrid=False))
        else:
            assert x.quant and weights.quant and y.quant
            reals = x.quant.scale * scales_of(weights.quant) / y.quant.scale
            # The reference sums in 64 bits here, and rounds accordingly. Most weights prove that 32 suffice.
            is_wide = x.dtype == INT16 and (weights.dtype == INT16 or bias is None or bias.dtype == INT64)
            bound = accumulation.products_bound(x, weights, self.summed_axes())
            result = Result(INT64 if is_wide and bound >= 2**31 else INT32)
            total, bound = accumulation.add_bias(result, bias), bound + accumulation.bias_bound(bias)
            epilogue = self.requantized(total, reals, y.type, weights.dtype, bound, is_wide)
            yield sum_products(geometry, y, x, weights, result, epilogue)

    def _multiply_hybrid(
        self, geometry: Geometry, y: Value, x: Value, weights: Value, bias: Value | None
    ) -> Iterator[Work]:
        assert weights.quant
        rows, asymmetric = self.hybrid_rows(y, x, weights)
        # Bytes reach the dot products. Their zero point comes out afterwards, which padding would prevent.
        is_matrix = weights.is_constant and len(weights.shape) == 2
        quantizing = QuantizeRows.of(x, rows, INT8 if is_matrix else INT16, asymmetric=asymmetric)
        yield quantizing
        codes, row_scales, zeros = quantizing.writes
        result, filter_scales = Result(INT32), per_channel(scales_of(weights.quant).astype(FLOAT32))
        centered: Expression = result
        if is_matrix and asymmetric:
            centered = less_zero_points(result, zeros, weights, self.summed_axes())
        scales = primitive("basic.multiply", FLOAT32, row_scales, filter_scales)
        sums = primitive("basic.convert", FLOAT32, centered, to="float")
        total = primitive("basic.multiply", FLOAT32, sums, scales)
        yield sum_products(geometry, y, codes, weights, result, self._finished(total, y, bias, hybrid=True))

    def _finished(self, total: Expression, y: Value, bias: Value | None, *, hybrid: bool) -> Expression:
        finish = activate_finitely if self.clamps_infinity(hybrid) else activate
        return finish(accumulation.add_bias(total, bias), y.type, self.activation)

    def clamps_infinity(self, hybrid: bool) -> bool:
        """Whether the reference turns a sum that overflows into the largest float."""
        return True

    @abstractmethod
    def hybrid_rows(self, y: Value, x: Value, weights: Value) -> tuple[Shape, bool]:
        """The shape in which the input's scales broadcast to `y`, and whether there are zero points."""

    def requantized(
        self, total: Expression, reals: Array, y: TensorType, weights: DType, bound: int, is_wide: bool
    ) -> Expression:
        """The stored value for an integer sum, whose magnitude is at most `bound`."""
        if is_wide:
            return saturate(accumulation.rescale_wide(total, reals), y, self.activation)
        return requantize(total, reals, y, self.activation, bound=bound)


def is_hybrid(x: TensorType | Value, weights: TensorType | Value) -> bool:
    return x.dtype == FLOAT32 and weights.dtype != FLOAT32


def sum_products(
    geometry: Geometry,
    y: Value,
    x: Value,
    weights: Value,
    result: Result,
    epilogue: Expression,
    *,
    centered: bool = True,
) -> Work:
    """Complete a task. `result` is the leaf through which `epilogue` reads the sum.

    Unless `centered`, the stored values are multiplied, whatever their zero points.
    """
    if not x.size:
        return Map(y, substitute(epilogue, {result: Scalar(result.dtype.type(0))}))
    return geometry(
        y=y,
        epilogue=epilogue,
        x=x,
        weights=weights,
        accumulator=result.dtype,
        x_zero=zero_of(x) if centered else 0,
        weights_zero=accumulation.weights_zero(weights) if centered else 0,
    )
