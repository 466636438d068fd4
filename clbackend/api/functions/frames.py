"""Eager operators on camera frames. A size is (height, width), and a box is left, top, right and bottom."""

from __future__ import annotations

from collections.abc import Sequence

from clbackend import arguments
from clbackend.api.eager import TensorLike, call
from clbackend.api.tensor import Tensor
from clbackend.ops.nn.frames import CropAndResize, Encoding, Letterbox, ToRgb, Unletterbox


def to_rgb(
    frame: TensorLike,
    format: str,
    *,
    colors: str = "bt601",
    visible: Sequence[int] | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The uint8 image [1, height, width, 3] of a frame in "nv12", "i420", "yuyv", "bgr" or "rgb".

    The frame is shaped as in OpenCV, or as [rows, row bytes]. If it is padded, `visible` is the picture's
    size. `colors` is "bt601" or "bt709", with "-full" added where luma spans 0 to 255.
    """
    size = None if visible is None else arguments.pair(ToRgb.name, "visible", visible)
    return call(ToRgb(encoding=Encoding(str(format).lower(), str(colors).lower(), size)), (frame,), out)


def letterbox(
    image: TensorLike, size: int | Sequence[int], *, fill: int = 114, out: Tensor | None = None
) -> Tensor:
    """A uint8 image of three channels, resized in proportion to fit `size`, and centred on `fill`."""
    name = Letterbox.name
    operator = Letterbox(arguments.pair(name, "size", size), arguments.integer(name, "fill", fill))
    return call(operator, (image,), out)


def unletterbox(
    boxes: TensorLike, size: int | Sequence[int], image_size: Sequence[int], *, out: Tensor | None = None
) -> Tensor:
    """Boxes [n, 4] in the pixels of a letterbox of `size`, moved to those of its image, and clipped to it."""
    name = Unletterbox.name
    operator = Unletterbox(arguments.pair(name, "size", size), arguments.pair(name, "image_size", image_size))
    return call(operator, (boxes,), out)


def crop_and_resize(
    image: TensorLike, boxes: TensorLike, size: int | Sequence[int], *, out: Tensor | None = None
) -> Tensor:
    """[n, height, width, 3]: each of the boxes [n, 4], in pixels, cut from a uint8 image and resized."""
    return call(CropAndResize(arguments.pair(CropAndResize.name, "size", size)), (image, boxes), out)
