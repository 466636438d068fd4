"""Readers of ONNX Runtime's own operators, which its quantizer writes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from clbackend.errors import ShapeError, UnsupportedError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.importers.onnx.operators.activations import ACTIVATIONS
from clbackend.importers.onnx.operators.norms import along_rows
from clbackend.importers.onnx.operators.pooling import average_pool
from clbackend.importers.onnx.operators.products import gemm_product, matmul
from clbackend.importers.onnx.operators.quantized import READERS as QUANTIZED
from clbackend.importers.onnx.operators.quantized import (
    integer_sums,
    linear_convolution,
    rounded,
    scales_of_product,
)
from clbackend.importers.onnx.operators.reductions import mean
from clbackend.importers.onnx.operators.slicing import padded
from clbackend.importers.onnx.operators.windows import with_channels_last
from clbackend.ir.quant import Quant
from clbackend.ir.values import FLOAT32, INT4, UINT8, Array, TensorType, Value, ceil_div
from clbackend.ops.nn.blockwise import BlockwiseFullyConnected

_ROWS_AT_ONCE = 1024  # That the host unpacks, which bounds its temporary arrays.


def _fields(stored: Array, bits: int) -> Array:
    """The numbers in each row's bytes, lowest bits first."""
    return np.asarray(stored[..., None] >> np.arange(0, 8, bits, dtype=UINT8) & 2**bits - 1).reshape(
        len(stored), -1
    )


def _zero_points(node: OnnxNode, bits: int, filters: int, blocks: int) -> Array:
    if (given := node.optional(3)) is None:
        return np.full((filters, blocks), 2 ** (bits - 1), FLOAT32)
    rows = given.data.reshape(filters, -1)
    return (_fields(rows, bits)[:, :blocks] if given.dtype == UINT8 else rows).astype(FLOAT32)


def _nibbles(filters: int, stored: Array) -> Iterator[Array]:
    """Each less 8, as an int4."""
    rows = stored.reshape(filters, -1)
    for start in range(0, filters, _ROWS_AT_ONCE):
        yield (_fields(rows[start : start + _ROWS_AT_ONCE], 4) ^ 8).view(INT4)


def _matmul_n_bits(node: OnnxNode) -> Value:
    x, stored, bits = node.widened(0), node.input(1), node.choice("bits", (2, 4, 8), 4)
    depth, filters, size = (node.option(it) for it in ("K", "N", "block_size"))
    if not all(it.is_constant for it in node.inputs[1:4] if it) or node.optional(4):
        raise UnsupportedError("its weights, scales and zero points must be constants, with no g_idx")
    blocks = ceil_div(depth, size)
    if x.shape[-1:] != (depth,) or stored.dtype != UINT8 or stored.size * 8 != filters * blocks * size * bits:
        raise ShapeError(
            f"{x.type} and {stored.type} do not suit K = {depth}, N = {filters} and blocks of {size}"
        )
    scales, zeros = node.input(2).data.reshape(filters, blocks), _zero_points(node, bits, filters, blocks)
    x, shape = (
        padded(node, x, [*[(0, 0)] * (len(x.shape) - 1), (0, blocks * size - depth)]),
        (filters, blocks * size),
    )
    if bits != 4:
        steps = (
            _fields(stored.data.reshape(filters, -1), bits).reshape(filters, blocks, size) - zeros[..., None]
        )
        weights = Value.constant((steps * scales[..., None].astype(FLOAT32)).reshape(shape))
        return node.scaled(matmul(node, x, weights, adj_y=True), None, node.optional(5))
    described = TensorType(shape, INT4, Quant(scales, block_size=size))
    weights = stored.derived(described, ("nibbles", filters), partial(_nibbles, filters))
    y = node.apply(BlockwiseFullyConnected(True, quantizes_input=False), x, weights, node.widened_optional(5))
    if (zeros == 8).all():
        return y
    sums = node.reshape(
        node.reduce("sum", node.reshape(x, (*x.shape[:-1], blocks, size)), [-1]), (*x.shape[:-1], blocks)
    )
    return node.compute(
        "add", y, matmul(node, sums, Value.constant((8 - zeros) * scales.astype(FLOAT32)), adj_y=True)
    )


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
        integer_sums(node, gemm_product, 0 if node.option("transB") else 1, (0, 2, 3, 5)),
        None,
        node.optional(6),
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
    "MatMulNBits": _matmul_n_bits,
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
TYPED_LIKE |= {"QEmbedLayerNormalization": 8, "QLinearConv": 7, "QLinearWhere": 1}
