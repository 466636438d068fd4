"""Readers of matrix products."""

from __future__ import annotations

from clbackend.errors import ShapeError, UnsupportedError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.ir.values import FLOAT32, Value
from clbackend.ops.nn.array_product import matmul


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
