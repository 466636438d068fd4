"""Readers of convolutions, ordinary and transposed, along one to three axes."""

from __future__ import annotations

import math
from functools import partial

from clbackend.errors import ShapeError, UnsupportedError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.importers.onnx.operators.slicing import padded
from clbackend.importers.onnx.operators.windows import (
    Edges,
    Geometry,
    as_pair,
    auto_pad,
    given_edges,
    halves,
    on_image,
)
from clbackend.ir.values import Value
from clbackend.ops.builder import as_value
from clbackend.ops.helpers.requantize import zero_of
from clbackend.ops.movement.slice import Reverse
from clbackend.ops.nn.convolution import Conv2D, DepthwiseConv2D
from clbackend.ops.nn.transpose_conv import TransposeConv
from clbackend.ops.nn.volumes import Conv3D
from clbackend.ops.stablehlo.padded import StablehloPad


def _geometry(node: OnnxNode, x: Value, weights: Value) -> Geometry:
    if len(x.shape) != len(weights.shape) or len(x.shape) < 3:
        raise ShapeError(f"the input {x.type} and the weights {weights.type} need one rank, of at least 3")
    if len(x.shape) > 5:
        raise UnsupportedError(f"a convolution along {len(x.shape) - 2} axes is not supported")
    return Geometry.of(node, weights.shape[2:], len(x.shape) - 2)


def _filters(node: OnnxNode, weights: Value) -> Value:
    """[filters, height, width, depth], from ONNX's order."""
    return node.reshape(
        node.moved(weights, 1, -1), (weights.shape[0], *as_pair(weights.shape[2:]), weights.shape[1])
    )


def _on_volume(node: OnnxNode, weights: Value, geometry: Geometry, edges: Edges, x: Value) -> Value:
    operator = Conv3D(geometry.strides, "valid", geometry.dilations)  # type: ignore[arg-type]
    x, weights = padded(node, x, [(0, 0), *edges, (0, 0)]), node.transpose(weights, (2, 3, 4, 1, 0))
    depth = weights.shape[3]
    groups = x.shape[4] // depth
    filters = weights.shape[4] // groups
    parts = [
        node.apply(operator, node.part(x, 4, it * depth, depth), node.part(weights, 4, it * filters, filters))
        for it in range(groups)
    ]
    return node.join(parts, 4)


def _convolved(node: OnnxNode, x: Value, weights: Value, geometry: Geometry, edges: Edges) -> Value:
    groups = node.option("group", 1)
    if x.shape[1] != weights.shape[1] * groups or weights.shape[0] % groups:
        raise ShapeError(f"the input {x.type} and the weights {weights.type} do not make {groups} group(s)")
    if len(x.shape) == 5:
        return on_image(node, x, partial(_on_volume, node, weights, geometry, edges))
    is_depthwise, filters = groups > 1 and weights.shape[1] == 1, _filters(node, weights)
    operator = (DepthwiseConv2D if is_depthwise else Conv2D)(
        as_pair(geometry.strides), ((0, 0), *edges)[-2:], as_pair(geometry.dilations), is_bare=True
    )
    filters = node.transpose(filters, (3, 1, 2, 0)) if is_depthwise else filters
    return on_image(node, x, lambda image: node.apply(operator, image, filters))


def convolve(node: OnnxNode, x: Value, weights: Value) -> Value:
    """Without a bias. Integers give an int32."""
    geometry = _geometry(node, x, weights)
    x, edges = geometry.fitted(node, x)
    return _convolved(node, x, weights, geometry, edges)


def _crops(node: OnnxNode, x: Value, geometry: Geometry) -> Edges:
    """What a transposed convolution leaves out of its full result. A negative one adds to it."""
    rank, size = len(geometry.taps), x.shape[2:]
    extras = node.option("output_padding") or (0,) * rank
    wanted = node.option("output_shape", ())[-rank:]
    if not wanted and auto_pad(node).startswith("SAME"):
        # As in ONNX Runtime, nothing is added where the last window is shorter than the stride.
        axes = zip(size, geometry.strides, geometry.extents, extras, strict=True)
        wanted = [(it - 1) * stride + min(stride, extent + extra) for it, stride, extent, extra in axes]
    edges = given_edges(node, rank)
    if wanted:
        full = zip(size, geometry.strides, geometry.extents, extras, wanted, strict=True)
        totals = [stride * (it - 1) + extent + extra - out for it, stride, extent, extra, out in full]
        edges = [halves(node, it) if it >= 0 else (0, it) for it in totals]
    return [(before, after - extra) for (before, after), extra in zip(edges, extras, strict=True)]


def convolve_transposed(node: OnnxNode, x: Value, weights: Value) -> Value:
    geometry, groups = _geometry(node, x, weights), node.option("group", 1)
    crops, rank = _crops(node, x, geometry), len(geometry.taps)
    fits = all(
        after > -stride and before + max(after, 0) < taps
        for (before, after), stride, taps in zip(crops, geometry.strides, geometry.taps, strict=True)
    )
    if rank < 3 and groups == 1 and math.prod(geometry.dilations) == 1 and fits:
        axes = zip(x.shape[2:], geometry.strides, geometry.taps, crops, strict=True)
        size = as_pair([stride * (it - 1) + taps - sum(crop) for it, stride, taps, crop in axes])
        edges = ((0, 0), *((before, max(after, 0)) for before, after in crops))[-2:]
        operator = TransposeConv(as_pair(geometry.strides), edges, size, is_bare=True)
        filters = _filters(node, node.moved(weights, 0, 1))
        return on_image(node, x, lambda image: node.apply(operator, image, filters))
    # Otherwise it is an ordinary one, of the input spread out and the taps reversed.
    low, high = (
        (0, 0, *(it - 1 - crop[side] for it, crop in zip(geometry.extents, crops, strict=True)))
        for side in (0, 1)
    )
    spreading = StablehloPad(low, high, (0, 0, *(it - 1 for it in geometry.strides)))
    spread = node.apply(spreading, x, as_value(zero_of(x), x.dtype))
    channels, each = weights.shape[:2]
    by_group = node.moved(node.reshape(weights, (groups, channels // groups, each, *geometry.taps)), 1, 2)
    swapped = node.reshape(by_group, (groups * each, channels // groups, *geometry.taps))
    flipped = node.apply(Reverse(tuple(range(2, 2 + rank))), swapped)
    return _convolved(
        node, spread, flipped, Geometry(geometry.taps, (1,) * rank, geometry.dilations), [(0, 0)] * rank
    )


def with_bias(node: OnnxNode, y: Value, bias: Value | None) -> Value:
    if bias is not None and bias.size != y.shape[1]:
        raise ShapeError(f"the bias has shape {bias.shape}, for {y.shape[1]} filters")
    return node.scaled(y, None, bias and node.along(bias, 1, len(y.shape)))


def convolution(node: OnnxNode) -> Value:
    return with_bias(node, convolve(node, node.widened(0), node.widened(1)), node.optional(2))


READERS: dict[str, Reader] = {
    "Conv": convolution,
    "ConvTranspose": lambda node: with_bias(
        node, convolve_transposed(node, node.widened(0), node.widened(1)), node.optional(2)
    ),
}
