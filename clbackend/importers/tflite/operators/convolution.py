"""Readers of the operators that multiply by weights."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from clbackend.errors import ModelError
from clbackend.importers.tflite.node import Application, FileNode, Reader, named
from clbackend.ir.values import INT16, INT32, Value
from clbackend.ops.movement.reshape import Identity
from clbackend.ops.nn.batch_matmul import BatchMatMul
from clbackend.ops.nn.blockwise import BlockwiseFullyConnected
from clbackend.ops.nn.convolution import Conv2D, DepthwiseConv2D
from clbackend.ops.nn.fully_connected import FullyConnected
from clbackend.ops.nn.shuffled import ShuffledFullyConnected
from clbackend.ops.nn.transpose_conv import TransposeConv

_SCHEMA_INT32 = 2
_IS_SHUFFLED = {0: False, 1: True}
_CUSTOM_OPTIONS = struct.Struct("<3i")
_CUSTOM_PADDINGS = {1: "same", 2: "valid"}


def _operands(node: FileNode, x_at: int = 0, bias_at: int = 2) -> list[Value | None]:
    x, weights, bias = node.input(x_at), node.input(1), node.optional(bias_at)
    states_int32 = node.option("quantized_bias_type") == _SCHEMA_INT32
    if bias is None and states_int32 and x.dtype == INT16 and weights.size and weights.shape:
        # An int32 bias changes how int16 sums are rounded, and a file may state the type without having one.
        bias = Value.constant(np.zeros(weights.shape[0], INT32))
    return [x, weights, bias]


def _result(node: FileNode) -> dict[str, Any]:
    return {"out_quant": node.out_quant, "activation": node.activation}


def _flags(node: FileNode, *names: str) -> dict[str, Any]:
    return {name: bool(node.option(name)) for name in names}


def _stride(node: FileNode) -> tuple[int, int]:
    return node.option("stride_h"), node.option("stride_w")


def _convolution(kind: type[Conv2D | DepthwiseConv2D], node: FileNode) -> Application:
    dilation = node.option("dilation_h_factor", 1), node.option("dilation_w_factor", 1)
    return kind(_stride(node), node.padding, dilation, **_result(node)), _operands(node)


def _transpose_conv(node: FileNode) -> Application:
    if len(shape := node.sizes(0)) != 4:
        raise ModelError(f"the output shape {shape} must have 4 lengths")
    operator = TransposeConv(_stride(node), node.padding, shape, **_result(node))
    return operator, _operands(node, x_at=2, bias_at=3)


def _transpose_bias(node: FileNode) -> Application:
    """MediaPipe's operator, from before TRANSPOSE_CONV had a bias."""
    options = node.operator.custom_options
    if len(options) < _CUSTOM_OPTIONS.size:
        raise ModelError(f"its options have {len(options)} bytes, and need {_CUSTOM_OPTIONS.size}")
    padding, stride_w, stride_h = _CUSTOM_OPTIONS.unpack_from(options)
    operator = TransposeConv(
        (stride_h, stride_w), named("padding", padding, _CUSTOM_PADDINGS), out_quant=node.out_quant
    )
    return operator, _operands(node)


def _fully_connected(node: FileNode) -> Application:
    is_shuffled = named("format of weights", node.option("weights_format"), _IS_SHUFFLED)
    if (quant := node.input(1).quant) and quant.block_size and not is_shuffled:
        return BlockwiseFullyConnected(bool(node.option("keep_num_dims")), node.activation), _operands(node)
    flags = _flags(node, "keep_num_dims", "asymmetric_quantize_inputs")
    rounds_twice = is_shuffled or 1 in node.sparse_inputs
    product = FullyConnected(**flags, **_result(node), dtype=node.out_dtype, rounds_twice=rounds_twice)
    return ShuffledFullyConnected(product) if is_shuffled else product, _operands(node)


def _densify(node: FileNode) -> Application:
    if 0 not in node.sparse_inputs:
        raise ModelError("its input must be a sparse constant")
    return Identity(), [node.input(0)]  # It was made dense as the file was read.


def _batch_matmul(node: FileNode) -> Application:
    out_quant = None if node.out_dtype == INT32 else node.out_quant
    flags = _flags(node, "adj_x", "adj_y", "asymmetric_quantize_inputs")
    return BatchMatMul(**flags, dtype=node.out_dtype, out_quant=out_quant), node.operands(0, 1)


READERS: dict[str, Reader] = {
    "BATCH_MATMUL": _batch_matmul,
    "CONV_2D": lambda node: _convolution(Conv2D, node),
    "Convolution2DTransposeBias": _transpose_bias,
    "DENSIFY": _densify,
    "DEPTHWISE_CONV_2D": lambda node: _convolution(DepthwiseConv2D, node),
    "FULLY_CONNECTED": _fully_connected,
    "TRANSPOSE_CONV": _transpose_conv,
}
