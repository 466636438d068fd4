"""BATCH_MATMUL."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from clbackend.errors import ShapeError
from clbackend.ir.sizes import is_free, known_equal
from clbackend.ir.values import FLOAT32, INT8, INT16, INT32, Shape, TensorType, Value
from clbackend.kernels.copy import View
from clbackend.kernels.expression import Result
from clbackend.kernels.matmul import MatMul
from clbackend.kernels.work import Work
from clbackend.limits import check_indexable
from clbackend.ops.helpers import checks
from clbackend.ops.helpers.operands import made_dense
from clbackend.ops.helpers.weighted import is_hybrid, sum_products
from clbackend.ops.nn.fully_connected import MatrixProduct
from clbackend.ops.operator import is_oversized


@dataclass(frozen=True)
class BatchMatMul(MatrixProduct):
    """An int32 result is the sum of the products of the stored values: it knows of no zero points."""

    name = "batch_matmul"
    first_parameter = None
    takes_scores = True
    weight_types = {FLOAT32: (FLOAT32, INT8), INT8: (INT8,), INT16: (INT8, INT16)}  # noqa: RUF012
    allows_weights_zero = (INT8,)
    widening = INT8, INT32
    adj_x: bool = False
    adj_y: bool = False

    def clamps_infinity(self, hybrid: bool) -> bool:
        return False

    def configure(self, a: TensorType, b: TensorType) -> TensorType:
        if min(len(a.shape), len(b.shape)) < 2:
            raise ShapeError(f"{self.name}: shapes {a.shape} and {b.shape} must have a rank of at least 2")
        rows, depth = a.shape[:-3:-1] if self.adj_x else a.shape[-2:]
        b_depth, columns = b.shape[:-3:-1] if self.adj_y else b.shape[-2:]
        if depth != b_depth:
            raise ShapeError(f"{self.name}: {a} gives rows of {depth}, but {b} columns of {b_depth}")
        batch = checks.broadcast_shape(self.name, *(replace(it, shape=it.shape[:-2]) for it in (a, b)))
        if not is_oversized(a):  # Scores are checked where they are stored, if they are.
            check_indexable(self.name, TensorType((*batch, rows, depth), a.dtype))
        if self.is_bare:
            return self.result_type((*batch, rows, columns), a, b, None)
        y = TensorType((*batch, rows, columns), self.result_dtype(a))
        if (a.dtype, y.dtype) == self.widening:
            checks.require_same_dtype(self.name, a, b)
            return replace(y, quant=checks.output_quant(self.name, INT32, self.out_quant))
        if a.dtype != FLOAT32 and b.dtype != FLOAT32:
            checks.per_tensor(self.name, "the right operand", b.quant)
        return self.result_type(y.shape, a, b, None)

    def filter_axis(self, weights: TensorType) -> int:
        return len(weights.shape) - (2 if self.adj_y else 1)

    def summed_axes(self) -> tuple[int, ...]:
        return (-1 if self.adj_y else -2,)

    def lower(self, y: Value, a: Value, b: Value) -> Iterator[Work]:
        batch, (rows, columns) = y.shape[:-2], y.shape[-2:]
        x, weights = _matrices(a, batch, self.adj_x), _matrices(b, batch, not self.adj_y)
        is_shared = known_equal(math.prod(b.shape[:-2]), 1)
        if is_hybrid(a, b) or (is_shared and b.is_constant):  # Both of those read whole rows.
            a = yield from made_dense(x)
            x = View.of(a).reshape(x.shape)
        strides = x.strides, weights.strides
        if is_shared and x.is_dense:  # Then it is one product with more rows.
            batch, rows, strides = (), rows * math.prod(batch), ((x.shape[-1], 1), weights.strides[-2:])
        depth = min(
            x.shape[-1], weights.shape[-1], key=is_free
        )  # Kernels for constant weights need it static.
        geometry = partial(
            MatMul,
            batch=batch,
            rows=rows,
            filters=columns,
            depth=depth,
            x_strides=strides[0],
            weight_strides=strides[1],
        )
        if y.dtype == INT32 and not self.is_bare:
            total = Result(INT32)
            yield sum_products(geometry, y, a, b, total, total, centered=False)
        else:
            yield from self.multiply(geometry, y, a, b, None)


def _matrices(value: Value, batch: Shape, transposed: bool) -> View:
    view, rank = View.of(value).broadcast_to((*batch, *value.shape[-2:])), len(batch)
    return view.transpose((*range(rank), rank + 1, rank)) if transposed else view
