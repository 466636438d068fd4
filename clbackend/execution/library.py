"""A model's compilations from earlier loads: those that linger on the device, and those in the store."""

from __future__ import annotations

import logging
import weakref
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple, TypeVar

import numpy as np

from clbackend.compiler.guard import Guard, Order
from clbackend.execution.executable import Compilation, bytes_held
from clbackend.execution.weights import WeightStore
from clbackend.importers.snapshot import chunks_of
from clbackend.importers.source import ModelSource
from clbackend.ir.values import UINT8, Array
from clbackend.kernels.variants import Selector
from clbackend.runtime.cache import key_of
from clbackend.runtime.opencl.building import BuildError
from clbackend.runtime.opencl.devices import Device
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.memory import Block, Place
from clbackend.runtime.opencl.programs import Source
from clbackend.runtime.store import Store, code_digest, in_setting
from clbackend.storable import NotStorableError, decode, encode, storable
from clbackend.threads import read_ahead

log = logging.getLogger("clbackend")

Found = TypeVar("Found")

_MOST_LISTED = 32  # Compilations of one function with the same free axes.


@storable
class Bundle(NamedTuple):
    """One block of packed weights in the store."""

    key: str
    nbytes: int
    checksum: int


@storable
class Stored(NamedTuple):
    """A compilation, with names in place of what lives on the device."""

    encoded: Array  # The bytes of its guard and recipe.
    source: Source
    output_indices: Sequence[int]
    bundles: list[Bundle]
    weights: list[tuple[int, int]]  # Each one's bundle, by position, and its offset there.


def setting_of(device: Device, selector: Selector) -> str:
    """A digest of all that decides a compilation, apart from the model and its precision."""
    target = replace(selector.target, use_fp16=False)
    if target.is_cpu:  # The cores are free, and the memory decides only what is checked again.
        target = replace(target, compute_units=1, max_allocation=0)
    else:  # PoCL's limit follows the machine's memory, and above 2 GiB decides nothing.
        target = replace(target, max_allocation=min(target.max_allocation, 2**31))
    return key_of(code_digest(), device.identity, repr(target), repr(sorted(selector.tuned.items())))[:16]


