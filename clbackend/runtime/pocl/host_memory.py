"""A CPU device's buffers as the host memory that they are."""

from __future__ import annotations

import ctypes
import mmap
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from clbackend.finalizers import OnDrop
from clbackend.ir.values import ALIGNMENT, CACHE_LINE, UINT8, Array, TensorType, round_up
from clbackend.runtime.process import libc

HUGE_PAGE = 2 * 2**20
_UNMAPPED_WHEN_FREED = 32 * 2**20  # By glibc, which keeps smaller blocks for the next call by itself.
# NumPy's ABI has an array's address as its first field. Its own ways to ask take ten times as long.
_DATA_OFFSET, _word_at = object.__basicsize__, ctypes.c_size_t.from_address


def view(owner: object, address: int, nbytes: int) -> Array:
    memory: Any = (ctypes.c_char * nbytes).from_address(address)
    memory.owner = owner  # Kept alive by the array.
    return np.frombuffer(memory, UINT8)


class HostMemory(NamedTuple):
    contents: Array
    address: int


def cache_lines(nbytes: int) -> HostMemory:
    """At least so many zero bytes, on lines of the cache that they share with nothing."""
    memory = np.zeros(round_up(nbytes, CACHE_LINE) + CACHE_LINE, UINT8)
    start = -memory.ctypes.data % CACHE_LINE
    return HostMemory(memory[start : start - CACHE_LINE], memory.ctypes.data + start)


def aligned(dense: Array) -> tuple[Array, int]:
    """`dense`, or a copy if it does not start where a tensor may; and the address of that."""
    address = _word_at(id(dense) + _DATA_OFFSET).value
    if address % ALIGNMENT:
        memory = np.empty(dense.nbytes + ALIGNMENT, UINT8)
        copy: Array = np.ndarray(dense.shape, dense.dtype, memory, -memory.ctypes.data % ALIGNMENT)
        copy[...] = dense
        return copy, copy.ctypes.data
    return dense, address


class NewArrays:
    """New arrays for kernels to fill."""

    def __init__(self) -> None:
        self._spare: deque[Array] = deque(maxlen=1)

    def new(self, described: TensorType) -> tuple[Array, int]:
        """With its address. A huge one reuses the last of its size that was dropped, to spare page faults."""
        shape, dtype, nbytes = described.shape, described.dtype, described.nbytes
        spare = self._spare.pop() if self._spare else None
        if nbytes < _UNMAPPED_WHEN_FREED:
            return aligned(np.empty(shape, dtype))
        memory, address = aligned(
            spare if spare is not None and spare.size == nbytes else np.empty(nbytes, UINT8)
        )
        holder: Any = (ctypes.c_char * memory.size).from_buffer(memory.data)  # Every view keeps it alive.
        holder.recycler = OnDrop(self._spare.append, memory)
        return np.frombuffer(holder, dtype).reshape(shape), address


def ask_for_huge_pages(address: int, nbytes: int) -> None:
    """As NumPy does for its large arrays: they spare page faults and TLB misses."""
    if hasattr(mmap, "MADV_HUGEPAGE"):
        start = round_up(address, mmap.PAGESIZE)
        length = (address + nbytes - start) // mmap.PAGESIZE * mmap.PAGESIZE
        libc().madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), mmap.MADV_HUGEPAGE)
