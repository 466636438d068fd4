"""Holding a large model file without spending the process's memory on it."""

from __future__ import annotations

import mmap
import tempfile
from collections.abc import Callable, Iterable
from typing import Any

from clbackend.runtime.cache import make_cache_folder

Content = bytes | mmap.mmap

LEAST_MAPPED_BYTES = 8 * 2**20
CHUNK_BYTES = 2**20


def private_copy(read: Callable[[], Iterable[Any]], nbytes: int) -> Content:
    """Of the chunks that `read` gives, which add up to about `nbytes`. Each need last only until the next."""
    return (nbytes >= LEAST_MAPPED_BYTES and mapped_copy(read())) or b"".join(map(bytes, read()))


def mapped_copy(chunks: Iterable[bytes | memoryview]) -> mmap.mmap | None:
    """The chunks in a nameless file, mapped; None if the disk cannot take them.

    Mapping the user's own file would spare the copy, but overwriting it would then change a loaded model.
    The cache folder is on a disk, where the temporary folder is often in memory.
    """
    try:
        with tempfile.TemporaryFile(dir=make_cache_folder()) as file:
            file.writelines(chunks)
            file.flush()
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError:
        return None


def release_pages(content: Content) -> None:
    if isinstance(content, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        content.madvise(mmap.MADV_DONTNEED)