class Library:
    """For one model, engine and selector. One thread at a time may use it."""

    def __init__(self, source: ModelSource, engine: Engine, selector: Selector, weights: WeightStore) -> None:
        self._source, self._engine, self._selector, self._weights = source, engine, selector, weights
        self._setting, self._store = setting_of(engine.device, selector), source.store
        self._key = key_of(source.key, self._setting, repr(selector.target.use_fp16))
        self._blocks: dict[Bundle, weakref.ref[Block]] = {}
        self._bundle_numbers = count()

    def find(self, order: Order) -> Compilation | None:
        """One that serves the call, and has the same free axes."""
        loaded = self._engine.pool.loaded
        on_device: list[Compilation] = [it for it in loaded if loaded[it] == self._key]
        found = _best([(it.guard, it) for it in on_device if _kind(it.guard.order) == _kind(order)], order)
        if found is None and self._store and (key := _best(self._listed(self._store, order), order)):
            found = self._load(self._store, key)
        if found:
            self._weights.adopt(found.weights, found.recipe.weight_bytes)
        return found

    def add(self, compilation: Compilation) -> Compilation:
        """Gives it back as a later process would get it, with no tie to the compiler or the file."""
        try:
            encoded = encode((compilation.guard, compilation.recipe))
        except NotStorableError:
            log.info("a compilation cannot be stored", exc_info=True)
            return compilation
        guard, recipe = decode(encoded)
        compilation = replace(compilation, guard=guard, recipe=recipe)
        # A build that failed may have met a full disk, and should be tried again.
        if self._store and not self._selector.has_fallen_back:
            self._save(self._store, compilation, encoded)
        return compilation

    def save_ahead(self, order: Order, weights: Sequence[Place]) -> None:
        """Use the wait for a build to write what is large. It would otherwise be written afterwards."""
        if self._store and self._saved_bundles(self._store, order, weights) is not None:
            self._source.keep(self._store)

    def let_linger(self, compilations: Iterable[Compilation]) -> None:
        """Keep them on the device for the next load, even if this model is dropped."""
        pool = self._engine.pool
        kept = list(dict.fromkeys([*pool.lingering.get(self._key, ()), *compilations]))
        for compilation in kept:
            pool.loaded[compilation] = self._key
        pool.let_linger(self._key, kept, bytes_held(kept))

    def end_lingering(self) -> None:
        self._engine.pool.let_linger(self._key, None, 0)

    def _list_key(self, order: Order) -> str:
        return in_setting(self._setting, key_of(self._key, repr(_kind(order))))

    def _recipe_key(self, order: Order) -> str:
        return key_of(self._list_key(order), repr(order.numbers))

    def _listed(self, store: Store, order: Order) -> list[tuple[Guard, str]]:
        return list(store.record(self._list_key(order)) or ())

    def _save(self, store: Store, compilation: Compilation, encoded: bytes) -> None:
        guard = compilation.guard
        if (bundles := self._saved_bundles(store, guard.order, compilation.weights)) is None:
            return
        key, positions = self._recipe_key(guard.order), {block: at for at, block in enumerate(bundles)}
        weights = [(positions[block], offset) for block, offset in compilation.weights]
        source, outputs = compilation.program.source, compilation.output_indices
        stored = Stored(np.frombuffer(encoded, UINT8), source, outputs, [*bundles.values()], weights)
        store.put_record(key, encode(stored))
        others = [entry for entry in self._listed(store, guard.order) if entry[1] != key]
        store.put_record(self._list_key(guard.order), encode([*others, (guard, key)][-_MOST_LISTED:]))

    def _saved_bundles(
        self, store: Store, order: Order, weights: Sequence[Place]
    ) -> dict[Block, Bundle] | None:
        """None if there is no room."""
        blocks = dict.fromkeys(block for block, _ in weights)
        if not store.has_room(self._source.nbytes + sum(block.nbytes for block in blocks)):
            return None
        return {block: self._saved_bundle(store, order, block) for block in blocks}

    def _saved_bundle(self, store: Store, order: Order, block: Block) -> Bundle:
        """An earlier compilation may have brought it."""
        for bundle, reference in self._blocks.items():
            if reference() is block and store.has(bundle.key):
                return bundle
        key, checksum = key_of(self._recipe_key(order), str(next(self._bundle_numbers))), _Checksum()
        store.put_chunks(key, checksum.over(self._engine.download_pieces(block, 0, block.nbytes)))
        return self._note(Bundle(key, block.nbytes, checksum.value), block)

    def _load(self, store: Store, key: str) -> Compilation | None:
        stored: Stored | None = store.record(key)
        if stored is None:
            return None
        blocks = []
        for bundle in stored.bundles:
            if (block := self._loaded_bundle(store, bundle)) is None:
                return None
            blocks.append(block)
        try:
            program = self._engine.programs.of_source(stored.source, self._selector.target)
        except BuildError:
            return None
        weights = [(blocks[position], offset) for position, offset in stored.weights]
        guard, recipe = decode(stored.encoded.tobytes())
        return Compilation(guard, recipe, program, weights, stored.output_indices)

    def _loaded_bundle(self, store: Store, bundle: Bundle) -> Block | None:
        if (reference := self._blocks.get(bundle)) and (block := reference()):
            return block
        if bundle.nbytes > self._engine.target.max_allocation or (file := store.open(bundle.key)) is None:
            return None
        checksum = _Checksum()
        with file, suppress(OSError):
            chunks = read_ahead(checksum.over(chunks_of(file, 0, bundle.nbytes)))
            block = self._engine.upload_pieces(bundle.nbytes, _with_offsets(chunks))
            if (file.tell(), checksum.value) == (bundle.nbytes, bundle.checksum):
                self._note(bundle, block)
                return block
        log.debug("ignoring the damaged cache entry %s", file.name)
        return None

    def _note(self, bundle: Bundle, block: Block) -> Bundle:
        self._blocks = {other: reference for other, reference in self._blocks.items() if reference()}
        self._blocks[bundle] = weakref.ref(block)
        return bundle


class _Checksum:
    """It need only find damage, and reading weights must not wait for it."""

    value = 0

    def over(self, chunks: Iterable[Any]) -> Iterator[Any]:
        for chunk in chunks:
            self.value = zlib.crc32(chunk, self.value)
            yield chunk


def _with_offsets(chunks: Iterable[memoryview]) -> Iterator[tuple[int, Array]]:
    offset = 0
    for chunk in chunks:
        yield offset, np.frombuffer(chunk, UINT8)
        offset += len(chunk)


def _kind(order: Order) -> object:
    return order.function, sorted(order.free), list(order.contents)


def _best(candidates: Sequence[tuple[Guard, Found]], order: Order) -> Found | None:
    """That which was made for this very call, or else the first that serves it."""
    numbers = [*map(tuple, order.numbers)]
    serving = [(guard, found) for guard, found in candidates if guard.lengths_for(numbers) is not None]
    serving.sort(key=lambda candidate: [*map(tuple, candidate[0].order.numbers)] != numbers)
    return serving[0][1] if serving else None
