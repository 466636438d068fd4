"""The matrix product of plain numbers, with NumPy's rules for vectors."""

from __future__ import annotations

from dataclasses import dataclass

from clbackend.errors import ShapeError
from clbackend.ir.dtypes import kind_of
from clbackend.ir.values import FLOAT32, INT32, INT64, UINT32, UINT64, DType, Shape, TensorType, Value
from clbackend.ops.builder import Builder, Composite
from clbackend.ops.nn.batch_matmul import BatchMatMul


@dataclass(frozen=True)
class ArrayProduct(Composite):
    """`a @ b`, with operands and a result of `dtype`. Integers wrap."""

    name = "matmul"
    takes_scores = True
    dtype: DType

    def configure(self, a: TensorType, b: TensorType) -> TensorType:
        if not (a.shape and b.shape):
            raise ShapeError(f"{self.name}: {a} and {b} must each have an axis")
        shapes = _as_matrices(a.shape, b.shape)
        y = BatchMatMul().configure(*(TensorType(shape, FLOAT32) for shape in shapes))
        return TensorType(_without_added_axes(y.shape, a.shape, b.shape), self.dtype)

    def expand(self, builder: Builder, a: Value, b: Value) -> Value:
        wide = FLOAT32 if kind_of(self.dtype) == "f" else INT32 if self.dtype.itemsize <= 4 else INT64
        return builder.cast(matmul(builder, builder.cast(a, wide), builder.cast(b, wide)), self.dtype)


def _wide_product(builder: Builder, rows: Value, columns: Value) -> Value:
    """The kernels' sums have 32 bits, so every term is stored. Both operands have their depth last."""
    if rows.shape[-1] != columns.shape[-1]:
        raise ShapeError(f"rows of {rows.shape[-1]} do not suit columns of {columns.shape[-1]}")
    left = builder.reshape(builder.cast(rows, INT64), (*rows.shape[:-1], 1, rows.shape[-1]))
    right = builder.reshape(builder.cast(columns, INT64), (*columns.shape[:-2], 1, *columns.shape[-2:]))
    sums = builder.reduce("sum", builder.compute("mul", left, right), [-1])
    return builder.cast(builder.reshape(sums, sums.shape[:-1]), rows.dtype)


def matmul(builder: Builder, a: Value, b: Value, *, adj_x: bool = False, adj_y: bool = False) -> Value:
    """As in NumPy. Narrow integers give an int32."""
    shapes = _as_matrices(a.shape, b.shape)
    left, right = (
        builder.reshape(x, shape) if len(x.shape) == 1 else x for x, shape in zip((a, b), shapes, strict=True)
    )
    if a.dtype in (UINT32, INT64, UINT64):
        y = _wide_product(
            builder,
            builder.moved(left, -2, -1) if adj_x else left,
            right if adj_y else builder.moved(right, -2, -1),
        )
    else:
        y = builder.apply(BatchMatMul(adj_x=adj_x, adj_y=adj_y, is_bare=True), left, right)
    if left is a and right is b:
        return y
    return builder.reshape(y, _without_added_axes(y.shape, a.shape, b.shape))


def _as_matrices(a: Shape, b: Shape) -> tuple[Shape, Shape]:
    return (1, *a) if len(a) == 1 else a, (*b, 1) if len(b) == 1 else b


def _without_added_axes(product: Shape, a: Shape, b: Shape) -> Shape:
    rows, columns = product[-2:-1] if len(a) > 1 else (), product[-1:] if len(b) > 1 else ()
    return *product[:-2], *rows, *columns
