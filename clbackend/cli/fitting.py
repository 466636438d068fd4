"""Fitting a picture to a model's input: its size, its layout and its normalization."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from clbackend.cli.common import CommandError
from clbackend.cli.normalization import PictureOptions, normalize
from clbackend.cli.pictures import CHANNEL_MODES, opaque
from clbackend.importers.model_file import FileTensor
from clbackend.importers.tflite.metadata import Normalization
from clbackend.ir.values import Array, Shape

if TYPE_CHECKING:
    from PIL.Image import Image

WHOLE_INPUT = (0.0, 0.0, 1.0, 1.0)
_YOLO_PADDING = "#727272"  # The grey that its detectors are trained with.


@dataclass(frozen=True, eq=False)
class FittedPicture:
    picture: Image  # As it was read.
    tensor: FileTensor
    array: Array
    region: tuple[float, ...]  # The picture's top, left, bottom and right, as fractions of the input.
    normalization: Normalization
    assumed: tuple[str, ...]  # Which of "mean" and "std" neither the user nor the model gave.


def picture_axes(shape: Shape) -> tuple[int, int, int] | None:
    """Which of the last three axes are the rows, the columns and the channels."""
    if len(shape) not in (3, 4):
        return None
    if shape[-1] in CHANNEL_MODES:
        return (-3, -2, -1)
    return (-2, -1, -3) if shape[-3] in CHANNEL_MODES else None


def fit_picture(
    picture: Image,
    tensor: FileTensor,
    options: PictureOptions,
    stated: Normalization | None,
    yolo_task: str | None,
) -> FittedPicture:
    if (axes := picture_axes(tensor.shape)) is None:
        raise CommandError("a picture needs rows, columns and 1, 3 or 4 channels")
    height, width, channels = (tensor.shape[axis] for axis in axes)
    # Where the model takes any size, the stored one is often a placeholder of 1.
    free_height, free_width = (tensor.shape_signature[axis] < 0 for axis in axes[:2])
    size = (picture.width if free_width else width, picture.height if free_height else height)
    source = (picture if channels == 4 else opaque(picture)).convert(CHANNEL_MODES[channels])
    resized, region = _resized(source, size, keeps_proportions=yolo_task not in (None, "classify"))
    image = np.atleast_3d(np.asarray(resized))
    image = image if axes[2] == -1 else image.transpose(2, 0, 1)
    pixels = np.broadcast_to(image, (*tensor.shape[:-3], *image.shape))
    array, normalization, assumed = normalize(pixels, axes[2], tensor, options, stated)
    return FittedPicture(picture, tensor, np.ascontiguousarray(array), region, normalization, assumed)


def _resized(
    picture: Image, size: tuple[int, int], keeps_proportions: bool
) -> tuple[Image, tuple[float, ...]]:
    from PIL import Image

    if not keeps_proportions:
        return picture.resize(size, Image.Resampling.BILINEAR), WHOLE_INPUT
    scale = min(size[0] / picture.width, size[1] / picture.height)
    width, height = (max(1, round(length * scale)) for length in picture.size)
    left, top = (size[0] - width) // 2, (size[1] - height) // 2
    padded = Image.new(picture.mode, size, _YOLO_PADDING)
    padded.paste(picture.resize((width, height), Image.Resampling.BILINEAR), (left, top))
    return padded, (top / size[1], left / size[0], (top + height) / size[1], (left + width) / size[0])
