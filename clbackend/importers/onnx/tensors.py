"""ONNX's element types, and the contents of its constants, within the file or beside it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from clbackend.errors import ModelError, UnsupportedError
from clbackend.importers.mapping import LEAST_MAPPED_BYTES, Content, mapped_copy
from clbackend.ir.constants import Constant
from clbackend.ir.dtypes import packed, packed_size, unpacked
from clbackend.ir.values import CACHE_LINE, COMPLEX64, UINT8, Array, DType, Shape, TensorType
from clbackend.limits import MAX_FILE_BYTES, check_limit
from clbackend.ops.elementwise.base import CONVERTIBLE
from clbackend.ops.operator import check_indexable
from clbackend.text import printable

DTYPES: dict[int, DType] = {helper.np_dtype_to_tensor_dtype(it): it for it in CONVERTIBLE if it != COMPLEX64}
_CHUNK_BYTES = 2**24


def type_name(code: int) -> str:
    return str(TensorProto.DataType.Name(code)) if code in TensorProto.DataType.values() else f"type {code}"


class Weights:
    """Gathers all constants into one block, so that the parsed file need not be kept."""

    def __init__(self, path: Path | None) -> None:
        self.content: Content = b""
        self._path, self._size = path, 0
        self._sources: list[Callable[[], Iterator[bytes]]] = []

    def add(self, tensor: TensorProto) -> Constant:
        """Its contents can be read after `finish`."""
        described = TensorType(_shape_of(tensor), DTYPES[tensor.data_type])
        check_indexable(_named(tensor), described)
        nbytes, start = packed_size(described.size, described.dtype), self._size
        self._size += nbytes + -nbytes % CACHE_LINE
        check_limit("the model", self._size, "bytes of constants", MAX_FILE_BYTES)
        if tensor.data_location == TensorProto.EXTERNAL:
            self._sources.append(partial(_read, *self._place_of(tensor, nbytes), nbytes))
        else:
            self._sources.append(partial(_stored, tensor, nbytes))
        self._sources.append(lambda: iter([bytes(-nbytes % CACHE_LINE)]))
        return Constant(partial(self._pieces, start, nbytes, described), ("weights", start, nbytes))

    def finish(self) -> None:
        def chunks() -> Iterator[bytes]:
            return (chunk for source in self._sources for chunk in source())

        self.content = (self._size >= LEAST_MAPPED_BYTES and mapped_copy(chunks())) or b"".join(chunks())
        self._sources = []

    def _pieces(self, start: int, nbytes: int, described: TensorType) -> list[Array]:
        return [
            unpacked(np.frombuffer(self.content, UINT8, nbytes, start), described.dtype)[: described.size]
        ]

    def _place_of(self, tensor: TensorProto, nbytes: int) -> tuple[Path, int]:
        entries = {it.key: it.value for it in tensor.external_data}
        location = str(entries.get("location", ""))
        owner = f"{_named(tensor)} is stored in '{printable(location)}'"
        if self._path is None:
            raise ModelError(f"{owner}, so the model must be loaded by its path")
        try:
            # A download cache keeps both the model and its data as links into one other folder.
            folders = self._path.parent.resolve(), self._path.resolve().parent
            path = (self._path.parent / location).resolve()
            if Path(location).is_absolute() or not any(map(path.is_relative_to, folders)):
                raise ModelError(f"{owner}, which is outside the model's folder")
            if not path.is_file():
                raise ModelError(f"{owner}, and there is no such file beside the model")
            offset, length, size = (
                int(entries.get("offset", 0)),
                int(entries.get("length", nbytes)),
                path.stat().st_size,
            )
        except ModelError:
            raise
        except (OSError, RuntimeError, ValueError) as error:
            raise ModelError(f"{owner}, which cannot be read: {error}") from error
        if length != nbytes or not 0 <= offset <= size - nbytes:
            raise ModelError(f"{owner}, whose {size} bytes do not hold its {nbytes} at offset {offset}")
        return path, offset


def small_array(tensor: TensorProto) -> Array:
    """An attribute's contents."""
    if tensor.data_type not in DTYPES:
        raise UnsupportedError(f"tensors of type {type_name(tensor.data_type)} are not supported")
    shape, dtype = _shape_of(tensor), DTYPES[tensor.data_type]
    (stored,) = _stored(tensor, packed_size(math.prod(shape), dtype))
    return unpacked(np.frombuffer(stored, UINT8), dtype)[: math.prod(shape)].reshape(shape)


def _named(tensor: TensorProto) -> str:
    return f"tensor '{printable(str(tensor.name))}'"


def _shape_of(tensor: TensorProto) -> Shape:
    if min(tensor.dims, default=0) < 0:
        raise ModelError(f"{_named(tensor)} has a negative length")
    return tuple(tensor.dims)


def _stored(tensor: TensorProto, nbytes: int) -> Iterator[bytes]:
    try:
        is_raw = tensor.HasField("raw_data") or tensor.data_location == TensorProto.EXTERNAL
        stored = tensor.raw_data if is_raw else packed(numpy_helper.to_array(tensor)).tobytes()
    except (TypeError, ValueError) as error:
        raise ModelError(f"{_named(tensor)} is damaged: {error}") from error
    if len(stored) != nbytes:
        raise ModelError(f"{_named(tensor)} holds {len(stored)} bytes, and should hold {nbytes}")
    yield stored


def _read(path: Path, offset: int, nbytes: int) -> Iterator[bytes]:
    for start in range(0, nbytes, _CHUNK_BYTES):
        wanted = min(nbytes - start, _CHUNK_BYTES)
        try:
            chunk = np.fromfile(path, UINT8, wanted, offset=offset + start).tobytes()
        except OSError as error:
            raise ModelError(f"'{printable(path.name)}' cannot be read: {error.strerror}") from error
        if len(chunk) != wanted:
            raise ModelError(f"'{printable(path.name)}' was cut short while it was read")
        yield chunk
