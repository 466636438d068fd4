"""Reading and writing the user's pictures and arrays. pillow is imported at first use."""

from __future__ import annotations

import os
import zipfile
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from clbackend.cli.common import CommandError
from clbackend.values import Array

if TYPE_CHECKING:
    from PIL.Image import Image

_NUMPY_MAGIC = (b"\x93NUMPY", b"PK\x03\x04")
CHANNEL_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def read(path: str) -> Image | Array | dict[str, Array]:
    """A picture, a .npy file's array or a .npz file's arrays, by what the file holds and not by its name."""
    with open(path, "rb") as file:
        holds_arrays = file.read(8).startswith(_NUMPY_MAGIC)
    return _read_arrays(path) if holds_arrays else _read_picture(path)


def _read_arrays(path: str) -> Array | dict[str, Array]:
    try:
        with open(path, "rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            return {name: np.asarray(array) for name, array in loaded.items()}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise CommandError(f"{path}: not a readable .npy or .npz file: {error}") from error


def _read_picture(path: str) -> Image:
    """Upright, in RGB or RGBA."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        with Image.open(path) as opened:
            picture = ImageOps.exif_transpose(opened)
        # pillow would clip these deeper modes to 8 bits, where they need scaling.
        if picture.mode.startswith("I;16"):
            return as_picture(np.asarray(picture) / 65535)
        if picture.mode in ("I", "F"):
            return as_picture(np.asarray(picture))
        if picture.mode == "LAB":
            from PIL import ImageCms

            profiles = ImageCms.createProfile("LAB"), ImageCms.createProfile("sRGB")
            return ImageCms.buildTransform(*profiles, "LAB", "RGB").apply(picture)
        return picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    except UnidentifiedImageError:
        raise CommandError(f"{path}: neither a picture nor a .npy or .npz file") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise CommandError(f"{path}: cannot read the picture: {error}") from error


def channels_last(array: Array) -> Array | None:
    """The first image of an array as [height, width, channels]; None where the array holds no image."""
    image = array[0] if array.ndim == 4 and array.size else array
    if image.ndim == 2:
        image = image[..., None]
    elif image.ndim == 3 and image.shape[2] not in CHANNEL_MODES:
        image = image.transpose(1, 2, 0)
    return image if image.ndim == 3 and image.size and image.shape[2] in CHANNEL_MODES else None


def as_picture(array: Array) -> Image:
    """Values may run from 0 to 1, from -1 to 1 or from 0 to 255; any others are stretched to fit."""
    from PIL import Image

    image = channels_last(array)
    if image is None or image.dtype.kind not in "biuf":
        raise CommandError(
            f"{array.dtype}{list(array.shape)} is no picture, which has rows, columns and 1, 3 or 4 channels"
        )
    if image.dtype != np.uint8:
        real = np.nan_to_num(image.astype(np.float64), posinf=0, neginf=0)
        least, most = real.min(), real.max()
        # Networks overshoot their nominal range a little.
        fitting = (
            (low, high)
            for low, high in ((0, 1), (-1, 1), (0, 255))
            if low - (high - low) / 4 <= least and most <= high + (high - low) / 4
        )
        low, high = next(fitting, (least, max(most, least + 1)))
        image = np.rint(np.clip((real - low) / (high - low), 0, 1) * 255).astype(np.uint8)
    return Image.fromarray(image[..., 0]).convert("RGB") if image.shape[2] == 1 else Image.fromarray(image)


def check_writable(path: str) -> None:
    """Fail before the work is done, not after."""
    folder = Path(path).absolute().parent
    if os.path.isdir(path):
        raise CommandError(f"{path}: is a folder")
    if not folder.is_dir():
        raise CommandError(f"{path}: the folder {folder} does not exist")
    if not os.access(path if os.path.exists(path) else folder, os.W_OK):
        raise CommandError(f"{path}: cannot be written")


def check_picture_path(path: str) -> None:
    from PIL import Image

    check_writable(path)
    if Image.registered_extensions().get(Path(path).suffix.lower()) not in Image.SAVE:
        raise CommandError(f"{path}: the name must end in a known format, such as .png")


def write_arrays(path: str, arrays: dict[str, Array]) -> None:
    # np.savez takes names as keywords, so it cannot store a tensor called "file".
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array, allow_pickle=False)
