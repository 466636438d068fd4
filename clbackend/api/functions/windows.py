"""Eager pools and resizes. They take rank-4 images in either layout, and keep their type and quantization."""

from __future__ import annotations

from collections.abc import Sequence

from clbackend import arguments
from clbackend.api.eager import TensorLike, call
from clbackend.api.tensor import Tensor
from clbackend.ops.helpers.windows import parse_padding
from clbackend.ops.nn.pool import AveragePool2D, L2Pool2D, MaxPool2D, Pool2D
from clbackend.ops.nn.resize import ResizeBilinear, ResizeNearestNeighbor
from clbackend.shapes import PaddingType

Size = int | Sequence[int]
PaddingLike = str | PaddingType | Sequence[Sequence[int]]


def _pool(
    operator: type[Pool2D], window: Size, stride: Size | None, padding: PaddingLike, activation: str | None
) -> Pool2D:
    name = str(operator.name)
    taps = arguments.pair(name, "window", window)
    steps = taps if stride is None else arguments.pair(name, "stride", stride)
    return operator(taps, steps, parse_padding(name, padding), activation)


def average_pool_2d(
    x: TensorLike,
    window: Size,
    *,
    stride: Size | None = None,
    padding: PaddingLike = "valid",
    activation: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The mean of each window, not counting padding. The stride defaults to the window."""
    return call(_pool(AveragePool2D, window, stride, padding, activation), (x,), out)


def max_pool_2d(
    x: TensorLike,
    window: Size,
    *,
    stride: Size | None = None,
    padding: PaddingLike = "valid",
    activation: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The maximum of each window. The stride defaults to the window."""
    return call(_pool(MaxPool2D, window, stride, padding, activation), (x,), out)


def l2_pool_2d(
    x: TensorLike,
    window: Size,
    *,
    stride: Size | None = None,
    padding: PaddingLike = "valid",
    activation: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The root mean square of each window, not counting padding. The stride defaults to the window."""
    return call(_pool(L2Pool2D, window, stride, padding, activation), (x,), out)


def resize_bilinear(
    x: TensorLike,
    size: Size,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Resize to (height, width) by interpolating between the four nearest pixels."""
    sides = arguments.pair("resize_bilinear", "size", size)
    return call(ResizeBilinear(sides, bool(align_corners), bool(half_pixel_centers)), (x,), out)


def resize_nearest_neighbor(
    x: TensorLike,
    size: Size,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Resize to (height, width) by copying the nearest pixel."""
    sides = arguments.pair("resize_nearest_neighbor", "size", size)
    return call(ResizeNearestNeighbor(sides, bool(align_corners), bool(half_pixel_centers)), (x,), out)
