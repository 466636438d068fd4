"""Readers of ONNX Runtime's products of quantized weights that give floats."""

from __future__ import annotations

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from clbackend.errors import ShapeError, UnsupportedError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.importers.onnx.operators.quantized import sums_of_integers, times_scales
from clbackend.ir.values import FLOAT32, UINT8, Value, ceil_div
from clbackend.ops.elementwise.dynamic_quantize import DynamicQuantize
from clbackend.ops.nn.array_product import matmul


class Quantized(NamedTuple):
    integers: Value
    scale: Value
    zero: Value | None


def scaled_product(node: OnnxNode, x: Quantized, weights: Quantized) -> Value:
    sums = sums_of_integers(node, matmul, -1, x.integers, x.zero, weights.integers, weights.zero)
    return node.compute("mul", node.cast(sums, FLOAT32), times_scales(node, sums, -1, x.scale, weights.scale))


def dynamic_product(node: OnnxNode, x: Value, weights: Quantized) -> Value:
    """All of `x` is quantized on one grid."""
    return scaled_product(node, Quantized(*node.apply_many(DynamicQuantize(), x)), weights)


def _dynamic_matmul(node: OnnxNode) -> Value:
    weights = Quantized(node.input(1), node.input(2), node.optional(3))
    return node.scaled(dynamic_product(node, node.widened(0), weights), None, node.optional(4))


def _matmul_to_float(node: OnnxNode) -> Value:
    x, weights = (Quantized(node.input(at), node.input(at + 2), node.optional(at + 4)) for at in range(2))
    return node.scaled(scaled_product(node, x, weights), None, node.optional(6))


def _normal_levels() -> list[float]:
    """NF4's: evenly spaced quantiles of the normal distribution, seven below zero and eight above."""
    last = 0.9677083
    shares = [*np.linspace(1 - last, 0.5, 8), *np.linspace(0.5, last, 9)[1:]]
    return [NormalDist().inv_cdf(it) / NormalDist().inv_cdf(last) for it in shares]


def _float_levels() -> list[float]:
    return [sign * it / 12 for sign in (1, -1) for it in (0, 0.0625, 8, 12, 4, 6, 2, 3)]


def _matmul_bnb4(node: OnnxNode) -> Value:
    x, stored, peaks = node.widened(0), node.input(1), node.input(2)
    depth, filters, size = map(node.required_option, ("K", "N", "block_size"))
    if not (stored.is_constant and peaks.is_constant and node.option("transB", 1)):
        raise UnsupportedError("its weights and their scales must be constants, with transB set")
    count = depth * filters
    if stored.dtype != UINT8 or (stored.size, peaks.size) != (ceil_div(count, 2), ceil_div(count, size)):
        raise ShapeError(f"{stored.type} and {peaks.type} do not suit {filters}x{depth} in blocks of {size}")
    levels = np.array(_normal_levels() if node.choice("quant_type", (0, 1)) else _float_levels(), FLOAT32)
    codes = np.stack([stored.data >> 4, stored.data & 15], -1).ravel()[:count]
    weights = levels[codes] * np.repeat(peaks.data.astype(FLOAT32), min(size, count))[:count]
    return matmul(node, x, Value.constant(weights.reshape(filters, depth)), adj_y=True)


_READERS: dict[str, Reader] = {
    "DynamicQuantizeMatMul": _dynamic_matmul,
    "MatMulBnb4": _matmul_bnb4,
    "MatMulIntegerToFloat": _matmul_to_float,
}
READERS = {f"com.microsoft.{name}": it for name, it in _READERS.items()}
