"""Reading the user's input files, and packing arrays as NumPy does."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from clbackend.cli.common import CommandError
from clbackend.cli.pictures import read_picture
from clbackend.cli.sounds import Sound, is_wav
from clbackend.ir.values import Array

if TYPE_CHECKING:
    from PIL.Image import Image

_NUMPY_MAGIC = (b"\x93NUMPY", b"PK\x03\x04")


def read(path: str) -> Image | Sound | Array | dict[str, Array]:
    """A picture, a sound, a .npy file's array or a .npz file's arrays, by content and not by name."""
    with open(path, "rb") as opened:
        file: BinaryIO = opened if opened.seekable() else io.BytesIO(opened.read())
        start = file.read(12)
        file.seek(0)
        if is_wav(start):
            return Sound(path, None if file is opened else file.read())
        return _read_arrays(file, path) if start.startswith(_NUMPY_MAGIC) else read_picture(file, path)


def _read_arrays(file: BinaryIO, path: str) -> Array | dict[str, Array]:
    try:
        loaded = np.load(file, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        return {name: np.asarray(array) for name, array in loaded.items()}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise CommandError(f"{path}: not a readable .npy or .npz file: {error}") from error


def as_npy(array: Array) -> bytes:
    np.save(content := io.BytesIO(), array, allow_pickle=False)
    return content.getvalue()


def as_npz(arrays: Mapping[str, Array]) -> bytes:
    # np.savez takes names as keywords, so it cannot store a tensor called "file".
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array, allow_pickle=False)
    return content.getvalue()
