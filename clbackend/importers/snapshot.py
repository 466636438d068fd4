"""A model's bytes as they were at its load, whatever happens to its files afterwards."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import cycle
from typing import Any, BinaryIO

from clbackend.errors import ModelError
from clbackend.finalizers import OnDrop
from clbackend.importers.mapping import CHUNK_BYTES, LEAST_MAPPED_BYTES, Content, private_copy, release_pages
from clbackend.runtime.cache import digest_of
from clbackend.runtime.store import Store, has_entry_of_size
from clbackend.threads import cached_property, read_ahead

Read = Callable[[], Iterable[Any]]  # Gives the bytes in chunks, each valid until the next but one.
_COPY = "file"


class Snapshot:
    """A warm start needs only their digest. If they are large, a copy in the store stands by for later."""

    def __init__(self, read: Read, nbytes: int, store_of: Callable[[str], Store] | None = None) -> None:
        self.nbytes, self._read = nbytes, read
        self._needs_keeping = bool(store_of) and nbytes >= LEAST_MAPPED_BYTES
        if store_of and self._needs_keeping and has_entry_of_size(nbytes):  # Or it is read twice in vain.
            digest = digest_of(read_ahead(read()))
            if copy := store_of(digest).open(_COPY):
                self.digest, self._copy, self._closer = digest, copy, OnDrop(copy.close)
                self._needs_keeping = False
                return
        self.content = private_copy(self._read_and_hash if self._needs_keeping else read, nbytes)
        del self._read  # It may hold the caller's own bytes.

    @cached_property
    def digest(self) -> str:
        return digest_of(_chunks(self.content))

    @cached_property
    def content(self) -> Content:
        """From the store's copy, or from the files again if that is damaged."""
        for read in (partial(chunks_of, self._copy), self._read):
            content = private_copy(read, self.nbytes)
            if digest_of(_chunks(content)) == self.digest:
                return content
            self._needs_keeping = True
        raise ModelError(
            "the model has changed since it was loaded, and the cache's copy is damaged; load it again"
        )

    def _read_and_hash(self) -> Iterable[Any]:
        """In another thread, while this one writes the copy."""

        def hashed() -> Iterator[Any]:
            hasher = hashlib.sha256()
            for chunk in self._read():
                hasher.update(chunk)
                yield chunk
            self.digest = hasher.hexdigest()

        return read_ahead(hashed())

    def keep(self, store: Store) -> None:
        if self._needs_keeping:
            store.put_chunks(_COPY, _chunks(self.content))
            self._needs_keeping = False


def _chunks(content: Content) -> Iterator[bytes]:
    """Holds few of a mapping's pages at a time."""
    for start in range(0, len(content), CHUNK_BYTES):
        yield content[start : start + CHUNK_BYTES]
        release_pages(content)


def chunks_of(file: BinaryIO, start: int = 0, nbytes: float = float("inf")) -> Iterator[memoryview]:
    """Each is overwritten by the next but one. They end early if the file does."""
    file.seek(start)
    for buffer in cycle(memoryview(bytearray(int(min(CHUNK_BYTES, nbytes)))) for _ in range(2)):
        if not (count := file.readinto(buffer[: int(min(len(buffer), nbytes))])):  # type: ignore[attr-defined]
            return
        nbytes -= count
        yield buffer[:count]
