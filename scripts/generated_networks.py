"""Networks in the style of well-known ones, with random weights, so that a benchmark needs no files."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from clbackend import Quant
from tests.support.builder import ModelBuilder

_ACTIVATIONS, _SHARES = Quant(0.05, -9), Quant(1 / 256, -128)


class Network(ModelBuilder):
    """Layers on tensors, which are their indices. Every int8 activation has one scale."""

    def __init__(self, dtype: str) -> None:
        super().__init__()
        self.dtype, self.is_float = np.dtype(dtype), dtype == "float32"
        self.shapes: dict[int, tuple[int, ...]] = {}
        self._rng = np.random.default_rng(0)

    def picture(self, side: int) -> int:
        x = self.input((1, side, side, 3), self.dtype, None if self.is_float else _ACTIVATIONS)
        self.shapes[x] = (1, side, side, 3)
        return x

    def layer(self, name: str, *inputs: Any, shape: Any = None, **options: Any) -> int:
        """A list among the inputs is a constant. The result has the first input's shape by default."""
        shape, quant = shape or self.shapes[inputs[0]], _SHARES if name == "LOGISTIC" else _ACTIVATIONS
        y = self.tensor(shape, self.dtype, None if self.is_float else quant)
        self.op(name, [self.constant(it) if isinstance(it, list) else it for it in inputs], [y], **options)
        self.shapes[y] = shape
        return y

    def convolve(self, x: int, filters: int, taps: int = 1, stride: int = 1, activation: str = "NONE") -> int:
        weights = self._weights((filters, taps, taps, self.shapes[x][3]), axis=0)
        return self._window("CONV_2D", x, filters, stride, *weights, fused_activation_function=activation)

    def depthwise(self, x: int, taps: int, stride: int) -> int:
        channels = self.shapes[x][3]
        weights = self._weights((1, taps, taps, channels), axis=3)
        return self._window("DEPTHWISE_CONV_2D", x, channels, stride, *weights, depth_multiplier=1)

    def pool(self, x: int, taps: int, stride: int) -> int:
        return self._window(
            "MAX_POOL_2D", x, self.shapes[x][3], stride, filter_height=taps, filter_width=taps
        )

    def mean(self, x: int) -> int:
        return self.layer("MEAN", x, [1, 2], shape=(1, 1, 1, self.shapes[x][3]), keep_dims=True)

    def join(self, *parts: int) -> int:
        shape = (*self.shapes[parts[0]][:3], sum(self.shapes[it][3] for it in parts))
        return self.layer("CONCATENATION", *parts, shape=shape, axis=3)

    def _window(self, name: str, x: int, channels: int, stride: int, *weights: int, **options: Any) -> int:
        side = -(-self.shapes[x][1] // stride)
        options |= {"padding": "SAME", "stride_h": stride, "stride_w": stride}
        return self.layer(name, x, *weights, shape=(1, side, side, channels), **options)

    def _weights(self, shape: tuple[int, ...], axis: int) -> tuple[int, int]:
        """With a bias, and spread so that activations neither die out nor saturate."""
        normal, filters = self._rng.standard_normal(shape, np.float32), shape[axis]
        spread, bias = (1.5 * filters / normal.size) ** 0.5, self._rng.uniform(-0.1, 0.1, filters)
        if self.is_float:
            return self.constant(normal * spread), self.constant(bias.astype(np.float32))
        scales = spread / 40 * self._rng.uniform(0.8, 1.2, filters)
        weights = self.constant((normal * 40).clip(-127, 127).astype(np.int8), Quant(scales, 0, axis))
        bias_scales = scales * _ACTIVATIONS.scale
        return weights, self.constant((bias / bias_scales).astype(np.int32), Quant(bias_scales, 0, 0))


def resnet18(net: Network) -> int:
    x = net.pool(net.convolve(net.picture(224), 64, 7, 2, "RELU"), 3, 2)
    for filters in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = filters // net.shapes[x][3]
        y = net.convolve(net.convolve(x, filters, 3, stride, "RELU"), filters, 3)
        shortcut = x if stride == 1 else net.convolve(x, filters, 1, stride)
        x = net.layer("ADD", y, shortcut, fused_activation_function="RELU")
    return net.convolve(net.mean(x), 1000)


def squeezenet(net: Network) -> int:
    x = net.convolve(net.picture(224), 64, 3, 2, "RELU")
    for stage in ((16, 16), (32, 32), (48, 48, 64, 64)):
        x = net.pool(x, 3, 2)
        for filters in stage:
            y = net.convolve(x, filters, activation="RELU")
            x = net.join(*(net.convolve(y, 4 * filters, taps, activation="RELU") for taps in (1, 3)))
    return net.mean(net.convolve(x, 1000, activation="RELU"))


def yolo_backbone(net: Network) -> int:
    def swish(x: int, *geometry: int) -> int:
        y = net.convolve(x, *geometry)
        return net.layer("MUL", y, net.layer("LOGISTIC", y))

    x = swish(net.picture(320), 16, 3, 2)
    for half, repeats in ((16, 1), (32, 2), (64, 2), (128, 1)):
        x = swish(x, 2 * half, 3, 2)
        y = swish(x, half)
        for _ in range(repeats):
            y = net.layer("ADD", y, swish(swish(y, half), half, 3))
        x = swish(net.join(y, swish(x, half)), 2 * half)
    pyramid = [swish(x, 128)]
    for _ in range(3):
        pyramid.append(net.pool(pyramid[-1], 5, 1))
    return net.convolve(swish(net.join(*pyramid), 256), 255)


def mobilenet_v3(net: Network) -> int:
    x = net.layer("HARD_SWISH", net.convolve(net.picture(224), 16, 3, 2))
    blocks = [(3, 64, 24, 2), (3, 72, 24, 1), (5, 72, 40, 2), (5, 120, 40, 1), (3, 240, 80, 2)]
    blocks += [(3, 200, 80, 1), (3, 480, 112, 1), (5, 672, 160, 2), (5, 960, 160, 1)]
    for taps, inner, filters, stride in blocks:
        y = net.layer("HARD_SWISH", net.convolve(x, inner))
        y = net.layer("HARD_SWISH", net.depthwise(y, taps, stride))
        gate = net.convolve(net.convolve(net.mean(y), inner // 4, activation="RELU"), inner)
        y = net.convolve(net.layer("MUL", y, net.layer("LOGISTIC", gate)), filters)
        x = net.layer("ADD", x, y) if net.shapes[x] == net.shapes[y] else y
    return net.convolve(net.mean(net.layer("HARD_SWISH", net.convolve(x, 960))), 1000)


def generated() -> Iterator[tuple[str, bytes]]:
    """Each one's name and file."""
    for layers in (resnet18, squeezenet, yolo_backbone, mobilenet_v3):
        for dtype in ("int8", "float32"):
            net = Network(dtype)
            net.output(layers(net))
            yield f"{layers.__name__}_{dtype}", net.build()


if __name__ == "__main__":  # Writes them to a folder.
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for name, content in generated():
        Path(sys.argv[1], f"{name}.tflite").write_bytes(content)
