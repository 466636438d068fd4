"""ONNX's element types, and the contents of its constants, within the file or beside it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from clbackend.errors import ModelError, UnsupportedError
from clbackend.importers.mapping import Content, private_copy
from clbackend.importers.source import Extent, ModelSource
from clbackend.ir.constants import Constant
from clbackend.ir.dtypes import packed, packed_size, unpacked
from clbackend.ir.sizes import Length
from clbackend.ir.values import CACHE_LINE, COMPLEX64, UINT8, Array, DType, Shape, TensorType, round_up
from clbackend.limits import MAX_FILE_BYTES, check_indexable, check_limit
from clbackend.ops.elementwise.base import CONVERTIBLE
from clbackend.text import printable

DTYPES: dict[int, DType] = {helper.np_dtype_to_tensor_dtype(it): it for it in CONVERTIBLE if it != COMPLEX64}
_IN_PLACE, _GATHERED, _EXTERNAL = range(3)


def type_name(code: int) -> str:
    return str(TensorProto.DataType.Name(code)) if code in TensorProto.DataType.values() else f"type {code}"


class Weights:
    """Finds each constant in one of three blocks, so that the model need not stay parsed.

    Those are the file's `content`, for the tensors whose `places` in it are known; the others that the file
    holds; and the external ones.
    """

    def __init__(self, content: Content, places: Sequence[tuple[TensorProto, range]]) -> None:
        self.blocks = [content]
        self._places = {id(tensor): (tensor, place) for tensor, place in places}
        self._sizes = [0, 0, 0]
        self._own: list[tuple[TensorProto, int]] = []
        self._extents: list[Extent] = []

    def add(self, tensor: TensorProto) -> Constant:
        """Its contents can be read after `finish`."""
        described = TensorType(_shape_of(tensor), DTYPES[tensor.data_type])
        check_indexable(_named(tensor), described)
        nbytes = packed_size(int(described.size), described.dtype)
        if tensor.data_location == TensorProto.EXTERNAL:
            block, start = _EXTERNAL, self._sizes[_EXTERNAL]
            self._extents.append(_extent_of(tensor, nbytes))
        elif id(tensor) in self._places:
            _, place = self._places[id(tensor)]
            block, start = _IN_PLACE, place.start
            _check_length(tensor, len(place), nbytes)
        else:
            block, start = _GATHERED, self._sizes[_GATHERED]
            self._own.append((tensor, nbytes))
        self._sizes[block] += round_up(nbytes, CACHE_LINE)
        check_limit("the model", sum(self._sizes), "bytes of constants", MAX_FILE_BYTES)
        return Constant(
            partial(self._pieces, block, start, nbytes, described), ("weights", block, start, nbytes)
        )

    def finish(self, source: ModelSource) -> None:
        self.blocks.append(private_copy(self._own_chunks, self._sizes[_GATHERED]))
        if self._extents:
            self.blocks.append(source.external_data(self._extents).content)
        self._own, self._places = [], {}

    def _own_chunks(self) -> Iterator[bytes]:
        for tensor, nbytes in self._own:
            yield from (*_stored(tensor, nbytes), bytes(-nbytes % CACHE_LINE))

    def _pieces(self, block: int, start: int, nbytes: int, described: TensorType) -> list[Array]:
        stored = np.frombuffer(self.blocks[block], UINT8, nbytes, start)
        return [unpacked(stored, described.dtype)[: described.size]]


def _extent_of(tensor: TensorProto, nbytes: int) -> Extent:
    entries = {it.key: it.value for it in tensor.external_data}
    try:
        offset, length = int(entries.get("offset", 0)), int(entries.get("length", nbytes))
    except ValueError as error:
        raise ModelError(f"{_named(tensor)} has external data that cannot be read: {error}") from error
    if length != nbytes:
        raise ModelError(
            f"{_named(tensor)} has {length} bytes of external data, which do not hold its {nbytes}"
        )
    return Extent(_named(tensor), str(entries.get("location", "")), offset, nbytes)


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


def _stored(tensor: TensorProto, nbytes: Length) -> Iterator[bytes]:
    try:
        is_raw = tensor.HasField("raw_data") or tensor.data_location == TensorProto.EXTERNAL
        stored = tensor.raw_data if is_raw else packed(numpy_helper.to_array(tensor)).tobytes()
    except (TypeError, ValueError) as error:
        raise ModelError(f"{_named(tensor)} is damaged: {error}") from error
    _check_length(tensor, len(stored), int(nbytes))
    yield stored


def _check_length(tensor: TensorProto, held: int, nbytes: int) -> None:
    if held != nbytes:
        raise ModelError(f"{_named(tensor)} holds {held} bytes, and should hold {nbytes}")
