"""What all operators that multiply by weights share: their types, and the way from a sum to a result."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from clbackend.errors import QuantizationError, ShapeError
from clbackend.families.copy import Copy, View
from clbackend.families.elementwise import Map
from clbackend.families.filtering import Filtering
from clbackend.kernels.expression import Expression, Result, Scalar, per_channel, step, substitute
from clbackend.kernels.steps import Work
from clbackend.ops import accumulation, checks
from clbackend.ops.hybrid import quantize_rows
from clbackend.ops.operator import Operator
from clbackend.ops.requantize import activate, check_activation, requantize, saturate
from clbackend.quant import Quant, scales_of
from clbackend.values import FLOAT32, INT8, INT16, INT32, INT64, UINT8, Array, DType, Shape, TensorType, Value

# A task's class with its geometry filled in. The operands and the arithmetic are still to come, by keyword.
Geometry = Callable[..., Filtering]

# By the type of the input.
_WEIGHT_TYPES = {FLOAT32: (FLOAT32, INT8), UINT8: (UINT8,), INT8: (INT8,), INT16: (INT8,)}
_BIAS_TYPES = {FLOAT32: (FLOAT32,), UINT8: (INT32,), INT8: (INT32,), INT16: (INT32, INT64)}


@dataclass(frozen=True, kw_only=True)
class Weighted(Operator):
    """Computes `activation(sum(x * weights) + bias)` for each filter.

    Float input with int8 weights is *hybrid*: the input is quantized on the fly, and the result is float.
    """

    summed_axes: ClassVar[tuple[int, ...]]  # Of the weights.
    weight_types: ClassVar[dict[DType, tuple[DType, ...]]] = _WEIGHT_TYPES
    # Whether, for int8 input, weights with one scale may have a zero point.
    allows_weights_zero: ClassVar[bool] = False

    out_quant: Quant | None = None
    activation: str | None = None

    def filter_axis(self, weights: TensorType) -> int:
        return 0

    def result_type(
        self, shape: Shape, x: TensorType, weights: TensorType, bias: TensorType | None
    ) -> TensorType:
        """Check the types and the quantization of the operands, whose ranks are known to be right."""
        check_activation(self.name, self.activation)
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
            self._check_weights_quant(weights, self.allows_weights_zero and x.dtype == INT8)
        y = TensorType(shape, x.dtype, checks.output_quant(self.name, x.dtype, self.out_quant))
        for role, tensor in (("the input", x), ("the output", y)) if x.dtype != FLOAT32 else ():
            quant = checks.per_tensor(self.name, role, tensor.quant)
            if tensor.dtype == INT16:
                checks.require_symmetric(self.name, f"{role}, which is int16,", quant)
        return y

    def _check_weights_quant(self, weights: TensorType, allows_zero: bool) -> None:
        quant = weights.quant
        is_per_channel = quant is not None and scales_of(quant).size > 1
        if quant is None or (is_per_channel and weights.dtype == UINT8):
            quant = checks.per_tensor(self.name, f"the {weights.dtype} weights", quant)
        if is_per_channel and quant.axis != self.filter_axis(weights):
            raise QuantizationError(
                f"{self.name}: the weights' scales run along axis {quant.axis}, "
                f"but the filters along axis {self.filter_axis(weights)}"
            )
        if weights.dtype != UINT8 and (is_per_channel or not allows_zero):
            checks.require_symmetric(self.name, "the weights", quant)

    def multiply(
        self, geometry: Geometry, y: Value, x: Value, weights: Value, bias: Value | None
    ) -> Iterator[Work]:
        """The work that fills `y`, whose last axis runs over the filters."""
        if x.dtype == FLOAT32 and weights.dtype == INT8 and x.size:
            yield from self._multiply_hybrid(geometry, y, x, weights, bias)
        elif x.dtype == FLOAT32:
            result = Result(FLOAT32)
            yield sum_products(geometry, y, x, weights, result, self._finished(result, y, bias))
        else:
            assert x.quant and weights.quant and y.quant
            reals = x.quant.scale * scales_of(weights.quant) / y.quant.scale
            # The reference sums in 64 bits here, and rounds accordingly. Most weights prove that 32 suffice.
            is_wide = x.dtype == INT16 and (bias is None or bias.dtype == INT64)
            bound = accumulation.products_bound(x.type, weights, self.summed_axes)
            result = Result(INT64 if is_wide and bound >= 2**31 else INT32)
            total, bound = accumulation.add_bias(result, bias), bound + accumulation.bias_bound(bias)
            epilogue = self.requantized(total, reals, y.type, bound, is_wide)
            yield sum_products(geometry, y, x, weights, result, epilogue)

    def _multiply_hybrid(
        self, geometry: Geometry, y: Value, x: Value, weights: Value, bias: Value | None
    ) -> Iterator[Work]:
        assert weights.quant
        codes, row_scales = yield from quantize_rows(x, *self.hybrid_rows(y, x, weights))
        sums, result = Value(TensorType(y.shape, INT32)), Result(INT32)
        yield sum_products(geometry, sums, codes, weights, result, result)
        scales = step(
            "basic.multiply", FLOAT32, row_scales, per_channel(scales_of(weights.quant).astype(FLOAT32))
        )
        total = step("basic.multiply", FLOAT32, step("basic.convert", FLOAT32, sums, to="float"), scales)
        yield Map(y, self._finished(total, y, bias))

    def _finished(self, total: Expression, y: Value, bias: Value | None) -> Expression:
        return activate(accumulation.add_bias(total, bias), y.type, self.activation)

    @abstractmethod
    def hybrid_rows(self, y: Value, x: Value, weights: Value) -> tuple[Shape, bool]:
        """The shape in which the input's scales broadcast to `y`, and whether there are zero points."""

    def requantized(
        self, total: Expression, reals: Array, y: TensorType, bound: int, is_wide: bool
    ) -> Expression:
        """The stored value for an integer sum, whose magnitude is at most `bound`."""
        if is_wide:
            return saturate(accumulation.rescale_wide(total, reals), y, self.activation)
        return requantize(total, reals, y, self.activation, bound=bound)


def sum_products(
    geometry: Geometry, y: Value, x: Value, weights: Value, result: Result, epilogue: Expression
) -> Work:
    """Complete a task. `result` is the leaf through which `epilogue` reads the sum."""
    if not x.size:
        return Map(y, substitute(epilogue, {result: Scalar(result.dtype.type(0))}))
    return geometry(
        y=y,
        epilogue=epilogue,
        x=x,
        weights=weights,
        accumulator=result.dtype,
        x_zero=accumulation.zero_point_of(x.type),
        weights_zero=accumulation.zero_point_of(weights.type),
    )


def made_dense(view: View) -> Generator[Work, None, Value]:
    """The view's elements in order, as a tensor. A constant that does not grow stays one, to be packed.

    The quantization is carried over as it is, even where its axis has moved.
    """
    source = view.value
    described = replace(source.type, shape=view.shape)
    if source.data is not None and view.size <= source.size:
        return Value(described, np.ascontiguousarray(view.within(np.require(source.data, None, "C"))))
    if view.is_dense and view.size == source.size and view.shape[-1:] == source.shape[-1:]:
        return source
    dense = Value(described)
    yield Copy(view, View.of(dense))
    return dense
