"""The part of the disposable cache that keeps compiled models, with their weights.

Each entry's name starts with the digest of the file that it comes from, and it is no more readable than that.
"""

from __future__ import annotations

import logging
import os
import shutil
import stat
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from clbackend.errors import UnsupportedError
from clbackend.runtime.cache import ENTRY_MODE, DiskCache, cache_folder, digest_of_files, key_of, make_folder
from clbackend.runtime.render import PACKAGE, templates_digest
from clbackend.storable import decode

log = logging.getLogger("clbackend")

_DEFAULT_MEBIBYTES = 4096
_LEAST_FREE_SHARE = 20  # A twentieth of the disk stays free.
_PRIVATE_MODE = 0o600


def store_folder() -> Path:
    return cache_folder() / "models"


def store_limit() -> int:
    """In bytes."""
    chosen = os.environ.get("CLBACKEND_STORE_MB") or str(_DEFAULT_MEBIBYTES)
    if not chosen.isdecimal():
        raise UnsupportedError(f"CLBACKEND_STORE_MB must be a whole number of mebibytes, not {chosen!r:.80}")
    return int(chosen) * 2**20


@cache
def code_digest() -> str:
    """Changes whenever one model might compile differently."""
    return key_of(digest_of_files(PACKAGE, ".py"), templates_digest(), np.__version__)


def has_entry_of_size(nbytes: int) -> bool:
    try:
        return any(entry.stat().st_size == nbytes for entry in list(os.scandir(store_folder())))
    except OSError:
        return os.path.exists(store_folder())  # Perhaps one was evicted meanwhile, or we may not list them.


def in_setting(setting: str, key: str) -> str:
    """A key that shows `settings_by_file` what a model was compiled for."""
    return f"{setting}-{key}"


def settings_by_file() -> list[set[str]]:
    """For each model that is stored as compiled."""
    found: defaultdict[str, set[str]] = defaultdict(set)
    for entry in store_folder().glob("*-*-*.entry"):
        digest, setting, _ = entry.name.split("-", 2)
        found[digest].add(setting)
    return [*found.values()]


def is_public(path: Path) -> bool:
    """Whether every user can read a file."""
    real = path.resolve()
    return bool(real.stat().st_mode & stat.S_IROTH) and all(
        folder.stat().st_mode & stat.S_IXOTH for folder in real.parents
    )


class Store:
    """The entries that come from one file. Whatever goes wrong with one makes it a missing one."""

    def __init__(self, digest: str, is_public: bool) -> None:
        self._digest, self._mode = digest, ENTRY_MODE if is_public else _PRIVATE_MODE
        self._disk = DiskCache(store_folder(), store_limit())
        if not is_public:  # It may have been public when they were written.
            for entry in store_folder().glob(f"{digest}-*"):
                with suppress(OSError):
                    entry.chmod(_PRIVATE_MODE)

    def record(self, key: str) -> Any:
        """What `put_record` was given, decoded. None if it is missing."""
        encoded = self._disk.get(self._name(key))
        return None if encoded is None else decode(encoded)

    def put_record(self, key: str, encoded: bytes) -> None:
        self._disk.put(self._name(key), encoded, self._mode)

    def open(self, key: str) -> BinaryIO | None:
        """What `put_chunks` wrote. The caller must check it for damage."""
        return self._disk.open(self._name(key))

    def has(self, key: str) -> bool:
        if file := self.open(key):
            file.close()
        return file is not None

    def put_chunks(self, key: str, chunks: Iterable[Any]) -> None:
        self._disk.put_chunks(self._name(key), chunks, self._mode)

    def has_room(self, nbytes: int) -> bool:
        """Whether it is worth writing so much, of which all is needed together."""
        try:
            make_folder(store_folder())
            disk = shutil.disk_usage(store_folder())
        except OSError as error:
            log.debug("no model is stored in %s: %s", store_folder(), error)
            return False
        is_within = nbytes <= min(store_limit(), disk.free - disk.total // _LEAST_FREE_SHARE)
        return is_within and os.access(store_folder(), os.W_OK)

    def _name(self, key: str) -> str:
        return f"{self._digest}-{key}"
