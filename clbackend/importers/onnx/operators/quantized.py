"""Readers of quantized operators. Their floats are rounded in the order that ONNX Runtime's are."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from clbackend.errors import ShapeError, UnsupportedError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.importers.onnx.operators.convolution import convolve, convolve_transposed, with_bias
from clbackend.importers.onnx.operators.products import gemm_product, gemm_sum
from clbackend.importers.onnx.tensors import DTYPES
from clbackend.ir.dtypes import kind_of
from clbackend.ir.quant import Quant
from clbackend.ir.values import FLOAT32, INT8, INT16, INT32, UINT8, DType, TensorType, Value
from clbackend.ops.builder import as_value
from clbackend.ops.elementwise.base import HALVES
from clbackend.ops.elementwise.dynamic_quantize import DynamicQuantize
from clbackend.ops.elementwise.nearest_code import NearestCode
from clbackend.ops.elementwise.small_floats import SMALL_FLOATS
from clbackend.ops.helpers.requantize import zero_of
from clbackend.ops.helpers.size_tables import block_numbers
from clbackend.ops.movement.gather import Gather
from clbackend.ops.movement.table import WithZeroPoint
from clbackend.ops.nn.array_product import matmul

_Product = Callable[[OnnxNode, Value, Value], Value]


def _spread(node: OnnxNode, parameter: Value, x: Value) -> Value:
    """A scale or a zero point, so that it broadcasts against `x`."""
    if parameter.size == 1 and len(parameter.shape) < 2:
        return node.reshape(parameter, ())
    axis = node.axis(x, 1)
    if not (block := node.option("block_size")):
        return node.along(parameter, axis, len(x.shape))
    blocks = node.table((x.shape[axis],), INT32, block_numbers, block, x.shape[axis])
    return node.apply(Gather(axis), parameter, blocks)


def rounded(node: OnnxNode, steps: Value, zero: Value | None, dtype: DType) -> Value:
    if kind_of(dtype) == "f":
        greatest = SMALL_FLOATS[dtype].greatest
        return node.clip(steps, -greatest, greatest) if node.option("saturate", 1) else steps
    return node.apply(NearestCode(dtype), steps, node.cast(zero or as_value(0, INT8), FLOAT32))


def _quantize(node: OnnxNode) -> Value:
    """Where it has a `precision`, the division is in that type, or else in the scale's."""
    precision = node.option("precision")
    dtype = FLOAT32 if precision is None else DTYPES.get(precision, node.input(1).dtype)

    def narrowed(x: Value) -> Value:
        return node.cast(node.cast(x, dtype) if dtype in HALVES else x, FLOAT32)

    x, zero = narrowed(node.widened(0)), node.optional(2)
    steps = narrowed(node.compute("div", x, _spread(node, narrowed(node.input(1)), x)))
    return rounded(node, steps, zero and _spread(node, zero, x), node.out_dtype)


def dequantize(node: OnnxNode, position: int = 0) -> Value:
    """The integers at `position`, which their scale and zero point follow."""
    x, zero = node.input(position), node.optional(position + 2)
    steps = node.cast(x, FLOAT32)
    if zero is not None and not (zero.is_constant and not any(zero.data.tobytes())):
        steps = node.compute("sub", steps, _spread(node, node.cast(zero, FLOAT32), x))
    return node.compute("mul", steps, _spread(node, node.widened(position + 1), x))


def _quantize_dynamically(node: OnnxNode) -> list[Value]:
    return list(node.apply_many(DynamicQuantize(), node.widened(0)))


def _less_zero(node: OnnxNode, x: Value, zero: Value, axis: int) -> Value:
    if len(zero.shape) == 1:
        zero = node.along(zero, axis % len(x.shape), len(x.shape))
    return node.compute("sub", node.cast(x, INT16), node.cast(zero, INT16))


def _centered(node: OnnxNode, x: Value, zero: Value | None, axis: int) -> Value:
    """Integers for a product, which takes them less their zero point. Several of those go along `axis`."""
    if zero is None:
        return x
    if zero.is_constant and np.ptp(zero.data) == 0:
        number = int(zero.data.flat[0])
        if x.is_constant:
            return Value(replace(x.type, quant=Quant(1, number)), x.contents)
        return node.apply(WithZeroPoint(number), x)
    centered = _less_zero(node, x, zero, axis)
    if centered.is_constant and np.array_equal(centered.data, centered.data.astype(INT8)):
        return node.cast(centered, INT8)
    return centered


def integer_sums(node: OnnxNode, product: _Product, axis: int, has_scales: bool = True) -> Value:
    """Each operand is followed by its scale and zero point. Without scales, the zero points come last."""
    weights_at, weights_zero_at = (3, 5) if has_scales else (1, 3)
    x, zero = node.input(0), node.optional(2)
    weights, weights_zero = node.input(weights_at), node.optional(weights_zero_at)
    return sums_of_integers(node, product, axis, x, zero, weights, weights_zero)


