"""BATCH_MATMUL."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from clbackend.errors import ShapeError
from clbackend.ir.values import FLOAT32, INT8, INT16, INT32, Shape, TensorType, Value
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.expression import Result
from clbackend.kernels.work import Work
from clbackend.ops.helpers import checks
from clbackend.ops.helpers.operands import made_dense
from clbackend.ops.helpers.weighted import sum_products
from clbackend.ops.nn.fully_connected import MatrixProduct, matrix_product
from clbackend.ops.operator import check_indexable


@dataclass(frozen=True)
class BatchMatMul(MatrixProduct):
    """The batch axes along which `b` varies become the groups of one product, and the others more rows.

    An int32 result is the sum of the products of the stored values: it knows of no zero points.
    """

    name = "batch_matmul"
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
        check_indexable(self.name, TensorType((*batch, rows, depth), a.dtype))
        y = TensorType((*batch, rows, columns), self.result_dtype(a))
        if (a.dtype, y.dtype) == self.widening:
            checks.require_same_dtype(self.name, a, b)
            return replace(y, quant=checks.output_quant(self.name, INT32, self.out_quant))
        if a.dtype != FLOAT32 and b.dtype != FLOAT32:
            checks.per_tensor(self.name, "the right operand", b.quant)
        return self.result_type(y.shape, a, b, None)

    def filter_axis(self, weights: TensorType) -> int:
        return len(weights.shape) - (2 if self.adj_y else 1)

    def lower(self, y: Value, a: Value, b: Value) -> Iterator[Work]:
        *batch, _, columns = y.shape
        b_batch = (1,) * (len(y.shape) - len(b.shape)) + b.shape[:-2]
        grouped = [axis for axis, length in enumerate(b_batch) if length != 1]
        shared = [axis for axis, length in enumerate(b_batch) if length == 1]
        order = (*shared, len(batch), *grouped, len(batch) + 1)
        x = yield from made_dense(_matrices(a, tuple(batch), self.adj_x).transpose(order))
        weights = yield from made_dense(_matrices(b, b_batch, not self.adj_y))
        target = View.of(y).transpose(order)
        product = y if target.is_dense else Value(replace(y.type, shape=target.shape))
        groups = math.prod(b_batch)
        geometry = matrix_product(y.size // (groups * columns), groups * columns, weights.shape[-1], groups)
        if y.dtype == INT32:
            total = Result(INT32)
            yield sum_products(geometry, product, x, weights, total, total, centered=False)
        else:
            yield from self.multiply(geometry, product, x, weights, None)
        if product is not y:
            yield Copy(View.of(product), target)


def _matrices(value: Value, batch: Shape, transposed: bool) -> View:
    view, rank = View.of(value).broadcast_to((*batch, *value.shape[-2:])), len(batch)
    return view.transpose((*range(rank), rank + 1, rank)) if transposed else view
