"""Readers of ONNX Runtime's own operators, which its quantizer writes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.importers.onnx.operators.activations import ACTIVATIONS
from clbackend.importers.onnx.operators.norms import along_rows
from clbackend.importers.onnx.operators.pooling import average_pool
from clbackend.importers.onnx.operators.products import gemm_product
from clbackend.importers.onnx.operators.quantized import READERS as QUANTIZED
from clbackend.importers.onnx.operators.quantized import (
    integer_sums,
    linear_convolution,
    rounded,
    scales_of_product,
)
from clbackend.importers.onnx.operators.reductions import mean
from clbackend.importers.onnx.operators.windows import with_channels_last
from clbackend.ir.values import FLOAT32, Value


def _real(node: OnnxNode, position: int) -> Value:
    """Of the integers at `position`, which their scale and zero point follow."""
    return real(node, node.input(position), node.input(position + 1), node.optional(position + 2))


def real(node: OnnxNode, integers: Value, scale: Value, zero: Value | None) -> Value:
    x = node.cast(integers, FLOAT32)
    steps = node.compute("sub", x, node.cast(node.reshape(zero, ()), FLOAT32)) if zero else x
    return node.compute("mul", steps, node.reshape(scale, ()))


def _stored(node: OnnxNode, x: Value, position: int) -> Value:
    """By the scale at `position`, and the zero point after it."""
    zero = node.optional(position + 1)
    steps = node.compute("div", x, node.reshape(node.input(position), ()))
    return rounded(node, steps, zero and node.reshape(zero, ()), node.out_dtype)


def _of_one(function: Callable[[OnnxNode, Value], Value], node: OnnxNode) -> Value:
    return _in_either_layout(lambda node: _stored(node, function(node, _real(node, 0)), 3), node)


def _in_either_layout(read: Callable[[OnnxNode], Value], node: OnnxNode) -> Value:
    return with_channels_last(read, node) if node.option("channels_last") else read(node)


def _where(node: OnnxNode) -> Value:
    return _stored(node, node.choose(node.input(0), _real(node, 1), _real(node, 4)), 7)


def _of_two(function: str, node: OnnxNode) -> Value:
    return _stored(node, node.compute(function, _real(node, 0), _real(node, 3)), 6)


def _concat(node: OnnxNode) -> Value:
    parts = [_stored(node, _real(node, it), 0) for it in range(2, len(node.inputs), 3)]
    return node.join(parts, node.axis(parts[0]))


def _gemm(node: OnnxNode) -> Value:
    sums = node.scaled(
        integer_sums(node, gemm_product, 0 if node.option("transB") else 1), None, node.optional(6)
    )
    factors = node.scaled(scales_of_product(node, sums, 1), node.option("alpha", 1))
    if not node.optional(7):
        return node.compute("mul", node.cast(sums, FLOAT32), factors)
    steps = node.compute(
        "mul", node.cast(sums, FLOAT32), node.compute("div", factors, node.reshape(node.input(7), ()))
    )
    return rounded(node, steps, node.reshape(node.input(8), ()), node.out_dtype)


_READERS: dict[str, Reader] = {
    "DequantizeLinear": QUANTIZED["DequantizeLinear"],
    "QGemm": _gemm,
    "QLinearAdd": partial(_of_two, "add"),
    "QLinearAveragePool": partial(_of_one, average_pool),
    "QLinearConcat": _concat,
    "QLinearConv": partial(_in_either_layout, linear_convolution),
    "QLinearGlobalAveragePool": partial(_of_one, lambda node, x: mean(node, x, range(2, len(x.shape)))),
    "QLinearLeakyRelu": partial(
        _of_one, lambda node, x: ACTIVATIONS["LeakyRelu"].build(node, x, node.option("alpha", 0.01))
    ),
    "QLinearMul": partial(_of_two, "mul"),
    "QLinearSigmoid": partial(_of_one, ACTIVATIONS["Sigmoid"].build),
    "QLinearSoftmax": partial(_of_one, lambda node, x: along_rows("Softmax", node, x)),
    "QLinearWhere": _where,
    "QuantizeLinear": QUANTIZED["QuantizeLinear"],
}
READERS = {f"com.microsoft.{name}": it for name, it in _READERS.items()}
# No schema types their results. Each is like its first input, or like the one at this position.
TYPED_LIKE = {"DequantizeLinear": 1, "QGemm": 8, "QLinearConcat": 1, "QuantizeLinear": 2}
TYPED_LIKE |= {"EmbedLayerNormalization": 2, "MatMulIntegerToFloat": 2, "QAttention": 2}
TYPED_LIKE |= {"QEmbedLayerNormalization": 8, "QLinearConv": 7, "QLinearWhere": 1, "GatherBlockQuantized": 2}
