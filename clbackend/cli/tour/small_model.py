"""Layers of a MobileNet with seeded int8 weights: written as a .tflite file, and evaluated in NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import tflite

from clbackend.cli.tour import plain
from clbackend.cli.tour.writer import Writer
from clbackend.ir.quant import Quant
from clbackend.ir.values import INT8, Array, StaticShape, ceil_div

# With this zero point, the ends of int8's range are those of RELU6.
_ACTIVATIONS = Quant(6 / 255, -128)


@dataclass(frozen=True)
class Layer:
    weights: Array  # OHWI, or 1HWO where depthwise.
    bias: Array
    weights_quant: Quant
    stride: int
    depthwise: bool


def _layer(shape: StaticShape, stride: int = 1, depthwise: bool = False) -> Layer:
    random = np.random.default_rng(shape)
    weights = random.integers(-127, 128, shape, np.int8)
    bias = random.integers(0, 8000, shape[3 if depthwise else 0], np.int32)
    # A scale that keeps activations spread over their range, whatever the number of terms in a sum.
    scale = 0.02 / (weights.size / bias.size) ** 0.5
    return Layer(weights, bias, Quant(scale), stride, depthwise)


LAYERS = (
    _layer((16, 3, 3, 3), stride=2),
    _layer((1, 3, 3, 16), depthwise=True),
    _layer((32, 1, 1, 16)),
    _layer((1, 3, 3, 32), stride=2, depthwise=True),
    _layer((16, 1, 1, 32)),
)


def mobilenet() -> list[Layer]:
    """The 27 convolutions of MobileNet v1."""
    layers, channels = [_layer((32, 3, 3, 3), stride=2)], 32
    for filters in (64, 128, 128, 256, 256, *[512] * 6, 1024, 1024):
        stride = 2 if filters > channels > 32 else 1
        layers += [_layer((1, 3, 3, channels), stride, depthwise=True), _layer((filters, 1, 1, channels))]
        channels = filters
    return layers


def evaluate(x: Array, quant: Quant, layers: Sequence[Layer] = LAYERS) -> Array:
    for layer in layers:
        sums = plain.convolve(plain.centered(x, quant), layer.weights, layer.stride, layer.depthwise)
        multiplier = quant.scale * layer.weights_quant.scale / _ACTIVATIONS.scale
        x, quant = plain.requantize(sums + layer.bias, multiplier, _ACTIVATIONS), _ACTIVATIONS
    return x


def build(shape: StaticShape, quant: Quant, layers: Sequence[Layer] = LAYERS) -> bytes:
    """The file, for an input of this shape and quantization."""
    writer = Writer()
    x = first = writer.tensor(shape, INT8, quant)
    for layer in layers:
        weights = writer.constant(layer.weights, layer.weights_quant)
        bias = writer.constant(layer.bias, Quant(quant.scale * layer.weights_quant.scale))
        shape = (shape[0], *(ceil_div(length, layer.stride) for length in shape[1:3]), layer.bias.size)
        inputs, x, quant = [x, weights, bias], writer.tensor(shape, INT8, _ACTIVATIONS), _ACTIVATIONS
        fields = {
            "Padding": tflite.Padding.SAME,
            "StrideH": layer.stride,
            "StrideW": layer.stride,
            "FusedActivationFunction": tflite.ActivationFunctionType.RELU6,
        }
        if layer.depthwise:
            writer.operator(
                "DEPTHWISE_CONV_2D", inputs, x, "DepthwiseConv2DOptions", DepthMultiplier=1, **fields
            )
        else:
            writer.operator("CONV_2D", inputs, x, "Conv2DOptions", **fields)
    return writer.finish(first, x)
