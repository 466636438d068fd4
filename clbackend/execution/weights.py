"""A model's constants and state on the device."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from clbackend.finalizers import WeakKeys
from clbackend.ir.state import Variable, VariableKey
from clbackend.ir.values import CACHE_LINE, UINT8, Array, Value, round_up
from clbackend.runtime.cache import digest_of
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.memory import Block, Place, as_bytes

_STAGED_BYTES = 2**20  # Smaller constants travel together.


@dataclass
class _Adopted:
    nbytes: int
    digest: str = ""


class States(dict[VariableKey, Block]):
    """Each variable gets its memory when it is first used."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def block(self, variable: Variable) -> Block:
        if variable.key not in self:
            self[variable.key] = self._engine.pool.allocate_from(variable.initial_contents())
        return self[variable.key]


class WeightStore:
    """Holds each constant once, for as long as some executable uses it. Only a missing one is computed.

    `release_pages` is called between transfers, to give back the memory of the file that has been read.
    """

    def __init__(self, engine: Engine, release_pages: Callable[[], None] = lambda: None) -> None:
        self._engine, self._release_pages = engine, release_pages
        self._places: dict[Hashable, tuple[weakref.ref[Block], int]] = {}
        # Those of earlier loads have no keys. They are here by block and offset.
        self._adopted: WeakKeys[Block, dict[int, _Adopted]] = WeakKeys()

    def adopt(self, places: Iterable[Place], sizes: Iterable[int]) -> None:
        """Note weights that are on the device already, so that no later compilation brings them again."""
        for (block, offset), nbytes in zip(places, sizes, strict=True):
            if block not in self._adopted:
                self._adopted[block] = {}
            self._adopted[block].setdefault(offset, _Adopted(nbytes))

    def constants(self, values: Iterable[Value]) -> list[Place]:
        """The missing ones are uploaded together, into as few buffers as will hold them."""
        known = {key: (block, at) for key, (ref, at) in self._places.items() if (block := ref())}
        keys = {value: value.contents.key for value in values if value.contents}
        missing = {key: value for value, key in keys.items() if key not in known}
        known |= self._twins(missing)
        missing = {key: value for key, value in missing.items() if key not in known}
        for offsets, nbytes in self._bundles(missing.values()):
            block = self._engine.upload_pieces(nbytes, self._transfers(offsets))
            known |= {keys[value]: (block, offset) for value, offset in offsets.items()}
        self._places = {key: (weakref.ref(block), at) for key, (block, at) in known.items()}
        return [known[key] for key in keys.values()]

    def _twins(self, missing: Mapping[Hashable, Value]) -> dict[Hashable, Place]:
        """The adopted weights that have the same bytes."""
        wanted, places = {value.type.static_nbytes for value in missing.values()}, {}
        for block in self._adopted:
            for offset, weight in self._adopted[block].items():
                if weight.nbytes in wanted:
                    pieces = self._engine.download_pieces(block, offset, weight.nbytes)
                    weight.digest = weight.digest or digest_of(pieces)
                    places[weight.nbytes, weight.digest] = block, offset
        sizes, twins = {nbytes for nbytes, _ in places}, {}
        for key, value in missing.items():
            if value.type.static_nbytes in sizes:
                digest = digest_of(piece for _, piece in _pieces({value: 0}))
                self._release_pages()
                if place := places.get((value.type.static_nbytes, digest)):
                    twins[key] = place
        return twins

    def _bundles(self, values: Iterable[Value]) -> Iterator[tuple[dict[Value, int], int]]:
        target, end = self._engine.target, 0
        room = -1 if target.exact_buffers else min(target.max_allocation, 2**31)
        offsets: dict[Value, int] = {}
        for value in values:
            start = round_up(end, CACHE_LINE)
            if offsets and start + value.type.static_nbytes > room:
                yield offsets, end
                offsets, start = {}, 0
            offsets[value], end = start, start + value.type.static_nbytes
        if offsets:
            yield offsets, end

    def _transfers(self, offsets: Mapping[Value, int]) -> Iterator[tuple[int, Array]]:
        staged, start = bytearray(), 0
        for offset, piece in _pieces(offsets):
            if len(staged) + piece.size > _STAGED_BYTES:
                yield start, np.frombuffer(staged, UINT8)
                staged, start = bytearray(), offset
                self._release_pages()
            if piece.size > _STAGED_BYTES:
                yield offset, piece
                start += piece.size
            else:
                staged += bytes(offset - start - len(staged)) + piece.tobytes()
        yield start, np.frombuffer(staged, UINT8)


def _pieces(offsets: Mapping[Value, int]) -> Iterator[tuple[int, Array]]:
    for value, start in offsets.items():
        assert value.contents is not None
        offset = start
        for piece in value.contents.pieces():
            yield offset, as_bytes(np.require(piece, None, "C"))
            offset += piece.nbytes
        assert offset - start == value.type.static_nbytes, value
