"""Kernels with their arguments bound, ready to enqueue at the cost of one call each."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, islice
from typing import Any

from clbackend.ir.values import round_up
from clbackend.runtime.opencl import cl
from clbackend.runtime.opencl.commands import Event
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.memory import Block
from clbackend.runtime.opencl.programs import Program

_USUAL_GROUP = 64
# Mali's driver holds commands back until a flush, which would leave the GPU idle while we enqueue.
_FLUSH_EVERY = 24
_pack_offset = struct.Struct("I").pack


class BoundKernel:
    """A kernel object with arguments and a grid of its own. Kernel objects are not thread-safe."""

    def __init__(self, engine: Engine, program: Program, number: int) -> None:
        self.program, self.handle = program, program.instantiate(number)
        self.entry_point = kernel = program.source.entry_points[number]
        # The limit is per kernel, and falls with its use of registers.
        limit = self.handle.get_work_group_info(
            cl.kernel_work_group_info.WORK_GROUP_SIZE, engine.device.handle
        )
        limit = min(limit, engine.target.max_group_size)
        self.group = (kernel.group or min(_USUAL_GROUP, limit),)
        self.fits = self.group[0] <= limit
        self.grid = self.group
        # Each pointer is two arguments, a buffer and a byte offset. The scalars follow.
        self._set_buffer = self.handle.set_arg
        # `set_arg` tries other types before a scalar, which takes 10 us where this takes 0.1.
        self.set_argument: Callable[[int, Any], None] = getattr(self.handle, "_set_arg_buf", self._set_buffer)
        self._offsets: list[int | None] = [None] * kernel.pointers

    def resize(self, items: int) -> None:
        self.grid = (round_up(items, self.group[0]),)

    def point(self, pointer: int, block: Block, offset: int) -> None:
        """Aim one pointer at `offset` bytes into `block`."""
        self._set_buffer(2 * pointer, block.buffer)
        if offset != self._offsets[pointer]:
            self._offsets[pointer] = None  # Ctrl-C may come between the next two lines.
            self.set_argument(2 * pointer + 1, _pack_offset(offset))
            self._offsets[pointer] = offset


def enqueue(engine: Engine, kernels: Iterable[BoundKernel]) -> Event | None:
    """The kernels are of one program. Returns the last one's event."""
    try:
        if events := enqueue_on(engine.queue, engine, kernels):
            engine.queue.flush()
    except cl.Error as error:
        raise engine.failure(error) from error
    except BaseException:
        engine.drain_unlogged()
        raise
    return events[-1] if events else None


def enqueue_on(queue: cl.CommandQueue, engine: Engine, kernels: Iterable[BoundKernel]) -> list[Event]:
    """Each kernel is enqueued before the next is asked for. Leaves the last of them unflushed."""
    if engine.watchdog is None:
        return _enqueue_all(queue, engine, kernels)
    events, remaining = [], iter(kernels)
    for first in remaining:
        stretch = chain([first], islice(remaining, engine.watchdog.limit.launches - 1))
        events += engine.watchdog.run(queue, partial(_enqueue_all, queue, engine, stretch))
    return events


def _enqueue_all(queue: cl.CommandQueue, engine: Engine, kernels: Iterable[BoundKernel]) -> list[Event]:
    events: list[Event] = []
    enqueue_kernel, log = cl.enqueue_nd_range_kernel, engine.commands.add
    for kernel in kernels:
        if not events:
            kernel.program.before_launch()
        log(event := enqueue_kernel(queue, kernel.handle, kernel.grid, kernel.group))
        events.append(event)
        if len(events) % _FLUSH_EVERY == 0:
            queue.flush()
    return events
