"""Where a model comes from: a file, with any external data beside it, or bytes."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from clbackend import limits
from clbackend.errors import Error, ModelError, UnsupportedError
from clbackend.importers.identify import HEAD_BYTES, identify
from clbackend.importers.snapshot import Read, Snapshot, chunks_of
from clbackend.ir.definitions import DEFINED
from clbackend.ir.values import CACHE_LINE, round_up
from clbackend.runtime.cache import key_of
from clbackend.runtime.store import Store, code_digest, is_public, store_limit
from clbackend.storable import encode, storable
from clbackend.text import printable
from clbackend.threads import cached_property

PathOrBytes = str | os.PathLike[str] | bytes | bytearray | memoryview


@storable
class Extent(NamedTuple):
    """One tensor's external data."""

    owner: str  # For messages.
    location: str
    offset: int
    nbytes: int


class ModelSource:
    """With `is_parsed`, the caller is going to need its contents, and not only its `key`."""

    def __init__(self, given: PathOrBytes, is_parsed: bool = False) -> None:
        self.path: Path | None = None
        self.definitions = dict(DEFINED)  # As they are now, however late it is parsed.
        self._name, self._is_parsed = "", is_parsed
        self._may_be_stored = self._is_public = False
        self._external: tuple[Sequence[Extent], Snapshot] | None = None
        if isinstance(given, bytes | bytearray | memoryview):
            # Constants are views of the content, so a buffer that the caller could change is copied.
            view = memoryview(given)
            self.main = Snapshot(lambda: [given if view.c_contiguous else bytes(given)], view.nbytes)
            self.format = identify(self.main.content[:HEAD_BYTES])
        elif isinstance(given, str | os.PathLike):
            self._name = os.fsdecode(given)
            with self.named_in_errors():
                self._open()
        else:
            raise ModelError(f"a model is a path or bytes, not {type(given).__name__}")

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except (ModelError, UnsupportedError) as error:
            if not self._name:
                raise
            raise type(error)(f"{printable(self._name, limit=400)}: {error}") from error.__cause__

    @property
    def store(self) -> Store | None:
        """None for a model that may leave no trace on the disk."""
        return self._store_of(self.main.digest) if self._may_be_stored else None

    @property
    def key(self) -> str:
        """Of its contents and our code. Until external data is known, it matches nothing stored."""
        if self._external is None and (extents := self._stored_extents):
            with self.named_in_errors():
                self.external_data(extents)
        return key_of(code_digest(), *(it.digest for it in self._snapshots))

    @property
    def nbytes(self) -> int:
        return sum(it.nbytes for it in self._snapshots)

    def external_data(self, extents: Sequence[Extent]) -> Snapshot:
        """All of them in a row, each from a cache line on."""
        if self._external is None:
            resolved = cache(self._resolved)
            paths = [_checked(resolved, extent) for extent in extents]
            self._is_public = self._is_public and all(map(is_public, set(paths)))
            nbytes = sum(round_up(extent.nbytes, CACHE_LINE) for extent in extents)
            self._external = extents, self._snapshot(partial(_external_chunks, paths, extents), nbytes)
        return self._external[1]

    def keep(self, store: Store) -> None:
        """Put in the store what a later process needs to find the `key`, and to do without the contents."""
        if self._external and not self._stored_extents:
            store.put_record(_extents_key(), encode(list(self._external[0])))
        for snapshot in self._snapshots:
            snapshot.keep(self._store_of(snapshot.digest))

    @property
    def _snapshots(self) -> list[Snapshot]:
        return [self.main, self._external[1]] if self._external else [self.main]

    @cached_property
    def _stored_extents(self) -> Sequence[Extent] | None:
        return store.record(_extents_key()) if (store := self.store) else None

    def _store_of(self, digest: str) -> Store:
        return Store(digest, self._is_public)

    def _snapshot(self, read: Read, nbytes: int) -> Snapshot:
        may_wait = self._may_be_stored and not self._is_parsed
        return Snapshot(read, nbytes, self._store_of if may_wait else None)

    def _open(self) -> None:
        with _as_model_error("cannot be read"), open(self._name, "rb") as file:
            self.path, status = Path(self._name).absolute(), os.fstat(file.fileno())
            # Look before reading it all: the wrong file may be huge, or endless.
            self.format = identify(head := file.read(HEAD_BYTES))
            limits.check_limit("the file", status.st_size, "bytes", limits.MAX_FILE_BYTES)
            if stat.S_ISREG(status.st_mode) and status.st_nlink:
                self._may_be_stored, self._is_public = store_limit() > 0, is_public(self.path)
                self.main = self._snapshot(partial(_file_chunks, self.path), status.st_size)
            else:  # A pipe or a nameless file is as private as bytes are.
                content = head + file.read()
                self.main = Snapshot(lambda: [content], len(content))

    def _resolved(self, location: str) -> Path | str:
        """The file, or else why there is none."""
        if self.path is None:
            return "so the model must be loaded by its path"
        # A download cache keeps both the model and its data as links into one other folder.
        folders = self.path.parent.resolve(), self.path.resolve().parent
        path = (self.path.parent / location).resolve()
        if Path(location).is_absolute() or not any(map(path.is_relative_to, folders)):
            return "which is outside the model's folder"
        return path if path.is_file() else "and there is no such file beside the model"


class DerivedSource(ModelSource):
    """Of a module that this process has made. It has a digest, and no file."""

    def __init__(self, digest: str, nbytes: int, may_be_stored: bool) -> None:
        self._digest, self._nbytes, self._is_public = digest, nbytes, False
        self.definitions = {}
        self._may_be_stored = may_be_stored and store_limit() > 0

    @cached_property
    def store(self) -> Store | None:
        return self._store_of(self._digest) if self._may_be_stored else None

    @property
    def key(self) -> str:
        return key_of(code_digest(), self._digest)

    @property
    def nbytes(self) -> int:
        return self._nbytes

    def keep(self, store: Store) -> None:
        """A later process makes the module again."""


def _extents_key() -> str:
    return key_of("extents", code_digest())


def _checked(resolved: Callable[[str], Path | str], extent: Extent) -> Path:
    owner = f"{extent.owner} is stored in '{printable(extent.location)}'"
    with _as_model_error(f"{owner}, which cannot be read"):
        if isinstance(path := resolved(extent.location), str):
            raise ModelError(f"{owner}, {path}")
        if not 0 <= extent.offset <= (size := path.stat().st_size) - extent.nbytes:
            raise ModelError(
                f"{owner}, whose {size} bytes do not hold its {extent.nbytes} at offset {extent.offset}"
            )
    return path


def _file_chunks(path: Path) -> Iterator[memoryview]:
    with _as_model_error("cannot be read"), open(path, "rb", buffering=0) as file:
        yield from chunks_of(file)


def _external_chunks(paths: Sequence[Path], extents: Sequence[Extent]) -> Iterator[memoryview | bytes]:
    for path, extent in zip(paths, extents, strict=True):
        name = f"'{printable(path.name)}'"
        with _as_model_error(f"{name} cannot be read"), open(path, "rb", buffering=0) as file:
            yield from chunks_of(file, extent.offset, extent.nbytes)
            if file.tell() != extent.offset + extent.nbytes:
                raise ModelError(f"{name} was cut short while it was read")
        yield bytes(-extent.nbytes % CACHE_LINE)


@contextmanager
def _as_model_error(problem: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except (OSError, RuntimeError, ValueError) as error:
        raise ModelError(f"{problem}: {getattr(error, 'strerror', None) or error}") from error
