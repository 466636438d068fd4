"""Read a model of any format into a checked `ModelFile`, and translate that into a Module."""

from __future__ import annotations

import os
from functools import partial
from itertools import chain
from pathlib import Path

from clbackend import limits
from clbackend.errors import Error, ModelError, UnsupportedError
from clbackend.importers.identify import HEAD_BYTES, identify
from clbackend.importers.mapping import LEAST_MAPPED_BYTES, Content, mapped_copy
from clbackend.importers.model_file import ModelFile
from clbackend.importers.tflite import importer as tflite_importer
from clbackend.importers.tflite import reader as tflite_reader
from clbackend.ir.module import Module
from clbackend.text import printable

PathOrBytes = str | os.PathLike[str] | bytes | bytearray | memoryview

_CHUNK_BYTES = 2**20


def read_model(path_or_bytes: PathOrBytes) -> ModelFile:
    """Whatever the bytes, this returns a model or raises `ModelError` or `UnsupportedError`.

    Operators and tensor types that cannot run are only named here, so that the caller can list them all.
    """
    if isinstance(path_or_bytes, bytes | bytearray | memoryview):
        # Constants are views of the content, so a buffer that the caller could change is copied.
        return _parse(_private_copy(path_or_bytes), None)
    if not isinstance(path_or_bytes, str | os.PathLike):
        raise ModelError(f"a model is a path or bytes, not {type(path_or_bytes).__name__}")
    path = os.fsdecode(path_or_bytes)
    try:
        return _parse(_read_file(path), Path(path).absolute())
    except (ModelError, UnsupportedError) as error:
        raise type(error)(f"{printable(path, limit=400)}: {error}") from error.__cause__


def import_module(file: ModelFile) -> Module:
    if file.format != "onnx":
        return tflite_importer.import_module(file)
    from clbackend.importers.onnx import importer

    return importer.import_module(file)


def _parse(content: Content, path: Path | None) -> ModelFile:
    if (format_name := identify(content[:HEAD_BYTES])) != "onnx":
        return tflite_reader.parse(content, format_name)
    try:
        from clbackend.importers.onnx import reader
    except ModuleNotFoundError as error:
        raise UnsupportedError(
            f"reading ONNX needs the package {error.name}: run pip install '.[onnx]' in a clone of clbackend"
        ) from error
    return reader.parse(content, path)


def _private_copy(given: bytes | bytearray | memoryview) -> Content:
    view = memoryview(given)
    is_large = view.nbytes >= LEAST_MAPPED_BYTES and view.c_contiguous
    return (is_large and mapped_copy([view])) or bytes(given)


def _read_file(path: str) -> Content:
    try:
        with open(path, "rb") as file:
            # Look before reading it all: the wrong file may be huge, or endless.
            head = file.read(HEAD_BYTES)
            identify(head)
            size = os.fstat(file.fileno()).st_size
            limits.check_limit("the file", size, "bytes", limits.MAX_FILE_BYTES)
            if size >= LEAST_MAPPED_BYTES:
                if mapped := mapped_copy(chain([head], iter(partial(file.read, _CHUNK_BYTES), b""))):
                    return mapped
                file.seek(len(head))
            return head + file.read()
    except Error:
        raise
    except (OSError, ValueError) as error:
        raise ModelError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from error