def sums_of_integers(
    node: OnnxNode,
    product: _Product,
    axis: int,
    x: Value,
    zero: Value | None,
    weights: Value,
    weights_zero: Value | None,
) -> Value:
    """Filters run along `axis`."""
    if not {x.dtype, weights.dtype} <= {INT8, UINT8}:
        raise UnsupportedError(f"a product of {x.dtype} and {weights.dtype} is not supported")
    weights = _centered(node, weights, weights_zero, axis)
    if weights.dtype == INT16:  # The kernels take such weights only with an input as wide.
        x = node.cast(x, INT16)
        return product(node, _less_zero(node, x, zero, -2) if zero else x, weights)
    is_layer = product is matmul and weights.is_constant and len(weights.shape) == 2
    if not (is_layer and zero and zero.size == 1 and not zero.is_constant):
        return product(node, _centered(node, x, zero, -2), weights)
    # The input stays bytes, which reach the dot products, and its zero point comes out afterwards.
    totals = weights.derived(
        TensorType(weights.shape[1:], INT32),
        ("sums", zero_of(weights)),
        lambda it: [it.sum(0, INT32) - len(it) * zero_of(weights)],
    )
    excess = node.compute("mul", node.cast(node.reshape(zero, ()), INT32), totals)
    return node.compute("sub", product(node, x, weights), excess)


def scales_of_product(node: OnnxNode, sums: Value, axis: int) -> Value:
    return times_scales(node, sums, axis, node.input(1), node.input(4))


def times_scales(node: OnnxNode, sums: Value, axis: int, of_input: Value, of_weights: Value) -> Value:
    """Those of both operands, multiplied. Filters run along `axis` of the sums."""
    rank, scales = len(sums.shape), []
    for scale, own_axis in ((of_input, rank - 2), (of_weights, axis % max(rank, 1))):
        is_vector = len(scale.shape) == 1 and scale.size != 1
        scales.append(
            node.along(scale, own_axis, rank)
            if is_vector
            else node.reshape(scale, ())
            if scale.size == 1
            else scale
        )
    return node.compute("mul", *scales)


def _linear(product: _Product, weights_axis: int, axis: int, node: OnnxNode) -> Value:
    sums = integer_sums(node, product, weights_axis)
    sums = with_bias(node, sums, node.input(8)) if node.optional(8) else sums
    if node.input(6).size != 1:
        raise ShapeError(f"the result's scale must be one number, not shape {node.input(6).shape}")
    factors = node.compute("div", scales_of_product(node, sums, axis), node.reshape(node.widened(6), ()))
    steps = node.compute("mul", node.cast(sums, FLOAT32), factors)
    return rounded(node, steps, node.reshape(node.input(7), ()), node.out_dtype)


def linear_convolution(node: OnnxNode) -> Value:
    return _linear(convolve, 0, 1, node)


def _dequantized(product: _Product, weights_axis: int, axis: int, node: OnnxNode) -> Value:
    sums = integer_sums(node, product, weights_axis)
    return node.compute("mul", node.cast(sums, FLOAT32), scales_of_product(node, sums, axis))


def _dequantized_convolution(product: _Product, weights_axis: int, node: OnnxNode) -> Value:
    if len(node.input(0).shape) < 5:
        return with_bias(node, _dequantized(product, weights_axis, 1, node), node.optional(6))
    operands = []  # Volumes have no integer kernel.
    for at, axis in ((0, 0), (3, weights_axis)):
        scale, zero = (
            node.along(node.cast(node.optional(it) or as_value(0, INT8), FLOAT32), axis, 5)
            for it in (at + 1, at + 2)
        )
        operands.append(
            node.compute("mul", node.compute("sub", node.cast(node.input(at), FLOAT32), zero), scale)
        )
    return with_bias(node, product(node, *operands), node.optional(6))


READERS: dict[str, Reader] = {
    "ConvInteger": lambda node: integer_sums(node, convolve, 0, has_scales=False),
    "DequantizeLinear": dequantize,
    "DynamicQuantizeLinear": _quantize_dynamically,
    "MatMulInteger": lambda node: integer_sums(node, matmul, -1, has_scales=False),
    "QLinearConv": linear_convolution,
    "QLinearMatMul": partial(_linear, matmul, -1, -1),
    "QuantizeLinear": _quantize,
    "dequantized Conv": partial(_dequantized_convolution, convolve, 0),
    "dequantized ConvTranspose": partial(_dequantized_convolution, convolve_transposed, 1),
    "dequantized Gemm": lambda node: gemm_sum(
        node, _dequantized(gemm_product, 0 if node.option("transB") else 1, 1, node), node.optional(6)
    ),
    "dequantized MatMul": partial(_dequantized, matmul, -1, -1),
}
