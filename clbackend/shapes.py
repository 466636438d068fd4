"""Shape arithmetic on the host: layouts, padding and output sizes."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass, fields

from clbackend import arguments
from clbackend.errors import ShapeError
from clbackend.ir.sizes import AnyLength

__all__ = [
    "PadStrideInfo",
    "PaddingType",
    "convert_coordinates",
    "transpose_shape",
    "transposeconv_output_dimensions",
]

LAYOUTS = ("NHWC", "NCHW")


class PaddingType(enum.Enum):
    """How a window operator treats the edges of its input."""

    EXPLICIT = "explicit"
    SAME = "same"
    VALID = "valid"


@dataclass(frozen=True)
class PadStrideInfo:
    """Strides and explicit padding of a two-dimensional window."""

    stride_x: int = 1
    stride_y: int = 1
    pad_left: int = 0
    pad_right: int = 0
    pad_top: int = 0
    pad_bottom: int = 0

    def __post_init__(self) -> None:
        for field in fields(self):
            least = 1 if field.name.startswith("stride") else 0
            value = arguments.integer("PadStrideInfo", field.name, getattr(self, field.name))
            if value < least:
                raise ShapeError(f"PadStrideInfo: {field.name} is {value}, and must be at least {least}")


def transposeconv_output_dimensions(
    in_width: int,
    in_height: int,
    kernel_width: int,
    kernel_height: int,
    info: PadStrideInfo,
    invalid_right: int = 0,
    invalid_bottom: int = 0,
) -> tuple[int, int]:
    """(width, height) of a transpose convolution's output.

    Along each axis this is `stride * (input - 1) + kernel - both pads + invalid`, where `invalid` is extra
    length at the right or bottom edge.
    """
    horizontal, vertical = info.pad_left + info.pad_right, info.pad_top + info.pad_bottom
    return (
        transposed_length("width", in_width, kernel_width, info.stride_x, horizontal, invalid_right),
        transposed_length("height", in_height, kernel_height, info.stride_y, vertical, invalid_bottom),
    )


def transposed_length(
    axis: str, length: AnyLength, kernel: int, stride: int, padding: AnyLength, invalid: AnyLength
) -> AnyLength:
    owner = "transpose_conv"
    length = arguments.integer(owner, f"input {axis}", length)
    kernel = arguments.integer(owner, f"kernel {axis}", kernel)
    invalid = arguments.integer(owner, f"invalid {axis}", invalid)
    if length < 1 or kernel < 1:
        raise ShapeError(f"{owner}: input {axis} {length} and kernel {axis} {kernel} must be at least 1")
    if padding >= kernel:
        raise ShapeError(f"{owner}: total padding {padding} must be less than the kernel {axis} {kernel}")
    if invalid < 0:
        raise ShapeError(f"{owner}: invalid {axis} {invalid} must not be negative")
    return stride * (length - 1) + kernel - padding + invalid


def transpose_shape(shape: Sequence[AnyLength], perm: Sequence[int] | None = None) -> tuple[AnyLength, ...]:
    """The shape whose axis i is `shape[perm[i]]`. Negative entries wrap, and no perm reverses."""
    lengths = arguments.integers("transpose", "shape", shape)
    return tuple(lengths[axis] for axis in arguments.permutation("transpose", perm, len(lengths)))


def convert_coordinates(
    coordinates: Sequence[AnyLength], from_layout: str | None, to_layout: str | None
) -> tuple[AnyLength, ...]:
    """Reorder the four coordinates of an element, or the four lengths of a shape, for another layout."""
    values = arguments.integers("convert_coordinates", "coordinates", coordinates)
    if len(values) != 4:
        raise ShapeError(f"convert_coordinates: a layout has 4 axes, but {values} has {len(values)}")
    return transpose_shape(values, layout_permutation("convert_coordinates", from_layout, to_layout))


def check_layout(owner: str, layout: str | None) -> None:
    if layout is not None and layout not in LAYOUTS:
        raise ShapeError(f"{owner}: layout {layout!r} must be 'NHWC' or 'NCHW'")


def layout_permutation(owner: str, from_layout: str | None, to_layout: str | None) -> tuple[int, ...]:
    """The perm that takes one layout to the other; None acts as NHWC."""
    check_layout(owner, from_layout)
    check_layout(owner, to_layout)
    return tuple((from_layout or "NHWC").index(axis) for axis in to_layout or "NHWC")
