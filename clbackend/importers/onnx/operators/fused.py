"""Readers of the operators into which ONNX Runtime's optimizer joins a few standard ones."""

from __future__ import annotations

from functools import partial

from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.importers.onnx.operators.activations import with_activation
from clbackend.importers.onnx.operators.convolution import convolution
from clbackend.importers.onnx.operators.norms import standardized, standardized_groups
from clbackend.importers.onnx.operators.pooling import max_pool
from clbackend.importers.onnx.operators.products import gemm
from clbackend.importers.onnx.operators.windows import with_channels_last
from clbackend.ir.values import Value
from clbackend.ops.nn.array_product import matmul


def _gelu(function: str, node: OnnxNode) -> Value:
    return node.compute(function, node.scaled(node.widened(0), None, node.optional(1)))


def _quick_gelu(node: OnnxNode) -> Value:
    x = node.widened(0)
    return node.compute("mul", x, node.compute("logistic", node.scaled(x, node.option("alpha", 1.702))))


def _fused_matmul(node: OnnxNode) -> Value:
    a, b = (
        node.moved(node.widened(at), 0, -2) if node.option(name) else node.widened(at)
        for at, name in enumerate(("transBatchA", "transBatchB"))
    )
    adj_x, adj_y = (
        bool(node.option(name)) and len(it.shape) > 1 for name, it in (("transA", a), ("transB", b))
    )
    return node.scaled(matmul(node, a, b, adj_x=adj_x, adj_y=adj_y), node.option("alpha"))


def _skip_layer_norm(node: OnnxNode) -> list[Value]:
    total = node.scaled(node.compute("add", node.input(0), node.input(1)), None, node.optional(4))
    unit, *statistics = standardized(node, total, [len(total.shape) - 1])
    return [node.scaled(unit, node.input(2), node.optional(3)), *statistics, total]


def _fused_convolution(node: OnnxNode) -> Value:
    total = node.scaled(convolution(node), None, node.optional(3))
    return with_activation(node, total, node.option("activation_params", ()))


def _fused_gemm(node: OnnxNode) -> Value:
    given = (node.option(f"activation_{it}") for it in ("alpha", "beta", "gamma"))
    return with_activation(node, gemm(node), [it for it in given if it is not None])


def _gemm_gelu(node: OnnxNode) -> Value:
    product = matmul(node, node.widened(0), node.widened(1))
    return node.compute("tanh_gelu", node.scaled(product, None, node.optional(2)))


def _split_gelu(node: OnnxNode) -> Value:
    total = node.compute("add", node.input(0), node.input(1))
    half = total.shape[-1] // 2
    return node.compute(
        "mul", node.part(total, -1, 0, half), node.compute("gelu", node.part(total, -1, half, half))
    )


def _group_norm(node: OnnxNode) -> list[Value]:
    is_last, total = node.option("channels_last", 1), node.widened(0)
    for addend in filter(None, node.inputs[3:]):
        if len(addend.shape) < 4:  # One for each channel, or for each image and channel.
            channels = (1, 1, addend.shape[-1]) if is_last else (addend.shape[-1], 1, 1)
            addend = node.reshape(addend, (*addend.shape[:-1], *channels))
        total = node.compute("add", total, addend)
    unit = standardized_groups(
        node, node.moved(total, -1, 1) if is_last else total, node.required_option("groups")
    )
    y = node.scaled(unit, node.along(node.input(1), 1, 4), node.along(node.input(2), 1, 4))
    if node.option("activation"):
        y = node.compute("mul", y, node.compute("logistic", y))
    return [node.moved(y, 1, -1) if is_last else y, total]


_READERS: dict[str, Reader] = {
    "BiasAdd": lambda node: node.compute(
        "add", node.compute("add", node.input(0), node.input(1)), node.input(2)
    ),
    "BiasSplitGelu": _split_gelu,
    "FusedConv": _fused_convolution,
    "FusedGemm": _fused_gemm,
    "GemmFastGelu": _gemm_gelu,
    "GroupNorm": _group_norm,
    "NhwcConv": partial(with_channels_last, convolution, positions=(0, 1)),
    "NhwcFusedConv": partial(with_channels_last, _fused_convolution, positions=(0, 3)),
    "NhwcMaxPool": partial(with_channels_last, max_pool),
    "SkipGroupNorm": _group_norm,
    "TransposeMatMul": _fused_matmul,
    "BiasGelu": partial(_gelu, "gelu"),
    "FastGelu": partial(_gelu, "tanh_gelu"),
    "FusedMatMul": _fused_matmul,
    "Gelu": partial(_gelu, "gelu"),
    "QuickGelu": _quick_gelu,
    "SkipLayerNormalization": _skip_layer_norm,
}
READERS = {f"com.microsoft.{name}": it for name, it in _READERS.items()}
