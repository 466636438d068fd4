"""The tour's int8 arithmetic in plain NumPy, to check the device against."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from clbackend import fixedpoint
from clbackend.ir.quant import Quant
from clbackend.ir.values import Array


def quantize(real: Array, quant: Quant) -> Array:
    return _stored(fixedpoint.round_half_away(real / np.float32(quant.scale)), quant)


def centered(stored: Array, quant: Quant) -> Array:
    return np.asarray(stored.astype(np.int32) - np.int32(quant.zero_point))


def requantize(sums: Array, real_multiplier: float, quant: Quant) -> Array:
    multiplier, shift = fixedpoint.quantize_multiplier(real_multiplier)
    return _stored(fixedpoint.multiply_by_quantized_multiplier(sums, multiplier, shift), quant)


def mul(a: Array, b: Array, quant: Quant) -> Array:
    """Both factors and the product have the same quantization."""
    return requantize(centered(a, quant) * centered(b, quant), quant.scale, quant)


def space_to_batch(planes: Array, edges: Sequence[tuple[int, int]], zero_point: int) -> Array:
    """Blocks of 2x2, in NCHW."""
    padded = np.pad(planes, [(0, 0), (0, 0), *edges], constant_values=zero_point)
    return np.concatenate([padded[:, :, y::2, x::2] for y in (0, 1) for x in (0, 1)])


def upscale(image: Array, weights: Array) -> Array:
    """The sums of a transposed convolution with a 4x4 kernel, stride 2 and SAME padding."""
    batch, height, width, _ = image.shape
    sums = np.zeros((batch, 2 * height + 2, 2 * width + 2, len(weights)), np.int32)
    for y, x in itertools.product(range(4), repeat=2):
        sums[:, y : y + 2 * height : 2, x : x + 2 * width : 2] += image @ weights[:, y, x].T
    return sums[:, 1:-1, 1:-1]


def convolve(image: Array, weights: Array, stride: int, depthwise: bool) -> Array:
    """The sums of a convolution with a square kernel and SAME padding."""
    taps = weights.shape[1]
    totals = [max(taps - (length % stride or stride), 0) for length in image.shape[1:3]]
    padded = np.pad(image, [(0, 0), *((it // 2, it - it // 2) for it in totals), (0, 0)])
    windows = padded
    for axis in (1, 2):
        windows = np.lib.stride_tricks.sliding_window_view(windows, taps, axis)
    windows = windows[:, ::stride, ::stride]
    subscripts = "nhwcyx,oyxc->nhwc" if depthwise else "nhwcyx,oyxc->nhwo"
    return np.asarray(np.einsum(subscripts, windows, weights.astype(np.int32)))


def _stored(numbers: Array, quant: Quant) -> Array:
    return np.asarray(np.clip(numbers + quant.zero_point, -128, 127), np.int8)
