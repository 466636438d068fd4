"""Fitting a picture to a model's input: its size, its layout and its normalization."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from clbackend.cli.common import CommandError
from clbackend.cli.input_options import InputOptions, OptionError
from clbackend.cli.normalization import normalize
from clbackend.cli.pictures import CHANNEL_MODES, opaque
from clbackend.importers.metadata import Normalization, Ultralytics
from clbackend.importers.model_file import FileTensor
from clbackend.ir.values import Array, StaticShape

if TYPE_CHECKING:
    from PIL.Image import Image

WHOLE_INPUT = (0.0, 0.0, 1.0, 1.0)
_CHANNELS_LAST, _CHANNELS_FIRST = (-3, -2, -1), (-2, -1, -3)
_YOLO_PADDING = "#727272"  # The grey that its detectors are trained with.


@dataclass(frozen=True, eq=False)
class FittedPicture:
    picture: Image  # As it was read.
    tensor: FileTensor
    array: Array
    size: tuple[int, int]  # The array's width and height.
    is_size_free: bool
    region: tuple[float, ...]  # The picture's top, left, bottom and right, as fractions of the input.
    normalization: Normalization
    assumed: tuple[str, ...]  # Which of "mean" and "std" neither the user nor the model gave.


def picture_axes(shape: StaticShape) -> tuple[int, int, int] | None:
    """Which of the last three axes are the rows, the columns and the channels."""
    if len(shape) not in (3, 4):
        return None
    if shape[-1] in CHANNEL_MODES:
        return _CHANNELS_LAST
    return _CHANNELS_FIRST if shape[-3] in CHANNEL_MODES else None


def picture_layout(tensor: FileTensor) -> tuple[tuple[int, int, int], int] | None:
    """An input's `picture_axes`, and its number of channels."""
    # A free length is stored as a placeholder, which may be 1 without being the channels'.
    for shape in (tensor.shape_signature, tensor.shape):
        if axes := picture_axes(shape):
            return axes, shape[axes[2]]
    is_all_free = tensor.shape_signature[1:] == (-1, -1, -1)  # As Hugging Face exports to ONNX.
    return (_CHANNELS_FIRST, 3) if is_all_free else None


def fit_picture(
    picture: Image,
    tensor: FileTensor,
    options: InputOptions,
    stated: Normalization | None,
    exported: Ultralytics | None,
) -> FittedPicture:
    if (layout := picture_layout(tensor)) is None:
        raise CommandError("a picture needs rows, columns and 1, 3 or 4 channels")
    axes, channels = layout
    lengths = tensor.shape_signature[axes[1]], tensor.shape_signature[axes[0]]
    if options.size:
        _check_size(options.size, lengths, exported)
    wanted = options.size or (exported.size if exported else picture.size)
    size = wanted[0] if lengths[0] < 0 else lengths[0], wanted[1] if lengths[1] < 0 else lengths[1]
    source = (picture if channels == 4 else opaque(picture)).convert(CHANNEL_MODES[channels])
    resized, region = _resized(source, size, keeps_proportions=bool(exported and exported.keeps_proportions))
    image = np.atleast_3d(np.asarray(resized))
    image = image if axes[2] == -1 else image.transpose(2, 0, 1)
    pixels = np.broadcast_to(image, (*tensor.shape[:-3], *image.shape))
    array, normalization, assumed = normalize(pixels, axes[2], tensor, options, stated)
    return FittedPicture(
        picture, tensor, np.ascontiguousarray(array), size, min(lengths) < 0, region, normalization, assumed
    )


def _check_size(size: tuple[int, int], lengths: tuple[int, int], exported: Ultralytics | None) -> None:
    for name, given, length in zip(("width", "height"), size, lengths, strict=True):
        if length not in (-1, given):
            raise OptionError(f"--size gives a {name} of {given}, but the model takes only {length}")
        if exported and given % exported.stride:
            raise OptionError(f"--size gives a {name} of {given}, which is no multiple of {exported.stride}")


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
