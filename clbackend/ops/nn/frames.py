"""From a camera's frame to a model's input, and from its boxes back to the frame."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from clbackend.errors import ShapeError, UnsupportedError
from clbackend.ir.sizes import Length, computed
from clbackend.ir.values import FLOAT32, UINT8, Array, TensorType, Value
from clbackend.kernels.expression import Result
from clbackend.kernels.frame.formats import COLORS, FORMATS, Source
from clbackend.kernels.frame.task import Frame, Rectangle
from clbackend.kernels.work import Work
from clbackend.ops.builder import Builder, Composite
from clbackend.ops.helpers.checks import per_tensor, require_dtype
from clbackend.ops.helpers.windows import Pair, Sides
from clbackend.ops.nn.resize import ResizeBilinear, ResizeNearestNeighbor, Resizing, check_sides
from clbackend.ops.operator import Operator
from clbackend.storable import storable


@dataclass(frozen=True)
class Encoding:
    """What a frame's bytes mean. Only its `visible` height and width count, from the top left."""

    format: str = "rgb"
    colors: str = "bt601"
    visible: Pair | None = None

    def source(self, owner: str, x: Value) -> Source:
        """Checks the frame."""
        for option, given, known in (("format", self.format, FORMATS), ("colors", self.colors, COLORS)):
            if given not in known:
                raise UnsupportedError(f"{owner}: {option} is {given!r}; supported: {', '.join(known)}")
        require_dtype(owner, "the frame", x.type, [UINT8])
        first, *others = FORMATS[self.format]
        depth = len(first.samples) // first.width
        if len(x.shape) == 2:
            rows, pitch = x.shape
        elif len(x.shape) > 2 and x.shape[:-3] in ((), (1,)) and x.shape[-1] == depth:
            rows, pitch = x.shape[-3], x.shape[-2] * depth
        else:
            shapes = (
                "[height * 3 / 2, width]" if others else f"[height, width, {depth}] or [height, row bytes]"
            )
            raise ShapeError(f"{owner}: a frame of {self.format} has the shape {shapes}, not {x.shape}")
        if others and rows % 3:
            raise ShapeError(
                f"{owner}: a frame of {self.format} has 3/2 times its even height, not {rows} rows"
            )
        if (others or first.width > 1) and pitch % (2 * depth):
            raise ShapeError(f"{owner}: a frame of {self.format} has an even width, not the shape {x.shape}")
        if self.visible is None and pitch % depth:
            raise ShapeError(f"{owner}: rows of {pitch} bytes are not whole pixels, so give visible=")
        rows = rows // 3 * 2 if others else rows
        height, width = self.visible or (rows, pitch // depth)
        check_sides(owner, "the frame's size", (height, width))
        if height > rows or width > pitch // depth:
            raise ShapeError(f"{owner}: visible {self.visible} exceeds the frame's {rows, pitch // depth}")
        return Source(x, self.format, self.colors, rows, pitch, height, width)


@dataclass(frozen=True)
class FrameReader(Operator):
    """Its first input is an RGB image, or with an `encoding` the frame that the image is made of."""

    encoding: Encoding | None = field(default=None, kw_only=True)

    def source(self, x: Value) -> Source:
        if self.encoding is None and not (x.shape[:-3] in ((), (1,)) and x.shape[2:][-1:] == (3,)):
            raise ShapeError(f"{self.name}: the image must be [1, height, width, 3], not {x.shape}")
        return (self.encoding or Encoding()).source(self.name, x)

    def images(self, x: TensorType, count: Length, size: Sides) -> TensorType:
        """The result's type."""
        self.source(Value(x))
        check_sides(self.name, "size", size)
        quant = None if self.encoding or not x.quant else per_tensor(self.name, "the image", x.quant)
        return TensorType((count, *size, 3), UINT8, quant)


@dataclass(frozen=True)
class ToRgb(FrameReader):
    name = "to_rgb"
    resizing: Resizing | None = None  # One that follows, and that a pass has joined to it.

    def configure(self, x: TensorType) -> TensorType:
        source = self.source(Value(x))
        height, width = self.resizing.size if self.resizing else (source.height, source.width)
        return self.images(x, 1, (height, width))

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        source, (_, height, width, _) = self.source(x), y.shape
        resizing = self.resizing or ResizeNearestNeighbor((height, width))
        places = resizing.axes((source.height, source.width), UINT8)
        yield Frame(y, Result(UINT8), source, places, height, width, Rectangle(0, 0, height, width))


@dataclass(frozen=True)
class Letterbox(FrameReader):
    name = "letterbox"
    size: Pair
    fill: int

    def configure(self, x: TensorType) -> TensorType:
        if not 0 <= self.fill <= 255:
            raise ShapeError(f"{self.name}: fill must be from 0 to 255, not {self.fill}")
        return self.images(x, 1, self.size)

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        source = self.source(x)
        picture = _fitted(source.height, source.width, *self.size)
        resizing = ResizeBilinear((picture.height, picture.width), half_pixel_centers=True)
        places = resizing.axes((source.height, source.width), UINT8)
        yield Frame(y, Result(UINT8), source, places, *self.size, picture, self.fill)


@dataclass(frozen=True)
class CropAndResize(FrameReader):
    name = "crop_and_resize"
    size: Pair

    def configure(self, x: TensorType, boxes: TensorType) -> TensorType:
        _check_boxes(self.name, boxes)
        return self.images(x, boxes.shape[0], self.size)

    def lower(self, y: Value, x: Value, boxes: Value) -> Iterator[Work]:
        yield Frame(y, Result(UINT8), self.source(x), boxes, *self.size, Rectangle(0, 0, *self.size))


@dataclass(frozen=True)
class Unletterbox(Composite):
    name = "unletterbox"
    free_options = ("image_size",)
    size: Pair
    image_size: Pair

    def configure(self, boxes: TensorType) -> TensorType:
        _check_boxes(self.name, boxes)
        check_sides(self.name, "size", self.size)
        check_sides(self.name, "image_size", self.image_size)
        return boxes

    def expand(self, builder: Builder, boxes: Value) -> Value:
        start, scale, end = (
            builder.table((4,), FLOAT32, it, *self.image_size, *self.size) for it in (_start, _scale, _end)
        )
        return builder.clip(builder.scaled(builder.compute("sub", boxes, start), scale), 0, end)


def _check_boxes(owner: str, boxes: TensorType) -> None:
    require_dtype(owner, "the boxes", boxes, [FLOAT32])
    if boxes.shape[1:] != (4,):
        raise ShapeError(f"{owner}: the boxes must be [n, 4], not {boxes.shape}")


def _fitted(height: Length, width: Length, box_height: int, box_width: int) -> Rectangle:
    """The largest picture of an image's proportions, in the middle of a box."""
    rows = computed(_fitted_length, height, width, box_height, box_width)
    columns = computed(_fitted_length, width, height, box_width, box_height)
    return Rectangle((box_height - rows) // 2, (box_width - columns) // 2, rows, columns)


@storable
def _fitted_length(length: int, other: int, room: int, other_room: int) -> int:
    return max(round(length * min(room / length, other_room / other)), 1)


@storable
def _start(*sizes: int) -> Array:
    picture = _fitted(*sizes)
    return np.tile([picture.left, picture.top], 2)


@storable
def _scale(height: int, width: int, *box: int) -> Array:
    picture = _fitted(height, width, *box)
    return np.tile([width / picture.width, height / picture.height], 2)


@storable
def _end(height: int, width: int, *box: int) -> Array:
    return np.tile([width, height], 2)
