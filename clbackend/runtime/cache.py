"""The disposable disk cache. Whatever goes wrong with it costs only time."""

from __future__ import annotations

import hashlib
import logging
import os
import time
from contextlib import suppress
from pathlib import Path

from clbackend.atomic_files import write_atomically

MAX_BYTES = 256 * 2**20
_ABANDONED_AFTER_SECONDS = 3600
_DIGEST_BYTES = hashlib.sha256().digest_size

log = logging.getLogger("clbackend")


def cache_folder() -> Path:
    if chosen := os.environ.get("CLBACKEND_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "clbackend"


def key_of(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


class DiskCache:
    """Checksummed entries, written atomically, of which the least recently used go beyond `max_bytes`."""

    def __init__(self, folder: Path, max_bytes: int = MAX_BYTES) -> None:
        self._folder = folder
        self._max_bytes = max_bytes

    def get(self, key: str) -> bytes | None:
        path = self._folder / f"{key}.entry"
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        payload = stored[_DIGEST_BYTES:]
        if stored[:_DIGEST_BYTES] != _checksum(key, payload):
            log.debug("ignoring the damaged cache entry %s", path)
            return None
        with suppress(OSError):
            os.utime(path)
        return payload

    def put(self, key: str, payload: bytes) -> None:
        if _DIGEST_BYTES + len(payload) > self._max_bytes:
            return
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(self._folder / f"{key}.entry", _checksum(key, payload) + payload)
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


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()
