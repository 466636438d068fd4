"""Pictures to and from files and arrays. pillow is imported at first use."""

from __future__ import annotations

import io
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from clbackend.cli.common import CommandError
from clbackend.cli.output import note
from clbackend.ir.values import Array

if TYPE_CHECKING:
    from PIL.Image import Image

Span = tuple[float, float]  # The values of black and of white.

CHANNEL_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
FLOAT_SPANS = ((0, 1), (-1, 1), (0, 255))
_INTEGER_SPANS = ((0, 255), (0, 65535))
_PALEST_INK = 224  # Anything lighter is lost on white.
_TIFF_BITS, _TIFF_PHOTOMETRIC, _WHITE_IS_ZERO = 258, 262, 0


def read_picture(file: BinaryIO, path: str) -> Image:
    """Upright, in RGB or RGBA."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        with Image.open(file) as opened:
            span = _stated_span(opened)
            picture = ImageOps.exif_transpose(opened)
        if picture.mode.startswith(("I", "F")):  # pillow would clip these to 8 bits, where they need scaling.
            return _from_deep_grey(picture, span, path)
        if picture.mode == "LAB" or (picture.mode == "CMYK" and picture.info.get("icc_profile")):
            return _through_profile(picture)
        return picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    except UnidentifiedImageError:
        raise CommandError(f"{path}: neither a picture nor a .wav, .npy or .npz file") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise CommandError(f"{path}: cannot read the picture: {error}") from error


def _stated_span(opened: Image) -> Span | None:
    """What the format says of a grey picture deeper than 8 bits."""
    if opened.mode.startswith("I;16") and (tags := getattr(opened, "tag_v2", None)):
        greatest = 2 ** tags[_TIFF_BITS][0] - 1
        return (greatest, 0) if tags.get(_TIFF_PHOTOMETRIC) == _WHITE_IS_ZERO else (0, greatest)
    # pillow widens these formats' 16 bits to 32, after scaling a PGM's own maximum to 65535.
    is_widened = opened.mode == "I" and opened.format in ("PPM", "PNG")
    return (0, 65535) if is_widened or opened.mode.startswith("I;16") else None


def _from_deep_grey(picture: Image, span: Span | None, path: str) -> Image:
    from PIL import Image

    values = np.asarray(picture)
    if span is None:
        span = likely_span(values)
        note(f"{path} does not say which value is white, so {span[0]:g} to {span[1]:g} was assumed")
    result = as_picture(values, span)
    if (clear := picture.info.get("transparency")) is not None:
        result.putalpha(Image.fromarray(values != clear))
    return result


def _through_profile(picture: Image) -> Image:
    """pillow's own conversion has no rule for LAB, and only a rough one for inks."""
    from PIL import ImageCms

    is_lab = picture.mode == "LAB"
    try:
        profile: Any = ImageCms.createProfile("LAB") if is_lab else io.BytesIO(picture.info["icc_profile"])
        transform = ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), picture.mode, "RGB")
    except ImageCms.PyCMSError as error:
        raise ValueError(f"its colour profile is damaged: {error}") from error
    return transform.apply(picture)


def opaque(picture: Image) -> Image:
    """In RGB, laid on white, or on black if nothing would show on white."""
    from PIL import Image

    if picture.mode != "RGBA":
        return picture

    def laid_on(colour: str) -> Image.Image:
        return Image.alpha_composite(Image.new("RGBA", picture.size, colour), picture).convert("RGB")

    on_white = laid_on("white")
    if np.asarray(on_white).min() < _PALEST_INK:
        return on_white
    on_black = laid_on("black")
    return on_black if np.asarray(on_black).max() >= _PALEST_INK // 2 else on_white


def channels_last(array: Array) -> Array | None:
    """The first image of an array as [height, width, channels]; None where the array holds no image."""
    image = array[0] if array.ndim == 4 and array.size else array
    if image.ndim == 2:
        image = image[..., None]
    elif image.ndim == 3 and image.shape[2] not in CHANNEL_MODES:
        image = image.transpose(1, 2, 0)
    return image if image.ndim == 3 and image.size and image.shape[2] in CHANNEL_MODES else None


def likely_span(values: Array) -> Span:
    """The first of the usual ranges that holds the values, or else their own."""
    finite = values[np.isfinite(values)]
    least, most = (float(finite.min()), float(finite.max())) if finite.size else (0, 0)
    # Networks and filters overshoot their nominal range a little.
    spans, slack = (_INTEGER_SPANS, 0.0) if values.dtype.kind in "iu" else (FLOAT_SPANS, 0.25)
    fitting = (
        (low, high)
        for low, high in spans
        if low - (high - low) * slack <= least and most <= high + (high - low) * slack
    )
    return next(fitting, (least, max(most, least + 1)))


def as_picture(array: Array, span: Span | None = None) -> Image:
    from PIL import Image

    image = channels_last(array)
    if image is None or image.dtype.kind not in "biuf":
        raise CommandError(
            f"{array.dtype}{list(array.shape)} is no picture, which has rows, columns and 1, 3 or 4 channels"
        )
    black, white = span or likely_span(image)
    levels = np.nan_to_num((image.astype(np.float64) - black) / (white - black))
    pixels = np.rint(levels.clip(0, 1) * 255).astype(np.uint8)
    return Image.fromarray(pixels[..., 0]).convert("RGB") if image.shape[2] == 1 else Image.fromarray(pixels)


def readable_suffixes() -> set[str]:
    from PIL import Image

    # pillow also has stubs for HDF5 and video, whose files are no pictures.
    return {
        suffix
        for suffix, name in Image.registered_extensions().items()
        if name in Image.OPEN and Image.MIME.get(name, "").startswith("image/")
    }


def format_of(path: str) -> str:
    from PIL import Image

    name = Image.registered_extensions().get(Path(path).suffix.lower())
    if name is None or name not in Image.SAVE:
        raise CommandError(f"{path}: the name must end in a known format, such as .png")
    return name


def encoded(picture: Image, path: str) -> bytes:
    """In the format that `path` names."""
    content = io.BytesIO()
    content.name = path  # Some formats have variants that go by the suffix.
    try:
        picture.save(content, format_of(path))
    except (OSError, ValueError) as error:
        raise CommandError(f"{path}: the picture cannot be stored in this format: {error}") from error
    return content.getvalue()
