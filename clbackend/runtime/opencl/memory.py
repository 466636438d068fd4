"""Device buffers, and the pool that recycles them."""

from __future__ import annotations

import gc
from collections.abc import Callable
from typing import Any

import numpy as np

from clbackend.bounded_cache import BoundedCache
from clbackend.errors import DeviceError
from clbackend.finalizers import OnDrop, WeakKeys
from clbackend.ir.values import UINT8, Array, size_class
from clbackend.kernels.target import Target
from clbackend.runtime.opencl import cl
from clbackend.runtime.opencl.commands import CommandLog, Event, Span
from clbackend.runtime.opencl.idle_buffers import IdleBuffers
from clbackend.runtime.pocl import host_memory
from clbackend.threads import new_reentrant_lock

_MAX_IDLE_BYTES, _MOST_LINGERING = 256 * 2**20, 8
_OUT_OF_MEMORY = (
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_RESOURCES,
    cl.status_code.OUT_OF_HOST_MEMORY,
)


class Block:
    """Owns a buffer, which goes back to its pool when the last reference to the block is dropped.

    The queue is in-order, so the next owner may use the buffer at once.
    """

    __slots__ = (
        "__weakref__",
        "_returned",
        "address",
        "buffer",
        "is_shared",
        "nbytes",
        "on_drop",
        "writers",
        "written",
    )

    def __init__(self, buffer: Any, nbytes: int, idle: IdleBuffers | None = None, address: int = 0) -> None:
        self.buffer, self.nbytes = buffer, nbytes
        self.is_shared = False
        self.address = address  # On the host, once `Pool.address` has found it.
        self.written: Span = -1, -1  # When the call that last wrote it was under way.
        # The commands to wait for before it is read. None if they are not known, and may be any on the queue.
        self.writers: tuple[Event, ...] | None = None
        self._returned = idle.entries_for((buffer, address), nbytes) if idle else []
        self.on_drop: object = idle and OnDrop(idle.extend, self._returned)

    def share(self) -> Block:
        """Note that pyopencl holds the buffer too: it may outlive this block, or be behind another."""
        self.is_shared = True
        return self.retired()

    def retired(self) -> Block:
        """Its buffer will not be used again."""
        self._returned.clear()
        return self


Place = tuple[Block, int]  # With a byte offset.


def distance(first: Place, second: Place) -> int | None:
    """How many bytes later the second starts. None if they are known only to be in different buffers."""
    (a, a_offset), (b, b_offset) = first, second
    if a is b or (a.is_shared and a.buffer == b.buffer):
        return b_offset - a_offset
    return b.address + b_offset - a.address - a_offset if a.address and b.address else None


