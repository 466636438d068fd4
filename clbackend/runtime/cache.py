"""The disposable disk cache. Whatever goes wrong with it costs only time.

It holds machine code. Others may read it as far as the umask allows, but what they can write is never used.
"""

from __future__ import annotations

import errno
import hashlib
import logging
import os
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from clbackend.atomic_files import write_atomically
from clbackend.runtime.process import warn_once

MAX_BYTES = 256 * 2**20
_ABANDONED_AFTER_SECONDS = 3600
_DIGEST_BYTES = hashlib.sha256().digest_size
_FOLDER_MODE, ENTRY_MODE = 0o755, 0o644

log = logging.getLogger("clbackend")


def cache_folder() -> Path:
    if chosen := os.environ.get("CLBACKEND_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "clbackend"


def key_of(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def digest_of(chunks: Iterable[Any]) -> str:
    hasher = hashlib.sha256()
    for chunk in chunks:
        hasher.update(chunk)
    return hasher.hexdigest()


def digest_of_files(folder: Path, suffix: str) -> str:
    """Of those at any depth. Every start reads hundreds, for which pathlib would take twice the time."""

    def content(path: str) -> bytes:
        with open(path, "rb", buffering=0) as file:
            return file.readall() + b"\0"

    paths = (f"{parent}/{name}" for parent, _, names in os.walk(folder) for name in names)
    return digest_of(content(path) for path in sorted(paths) if path.endswith(suffix))


class UntrustedError(PermissionError):
    """Another user could have written this part of the cache."""


def make_cache_folder() -> Path:
    cache_folder().mkdir(_FOLDER_MODE, parents=True, exist_ok=True)
    return cache_folder()


def make_folder(folder: Path) -> None:
    """See that a subfolder of the cache exists, is trusted and follows the umask, or raise an OSError."""
    folder.parent.mkdir(_FOLDER_MODE, parents=True, exist_ok=True)
    folder.mkdir(_FOLDER_MODE, exist_ok=True)
    check_trust(folder)
    if stat.S_IMODE(folder.stat().st_mode) == 0o700:  # Perhaps made under another umask, or regardless of it.
        probe = folder / f".{os.urandom(8).hex()}"  # Python can only read the umask by changing it.
        probe.mkdir(_FOLDER_MODE)
        mode = stat.S_IMODE(probe.stat().st_mode)
        probe.rmdir()
        with suppress(OSError):
            folder.chmod(mode)


def open_entry(path: Path) -> BinaryIO:
    """A file of a subfolder, for reading. Raises an OSError if it is missing, or either is not trusted."""
    try:
        check_trust(path.parent)
        file = path.open("rb")
    except PermissionError as error:
        warn_once(f"not using the cache in {path.parent}: {error.strerror}; see `clbackend doctor`")
        raise
    try:
        check_trust(file.fileno())  # Its folder may have been exchanged since, or once have been open to all.
    except BaseException:
        file.close()
        raise
    return file


def check_trust(place: Path | int) -> None:
    """Raises if another user can change this file or folder. On a read-only mount, none can."""
    if os.name != "posix":  # Windows has no such modes, and keeps each user's folder private.
        return
    status = os.stat(place)
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        reason = "other users can write to it"
    elif status.st_uid not in (os.geteuid(), *owners_trusted_by_all()):
        reason = "it belongs to another user"
    else:
        return
    if not os.statvfs(place).f_flag & os.ST_RDONLY:
        raise UntrustedError(errno.EPERM, reason)


def owners_trusted_by_all() -> tuple[int, int]:
    """Root, and the user who could as well change our code."""
    return 0, os.stat(__file__).st_uid


class DiskCache:
    """Checksummed entries, written atomically, of which the least recently used go beyond `max_bytes`."""

    def __init__(self, folder: Path, max_bytes: int = MAX_BYTES) -> None:
        self._folder = folder
        self._max_bytes = max_bytes
        self._unlisted_room = 0  # What may yet be written before the folder is listed again.

    def get(self, key: str) -> bytes | None:
        if (file := self.open(key)) is None:
            return None
        try:
            with file:
                checksum, payload = file.read(_DIGEST_BYTES), file.read()
        except OSError:
            return None
        if checksum != _checksum(key, payload):
            log.debug("ignoring the damaged cache entry %s", file.name)
            return None
        return payload

    def put(self, key: str, payload: bytes, mode: int = ENTRY_MODE) -> None:
        if _DIGEST_BYTES + len(payload) <= self._max_bytes:
            self.put_chunks(key, [_checksum(key, payload), payload], mode)

    def open(self, key: str) -> BinaryIO | None:
        """An entry as it is stored. That counts as a use."""
        path = self._folder / f"{key}.entry"
        try:
            file = open_entry(path)
        except OSError:
            return None
        with suppress(OSError):
            os.utime(path)
        return file

    def put_chunks(self, key: str, chunks: Iterable[bytes], mode: int) -> None:
        """With no checksum."""
        try:
            make_folder(self._folder)
            write_atomically(path := self._folder / f"{key}.entry", chunks, mode=mode)
            self._unlisted_room -= path.stat().st_size
            if self._unlisted_room <= 0:
                self._trim()
        except OSError as error:
            log.debug("could not write to the cache in %s: %s", self._folder, error)

    def _trim(self) -> None:
        entries = []
        for entry in os.scandir(self._folder):
            with suppress(FileNotFoundError):  # Another process may be trimming too.
                status = entry.stat()
                if entry.name.endswith(".entry"):
                    entries.append((status.st_mtime, status.st_size, entry.path))
                elif (
                    entry.name.endswith(".partial")
                    and time.time() - status.st_mtime > _ABANDONED_AFTER_SECONDS
                ):
                    os.unlink(entry.path)
        total = 0
        for _, size, path in sorted(entries, reverse=True):
            total += size
            if total > self._max_bytes:
                Path(path).unlink(missing_ok=True)
        # Listing thousands of entries takes long. Other processes write too, so only a little goes unchecked.
        self._unlisted_room = min(self._max_bytes - total, self._max_bytes // 64)


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()
