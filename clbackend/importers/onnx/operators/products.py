"""Readers of matrix products."""

from __future__ import annotations

from clbackend.errors import ShapeError, UnsupportedError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.ir.values import FLOAT32, INT64, UINT32, UINT64, Value
from clbackend.ops.nn.batch_matmul import BatchMatMul


def _wide_product(node: OnnxNode, rows: Value, columns: Value) -> Value:
    """The kernels' sums have 32 bits, so every term is stored. Both operands have their depth last."""
    if rows.shape[-1] != columns.shape[-1]:
        raise ShapeError(f"rows of {rows.shape[-1]} do not suit columns of {columns.shape[-1]}")
    left = node.reshape(node.cast(rows, INT64), (*rows.shape[:-1], 1, rows.shape[-1]))
    right = node.reshape(node.cast(columns, INT64), (*columns.shape[:-2], 1, *columns.shape[-2:]))
    sums = node.reduce("sum", node.compute("mul", left, right), [-1])
    return node.cast(node.reshape(sums, sums.shape[:-1]), rows.dtype)


def matmul(node: OnnxNode, a: Value, b: Value, *, adj_x: bool = False, adj_y: bool = False) -> Value:
    """As in NumPy. Narrow integers give an int32."""
    left = node.reshape(a, (1, *a.shape)) if len(a.shape) == 1 else a
    right = node.reshape(b, (*b.shape, 1)) if len(b.shape) == 1 else b
    if a.dtype in (UINT32, INT64, UINT64):
        y = _wide_product(
            node, node.moved(left, -2, -1) if adj_x else left, right if adj_y else node.moved(right, -2, -1)
        )
    else:
        y = node.apply(BatchMatMul(adj_x=adj_x, adj_y=adj_y, is_bare=True), left, right)
    if left is a and right is b:
        return y
    return node.reshape(y, y.shape[:-2] + y.shape[-2:-1] * (left is a) + y.shape[-1:] * (right is b))


def gemm_product(node: OnnxNode, a: Value, b: Value) -> Value:
    if not a.shape or len(b.shape) != 2:
        raise ShapeError(f"{a.type} must have an axis, and {b.type} must be a matrix")
    swaps_a = bool(node.option("transA")) and len(a.shape) > 1
    return matmul(node, a, b, adj_x=swaps_a, adj_y=bool(node.option("transB")))


def gemm_sum(node: OnnxNode, product: Value, addend: Value | None) -> Value:
    alpha, beta = node.option("alpha", 1), node.option("beta", 1)
    if product.dtype != FLOAT32 and (alpha % 1 or beta % 1):
        raise UnsupportedError("with integers, alpha and beta must be whole numbers")
    return node.scaled(product, alpha, node.scaled(addend, beta) if addend and beta else None)


def gemm(node: OnnxNode) -> Value:
    return gemm_sum(node, gemm_product(node, node.widened(0), node.widened(1)), node.optional(2))


READERS: dict[str, Reader] = {
    "Gemm": gemm,
    "MatMul": lambda node: matmul(node, node.widened(0), node.widened(1)),
}
