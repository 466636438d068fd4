"""What all operators that multiply by weights share: their types, and the way from a sum to a result."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from clbackend.errors import QuantizationError, ShapeError
from clbackend.families.elementwise import Map
from clbackend.families.filtering import Filtering
from clbackend.kernels.expression import Expression, Result, Scalar, substitute
from clbackend.kernels.steps import Work
from clbackend.ops import accumulation, checks
from clbackend.ops.operator import Operator
from clbackend.ops.requantize import activate, check_activation, requantize, saturate
from clbackend.quant import Quant, scales_of
from clbackend.values import FLOAT32, INT8, INT16, INT32, INT64, UINT8, Array, DType, Shape, TensorType, Value

# A task's class with its geometry filled in. The operands and the arithmetic are still to come, by keyword.
Geometry = Callable[..., Filtering]

# By the type of the input.
_WEIGHT_TYPES = {FLOAT32: (FLOAT32,), UINT8: (UINT8,), INT8: (INT8,), INT16: (INT8,)}
_BIAS_TYPES = {FLOAT32: (FLOAT32,), UINT8: (INT32,), INT8: (INT32,), INT16: (INT32, INT64)}


@dataclass(frozen=True, kw_only=True)
class Weighted(Operator):
    """Computes `activation(sum(x * weights) + bias)` for each filter."""

    filter_axis: ClassVar[int] = 0
    weight_types: ClassVar[dict[DType, tuple[DType, ...]]] = _WEIGHT_TYPES
    # Whether signed weights with one scale may have a zero point.
    allows_weights_zero: ClassVar[bool] = False

    out_quant: Quant | None = None
    activation: str | None = None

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
            filters = weights.shape[self.filter_axis]
            if bias.size != filters or bias.shape[-1:] not in ((), (filters,)):
                raise ShapeError(f"{self.name}: the bias has shape {bias.shape}, for {filters} filters")
        if weights.dtype != FLOAT32:
            self._check_weights_quant(weights)
        y = TensorType(shape, x.dtype, checks.output_quant(self.name, x.dtype, self.out_quant))
        for role, tensor in (("the input", x), ("the output", y)) if x.dtype != FLOAT32 else ():
            quant = checks.per_tensor(self.name, role, tensor.quant)
            if tensor.dtype == INT16:
                checks.require_symmetric(self.name, f"{role}, which is int16,", quant)
        return y

    def _check_weights_quant(self, weights: TensorType) -> None:
        quant = weights.quant
        is_per_channel = quant is not None and scales_of(quant).size > 1
        if quant is None or (is_per_channel and weights.dtype == UINT8):
            quant = checks.per_tensor(self.name, f"the {weights.dtype} weights", quant)
        if is_per_channel and quant.axis != self.filter_axis:
            raise QuantizationError(
                f"{self.name}: the weights' scales run along axis {quant.axis}, "
                f"but the filters along axis {self.filter_axis}"
            )
        if weights.dtype != UINT8 and (is_per_channel or not self.allows_weights_zero):
            checks.require_symmetric(self.name, "the weights", quant)

    def multiply(
        self, geometry: Geometry, y: Value, x: Value, weights: Value, bias: Value | None
    ) -> Iterator[Work]:
        """The work that fills `y`, whose last axis runs over the filters."""
        if x.dtype == FLOAT32:
            result = Result(FLOAT32)
            epilogue = activate(accumulation.add_bias(result, bias), y.type, self.activation)
        else:
            bound = accumulation.products_bound(x.type, weights, self.filter_axis)
            is_wide = x.dtype == INT16 and self.is_wide(bias)
            result = Result(INT64 if is_wide and bound >= 2**31 else INT32)
            assert x.quant and weights.quant and y.quant
            reals = x.quant.scale * scales_of(weights.quant) / y.quant.scale
            total, bound = accumulation.add_bias(result, bias), bound + accumulation.bias_bound(bias)
            epilogue = self.requantized(total, reals, y.type, bound, is_wide)
        yield sum_products(geometry, y, x, weights, result, epilogue)

    def is_wide(self, bias: Value | None) -> bool:
        """Whether the reference sums int16 input in 64 bits, which also decides how it rounds."""
        return bias is None or bias.dtype == INT64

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
        return Map(y, substitute(epilogue, {result: Scalar(np.zeros((), result.dtype)[()])}))
    return geometry(
        y=y,
        epilogue=epilogue,
        x=x,
        weights=weights,
        accumulator=result.dtype,
        x_zero=accumulation.zero_point_of(x.type),
        weights_zero=accumulation.zero_point_of(weights.type),
    )
