"""Launches with their arguments bound, ready to enqueue at the cost of one call each."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from clbackend.ir.values import round_up
from clbackend.kernels.work import Launch
from clbackend.runtime.opencl import cl
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.memory import Block
from clbackend.runtime.opencl.programs import Program

_USUAL_GROUP = 64
# Mali's driver holds commands back until a flush, which would leave the GPU idle while we enqueue.
_FLUSH_EVERY = 24
_pack_offset = struct.Struct("I").pack


class BoundLaunch:
    """A launch with a kernel object of its own. Kernel objects are not thread-safe."""

    def __init__(self, engine: Engine, program: Program, launch: Launch) -> None:
        self.program, self.kernel = program, program.instantiate(launch.kernel)
        # The limit is per kernel, and falls with its use of registers.
        limit = self.kernel.get_work_group_info(
            cl.kernel_work_group_info.WORK_GROUP_SIZE, engine.device.handle
        )
        limit = min(limit, engine.target.max_group_size)
        group = launch.kernel.group or min(_USUAL_GROUP, limit)
        self.fits = group <= limit
        self.grid, self.group = (round_up(launch.items, group),), (group,)
        self._displacements = [pointer.offset * pointer.dtype.itemsize for pointer in launch.pointers]
        self._offsets: list[int | None] = [None] * len(launch.pointers)
        for index, scalar in enumerate(launch.scalars, 2 * len(launch.pointers)):
            self.kernel.set_arg(index, scalar)

    def point(self, pointer: int, block: Block, offset: int) -> None:
        """Aim one pointer at the tensor that starts `offset` bytes into `block`."""
        self.kernel.set_arg(2 * pointer, block.buffer)
        if offset != self._offsets[pointer]:
            self._offsets[pointer] = None  # Ctrl-C may come between the next two lines.
            self.kernel.set_arg(2 * pointer + 1, _pack_offset(offset + self._displacements[pointer]))
            self._offsets[pointer] = offset


def enqueue(engine: Engine, launches: Sequence[BoundLaunch]) -> None:
    """The launches are of one program."""
    if not launches:
        return
    launches[0].program.before_launch()
    queue, enqueue_kernel, log = engine.queue, cl.enqueue_nd_range_kernel, engine.commands.add
    try:
        for count, launch in enumerate(launches, 1):
            log(enqueue_kernel(queue, launch.kernel, launch.grid, launch.group))
            if count % _FLUSH_EVERY == 0:
                queue.flush()
        queue.flush()
    except cl.Error as error:
        raise engine.failure(error) from error


def time_each(engine: Engine, launches: Sequence[BoundLaunch]) -> list[tuple[int, int]]:
    """Run the launches, and return when each started and ended, in nanoseconds on the device's clock."""
    engine.finish()
    events = []
    try:
        profiling = cl.command_queue_properties.PROFILING_ENABLE
        queue = cl.CommandQueue(engine.queue.context, engine.device.handle, profiling)
        try:
            for it in launches[:1]:
                it.program.before_launch()
            for it in launches:
                events.append(cl.enqueue_nd_range_kernel(queue, it.kernel, it.grid, it.group))
                engine.commands.add(events[-1])
        finally:
            queue.finish()
        engine.commands.review()
        return [(event.profile.start, event.profile.end) for event in events]
    except cl.Error as error:
        raise engine.failure(error) from error