class Pool:
    def __init__(self, queue: cl.CommandQueue, target: Target, commands: CommandLog) -> None:
        self._commands = commands
        self._queue, self._context, self._target = queue, queue.context, target
        self._flags = cl.mem_flags.READ_WRITE | (cl.mem_flags.ALLOC_HOST_PTR if target.shared_memory else 0)
        self._most_idle_bytes = min(_MAX_IDLE_BYTES, queue.device.global_mem_size // 8)
        self._idle = IdleBuffers(self._most_idle_bytes)
        # Things that hold memory only in case they are wanted again. They have an allowance of the same size.
        self.lingering = BoundedCache[str, Any](_MOST_LINGERING, self._most_idle_bytes)
        self.loaded: WeakKeys[Any, str] = WeakKeys()  # What lingers or some model still uses, with its key.
        self._lock = new_reentrant_lock()

    @property
    def idle_bytes(self) -> int:
        return self._idle.nbytes

    def allocate(self, nbytes: int) -> Block:
        size = self._rounded(nbytes)
        buffer, address = self._idle.take(size) or self._with_retry(size, lambda: self._create(size))
        return Block(buffer, size, self._idle, address)

    def allocate_on(self, queue: cl.CommandQueue, nbytes: int) -> Block:
        """A new buffer of just that size, which our own queue has not touched. It is never recycled."""
        self._rounded(nbytes)
        size = max(nbytes, 1)
        buffer = self._with_retry(size, lambda: cl.Buffer(self._context, self._flags, size))
        if self._wants_huge_pages(size):
            host_memory.ask_for_huge_pages(_address_of(buffer, queue, cl.Event.wait), size)
        return Block(buffer, size)

    def allocate_from(self, contents: Array) -> Block:
        """A new buffer that holds a dense array. It waits for nothing, and is never recycled."""
        if not contents.nbytes:
            return self.allocate(0)
        self._rounded(contents.nbytes)
        flags, raw = self._flags | cl.mem_flags.COPY_HOST_PTR, as_bytes(contents)
        block = Block(
            self._with_retry(raw.size, lambda: cl.Buffer(self._context, flags, hostbuf=raw)), raw.size
        )
        block.writers = ()
        return block

    def over_host_memory(self, contents: Array) -> Block:
        """Like `allocate_from`, but its address takes no command to find. It must outlive its commands."""
        memory, address = host_memory.aligned(np.append(as_bytes(contents), np.uint8(0)))  # Never empty.
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.USE_HOST_PTR
        buffer = self._with_retry(memory.size, lambda: cl.Buffer(self._context, flags, hostbuf=memory))
        return Block(buffer, memory.size, address=address)

    def host_view(self, block: Block) -> Array:
        """Its bytes on PoCL's CPU device, which never moves them. Touch them while no command does."""
        return host_memory.view(block, self.address(block), block.nbytes)

    def address(self, block: Block) -> int:
        block.address = block.address or _address_of(block.buffer, self._queue, self._commands.add)
        return block.address

    def let_linger(self, key: str, holder: object, nbytes: int) -> None:
        """In place of what had that key. None, or something too large, leaves nothing there."""
        with self._lock:
            self.lingering.drop(key)
            if holder is not None and nbytes <= self._most_idle_bytes:
                self.lingering.keep(key, holder, nbytes)

    def clear(self) -> None:
        self._commands.forget_ended()
        with self._lock:
            self.lingering.clear()
        self._idle.clear()

    def close(self) -> None:
        self.clear()
        self._idle.close()

    def _create(self, size: int) -> tuple[Any, int]:
        """With its address, where a relay may need that."""
        buffer, address = cl.Buffer(self._context, self._flags, size), 0
        if not self._target.shared_memory:
            # Drivers allocate at first use. Bring a failure forward to here, where it can be retried.
            flags = cl.mem_migration_flags.CONTENT_UNDEFINED
            self._commands.add(cl.enqueue_migrate_mem_objects(self._queue, [buffer], flags))
        elif self._target.relays or self._wants_huge_pages(size):
            address = _address_of(buffer, self._queue, self._commands.add)
            if self._wants_huge_pages(size):
                host_memory.ask_for_huge_pages(address, size)
        return buffer, address

    def _wants_huge_pages(self, size: int) -> bool:
        return self._target.shared_memory and self._target.is_cpu and size >= host_memory.HUGE_PAGE

    def _with_retry(self, size: int, create: Callable[[], Any]) -> Any:
        try:
            return create()
        except cl.Error as error:
            if not is_out_of_memory(error):
                raise DeviceError(f"could not allocate {size:,} bytes: {error}") from error
        gc.collect()
        freed = self.idle_bytes
        self.clear()
        try:
            self._queue.finish()
        except cl.Error as error:
            raise DeviceError(f"could not allocate {size:,} bytes: {error}") from error
        try:
            return create()
        except cl.Error as error:
            raise DeviceError(
                f"out of device memory: could not allocate {size:,} bytes, even after freeing {freed:,} "
                f"pooled bytes; the device has {self._queue.device.global_mem_size:,} in all"
            ) from error

    def _rounded(self, nbytes: int) -> int:
        """Near sizes share buffers, so a tensor that grows at every call seldom needs a new one."""
        limit = self._target.max_allocation
        if nbytes > limit:
            raise DeviceError(
                f"a tensor of {nbytes:,} bytes is beyond the device's limit of {limit:,} per buffer"
            )
        if self._target.exact_buffers:
            return max(nbytes, 1)
        return min(size_class(max(nbytes, 256)), limit)


def _address_of(buffer: Any, queue: cl.CommandQueue, keep: Callable[[cl.Event], object]) -> int:
    mapping: Any = cl.enqueue_map_buffer(
        queue, buffer, cl.map_flags.READ, 0, (buffer.size,), UINT8, is_blocking=False
    )
    mapped, event = mapping
    for it in (event, mapped.base.release(queue)):
        keep(it)
    return int(mapped.ctypes.data)


def is_out_of_memory(error: cl.Error) -> bool:
    return isinstance(error, cl.MemoryError) or getattr(error, "code", None) in _OUT_OF_MEMORY


def as_bytes(dense: Array) -> Array:
    """A dense array's memory; some dtypes do not offer the buffer protocol themselves."""
    return dense.reshape(-1).view("u1")
