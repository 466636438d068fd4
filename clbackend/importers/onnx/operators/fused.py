"""Readers of the operators into which ONNX Runtime's optimizer joins a few standard ones."""

from __future__ import annotations

from functools import partial

from clbackend.errors import UnsupportedError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.importers.onnx.operators.norms import standardized
from clbackend.importers.onnx.operators.products import matmul
from clbackend.ir.values import Value


def _gelu(function: str, node: OnnxNode) -> Value:
    return node.compute(function, node.scaled(node.widened(0), None, node.optional(1)))


def _quick_gelu(node: OnnxNode) -> Value:
    x = node.widened(0)
    return node.compute("mul", x, node.compute("logistic", node.scaled(x, node.option("alpha", 1.702))))


def _fused_matmul(node: OnnxNode) -> Value:
    if node.option("transBatchA") or node.option("transBatchB"):
        raise UnsupportedError("transBatchA and transBatchB are not supported")
    a, b = node.widened(0), node.widened(1)
    adj_x, adj_y = (
        bool(node.option(name)) and len(it.shape) > 1 for name, it in (("transA", a), ("transB", b))
    )
    return node.scaled(matmul(node, a, b, adj_x=adj_x, adj_y=adj_y), node.option("alpha"))


def _skip_layer_norm(node: OnnxNode) -> list[Value]:
    total = node.scaled(node.compute("add", node.input(0), node.input(1)), None, node.optional(4))
    unit, *statistics = standardized(node, total, [len(total.shape) - 1])
    return [node.scaled(unit, node.input(2), node.optional(3)), *statistics, total]


_READERS: dict[str, Reader] = {
    "BiasGelu": partial(_gelu, "gelu"),
    "FastGelu": partial(_gelu, "tanh_gelu"),
    "FusedMatMul": _fused_matmul,
    "Gelu": partial(_gelu, "gelu"),
    "QuickGelu": _quick_gelu,
    "SkipLayerNormalization": _skip_layer_norm,
}
READERS = {f"com.microsoft.{name}": it for name, it in _READERS.items()}
