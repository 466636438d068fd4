"""Readers of matrix products."""

from __future__ import annotations

from clbackend.errors import ShapeError, UnsupportedError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.ir.values import FLOAT32, INT32, Value
from clbackend.ops.nn.batch_matmul import BatchMatMul


def matmul(node: OnnxNode, a: Value, b: Value, *, adj_x: bool = False, adj_y: bool = False) -> Value:
    """As in NumPy. Integers give an int32."""
    if a.dtype != FLOAT32 and a.dtype.itemsize > 2 and a.dtype != INT32:
        raise UnsupportedError(f"a product of {a.dtype} matrices is not supported")
    left = node.reshape(a, (1, *a.shape)) if len(a.shape) == 1 else a
    right = node.reshape(b, (*b.shape, 1)) if len(b.shape) == 1 else b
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
    alpha, beta = node.option("alpha"), node.option("beta")
    if product.dtype != FLOAT32 and (alpha % 1 or beta % 1):
        raise UnsupportedError("with integers, alpha and beta must be whole numbers")
    return node.scaled(product, alpha, node.scaled(addend, beta) if addend and beta else None)


READERS: dict[str, Reader] = {
    "Gemm": lambda node: gemm_sum(
        node, gemm_product(node, node.widened(0), node.widened(1)), node.optional(2)
    ),
    "MatMul": lambda node: matmul(node, node.widened(0), node.widened(1)),
}
