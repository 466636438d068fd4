"""Layers of a MobileNet with seeded int8 weights: written as a .tflite file, and evaluated in NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
import tflite

from clbackend.cli.tour import plain
from clbackend.ir.quant import Quant
from clbackend.ir.values import Array, Shape, ceil_div

# With this zero point, the ends of int8's range are those of RELU6.
_ACTIVATIONS = Quant(6 / 255, -128)
_OPERATORS = (tflite.BuiltinOperator.CONV_2D, tflite.BuiltinOperator.DEPTHWISE_CONV_2D)


@dataclass(frozen=True)
class Layer:
    weights: Array  # OHWI, or 1HWO where depthwise.
    bias: Array
    weights_quant: Quant
    stride: int
    depthwise: bool


def _layer(shape: Shape, stride: int = 1, depthwise: bool = False) -> Layer:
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


def build(shape: Shape, quant: Quant, layers: Sequence[Layer] = LAYERS) -> bytes:
    """The file, for an input of this shape and quantization."""
    writer = _Writer()
    x = first = writer.tensor(shape, quant)
    for layer in layers:
        weights = writer.tensor(layer.weights.shape, layer.weights_quant, layer.weights)
        bias = writer.tensor(layer.bias.shape, Quant(quant.scale * layer.weights_quant.scale), layer.bias)
        shape = (shape[0], *(ceil_div(length, layer.stride) for length in shape[1:3]), layer.bias.size)
        inputs, x, quant = [x, weights, bias], writer.tensor(shape, _ACTIVATIONS), _ACTIVATIONS
        writer.convolution(layer, inputs, x)
    return writer.finish(first, x)


class _Writer:
    def __init__(self) -> None:
        self._builder = flatbuffers.Builder()
        self._buffers = [self._table("Buffer")]  # Buffer 0 is for tensors without contents.
        self._tensors: list[int] = []
        self._operators: list[int] = []

    def tensor(self, shape: Shape, quant: Quant, data: Array | None = None) -> int:
        if data is not None:
            self._buffers.append(self._table("Buffer", Data=self._builder.CreateByteVector(data.tobytes())))
        quantization = self._table(
            "QuantizationParameters",
            Scale=self._numbers([quant.scale], np.float32),
            ZeroPoint=self._numbers([quant.zero_point], np.int64),
        )
        tensor = self._table(
            "Tensor",
            Shape=self._numbers(shape),
            Type=getattr(tflite.TensorType, "INT8" if data is None else data.dtype.name.upper()),
            Buffer=0 if data is None else len(self._buffers) - 1,
            Quantization=quantization,
        )
        self._tensors.append(tensor)
        return len(self._tensors) - 1

    def convolution(self, layer: Layer, inputs: Sequence[int], output: int) -> None:
        kind = "DepthwiseConv2DOptions" if layer.depthwise else "Conv2DOptions"
        options = self._table(
            kind,
            Padding=tflite.Padding.SAME,
            StrideH=layer.stride,
            StrideW=layer.stride,
            FusedActivationFunction=tflite.ActivationFunctionType.RELU6,
            **({"DepthMultiplier": 1} if layer.depthwise else {}),
        )
        operator = self._table(
            "Operator",
            OpcodeIndex=int(layer.depthwise),
            Inputs=self._numbers(inputs),
            Outputs=self._numbers([output]),
            BuiltinOptionsType=getattr(tflite.BuiltinOptions, kind),
            BuiltinOptions=options,
        )
        self._operators.append(operator)

    def finish(self, first: int, last: int) -> bytes:
        subgraph = self._table(
            "SubGraph",
            Tensors=self._tables(self._tensors),
            Inputs=self._numbers([first]),
            Outputs=self._numbers([last]),
            Operators=self._tables(self._operators),
        )
        codes = [self._table("OperatorCode", DeprecatedBuiltinCode=it, BuiltinCode=it) for it in _OPERATORS]
        model = self._table(
            "Model",
            Version=3,
            OperatorCodes=self._tables(codes),
            Subgraphs=self._tables([subgraph]),
            Buffers=self._tables(self._buffers),
        )
        self._builder.Finish(model, b"TFL3")
        return bytes(self._builder.Output())

    def _table(self, name: str, **fields: int) -> int:
        getattr(tflite, f"{name}Start")(self._builder)
        for field, value in fields.items():
            getattr(tflite, f"{name}Add{field}")(self._builder, value)
        return int(getattr(tflite, f"{name}End")(self._builder))

    def _numbers(self, numbers: Sequence[float], dtype: Any = np.int32) -> int:
        return int(self._builder.CreateNumpyVector(np.array(numbers, dtype)))

    def _tables(self, tables: Sequence[int]) -> int:
        self._builder.StartVector(4, len(tables), 4)
        for table in reversed(tables):
            self._builder.PrependUOffsetTRelative(table)
        return int(self._builder.EndVector())
