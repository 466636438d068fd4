"""SVDF: a low-rank filter, first across an input's features and then along time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clbackend.errors import ShapeError
from clbackend.ir.quant import Quant
from clbackend.ir.values import FLOAT32, INT8, INT16, INT32, INT64, UINT8, TensorType, Value
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import Expression, Result, primitive
from clbackend.kernels.reducer import Reducer
from clbackend.kernels.reduction import Reduce
from clbackend.kernels.work import Work
from clbackend.limits import check_indexable
from clbackend.ops.elementwise.conversion import as_type
from clbackend.ops.helpers import checks
from clbackend.ops.helpers.accumulation import add_bias
from clbackend.ops.helpers.operands import as_int8
from clbackend.ops.helpers.requantize import FLOAT_ACTIVATIONS, activate, check_activation, requantize
from clbackend.ops.helpers.weighted import sum_products
from clbackend.ops.nn.fully_connected import FullyConnected, matrix_product
from clbackend.ops.recurrent.base import REAL_WEIGHT_TYPES, Recurrent, scale_of


@dataclass(frozen=True, kw_only=True)
class SVDF(Recurrent):
    """The state holds each filter's latest products with the input, the oldest first.

    A unit is the sum of `rank` adjacent filters, each weighted along that memory.
    """

    name = "svdf"
    rank: int = 1
    out_quant: Quant | None = None

    def configure(
        self,
        x: TensorType,
        feature_weights: TensorType,
        time_weights: TensorType,
        bias: TensorType | None,
        state: TensorType,
    ) -> tuple[TensorType, ...]:
        checks.require_dtype(self.name, "the input", x, [FLOAT32, INT8])
        is_integer = x.dtype == INT8
        check_activation(self.name, self.activation, () if is_integer else FLOAT_ACTIVATIONS)
        checks.require_dtype(
            self.name, "the feature weights", feature_weights, [INT8] if is_integer else REAL_WEIGHT_TYPES
        )
        checks.require_rank(self.name, "the input", x, 2)
        checks.require_rank(self.name, "the time weights", time_weights, 2)
        filters, memory = time_weights.shape
        if self.rank < 1 or filters % self.rank:
            raise ShapeError(f"{self.name}: rank {self.rank} must be a positive divisor of {filters} filters")
        time_type = INT16 if is_integer else feature_weights.dtype
        self.check_weights("the time weights", time_weights, (filters, memory), time_type)
        self.check_weights(
            "the feature weights", feature_weights, (filters, x.shape[1]), feature_weights.dtype
        )
        if bias is not None:
            self.check_weights("the bias", bias, (filters // self.rank,), INT32 if is_integer else FLOAT32)
        self.check_state("the state", state, x, filters * memory, INT16 if is_integer else FLOAT32)
        check_indexable(self.name, TensorType(state.shape, FLOAT32))
        if is_integer:
            checks.per_tensor(self.name, "the input", x.quant)
            checks.per_tensor(self.name, "the state", state.quant)
        quant = checks.output_quant(self.name, x.dtype, self.out_quant)
        y = TensorType((x.shape[0], filters // self.rank), x.dtype, quant)
        return (y, state) if self.returns_state else (y,)

    def lower(
        self,
        results: tuple[Value, ...],
        x: Value,
        feature_weights: Value,
        time_weights: Value,
        bias: Value | None,
        state: Value,
    ) -> Iterator[Work]:
        y, new_state = results if self.returns_state else (*results, state)
        shape = x.shape[0], *time_weights.shape
        latest, memories = (Value(TensorType(it, state.dtype)) for it in (shape[:2], shape))
        yield from self._filter_features(latest, x, feature_weights, scale_of(state))
        yield Copy(View.of(state).reshape(shape).slice(2, 1, None), View.of(memories).slice(2, 0, -1))
        yield Copy(View.of(latest).reshape((*shape[:2], 1)), View.of(memories).slice(2, -1, None))
        yield Copy(View.of(memories), View.of(new_state).reshape(shape))

        if time_weights.dtype == UINT8:
            time_weights = yield from as_int8(time_weights)
        weights: Expression = time_weights
        if time_weights.dtype == INT8:
            weights = primitive("basic.multiply", FLOAT32, as_type(weights, FLOAT32), scale_of(time_weights))
        products = Value(TensorType(shape, INT32 if x.dtype == INT8 else FLOAT32))
        yield Map(products, primitive("basic.multiply", products.dtype, memories, weights))

        length = self.rank * shape[2]
        reducer = Reducer.of("sum", products.dtype, length, wide=True)
        sums, result = Value(TensorType(y.shape, reducer.result)), Result(reducer.result)
        yield Reduce(sums, result, products, y.size, length, 1, reducer)
        yield Map(y, self._finished(add_bias(sums, bias), y, scale_of(state) * scale_of(time_weights)))

    def _filter_features(self, latest: Value, x: Value, weights: Value, scale: float) -> Iterator[Work]:
        if x.dtype == FLOAT32:
            product = FullyConnected(asymmetric_quantize_inputs=self.asymmetric_quantize_inputs)
            yield from product.lower(latest, x, weights)
            return
        result = Result(INT32)
        epilogue = requantize(result, scale_of(x) * scale_of(weights) / scale, latest.type)
        yield sum_products(matrix_product(x.shape[0], *weights.shape), latest, x, weights, result, epilogue)

    def _finished(self, total: Expression, y: Value, scale: float) -> Expression:
        if y.dtype == FLOAT32:
            return activate(total, y.type, self.activation)
        bounded = primitive("basic.clamp", INT64, total, np.int64(-(2**31)), np.int64(2**31 - 1))
        return requantize(as_type(bounded, INT32), scale / scale_of(y), y.type, self.activation)
