"""One queue on one device, with its memory and programs: the inside of a Context."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from clbackend.errors import DeviceError
from clbackend.finalizers import OnDrop, WeakSet
from clbackend.ir.values import UINT8, Array, DType
from clbackend.kernels.target import Target
from clbackend.runtime.opencl import cl
from clbackend.runtime.opencl.backlog import Backlog
from clbackend.runtime.opencl.commands import CommandLog, Event
from clbackend.runtime.opencl.devices import Device
from clbackend.runtime.opencl.memory import Block, Place, Pool, as_bytes
from clbackend.runtime.opencl.programs import Programs
from clbackend.runtime.opencl.silent_watchdog import SilentWatchdog, silent_limit
from clbackend.runtime.process import at_very_end, check_process, is_forked
from clbackend.threads import cached_property

_SMALLEST_MAPPED_UPLOAD = 256 * 1024
_LARGEST_QUEUED_UPLOAD = 64 * 1024
_PIECE_BYTES = 4 * 2**20


class Engine:
    def __init__(self, device: Device, queue: cl.CommandQueue, target: Target) -> None:
        if queue.context.num_devices > 1:  # The driver may then move buffers, whose addresses a relay takes.
            target = replace(target, relays=False)
        self.device, self.queue, self.target = device, queue, target
        self.context = queue.context  # Intel's runtime frees a context that only a queue holds.
        self.commands = CommandLog(device.name)
        self.backlog = Backlog(self.commands)
        self.pool = Pool(queue, target, self.commands)
        self.programs = Programs(self.context, device)
        limit = silent_limit(device)
        self.watchdog = SilentWatchdog(limit, self.commands, self.programs, target) if limit else None
        self.is_closed = False
        self.shares_queue = False  # With the user, who may then count on every call being in its order.
        _engines.add(self)
        self._abandoner = OnDrop(_abandoned.add, self.commands)
        _abandoned.difference_update([it for it in _abandoned.copy() if it.is_idle()])

    def check_usable(self) -> None:
        check_process()
        if self.is_closed:
            raise DeviceError("the Context has been closed")

    def begin(self, reads: Iterable[Place] = ()) -> int:
        """Begin a call, unless what it reads is lost. Returns the moment, for `end`."""
        self.check_usable()
        start = self.commands.now()
        if self.commands.losses:
            for block, _ in reads:
                self.commands.check(block.written)
        return start

    def end(
        self, start: int, writes: Iterable[Place], last: Event | None = None, is_done: bool = False
    ) -> None:
        """End a call whose commands are enqueued, so that what it writes is lost if one is aborted.

        Unless it `is_done` or has a `last` command, reading what it writes has to wait for the whole queue.
        """
        span = start, self.commands.now()
        writers: tuple[Event, ...] | None = () if is_done else None
        if last is not None:
            writers = (last,)
        for block, _ in writes:
            block.written, block.writers = span, writers

    def upload(self, array: Array) -> Block:
        """A dense, native-endian copy of any array, made without waiting for queued work."""
        self.check_usable()
        dtype = array.dtype.newbyteorder("=")
        if self.target.shared_memory and array.nbytes >= _SMALLEST_MAPPED_UPLOAD and self.commands.is_idle():
            with suppress(cl.Error):  # Mapping only saves time.
                return self._upload_mapped(array, dtype)
        if self.target.is_gpu and array.nbytes <= _LARGEST_QUEUED_UPLOAD:
            # A command takes a GPU's driver a tenth of the time that a new buffer does.
            start, block = self.commands.now(), self.pool.allocate(array.nbytes)
            self.end(start, [(block, 0)], self.write(block, 0, np.array(array, dtype, order="C")))
            return block
        return self.pool.allocate_from(np.require(array, dtype, "C"))

    def upload_pieces(self, nbytes: int, pieces: Iterable[tuple[int, Array]]) -> Block:
        """A new buffer, from dense arrays and their offsets. Holds one at a time, and waits for no call."""
        self.check_usable()
        try:
            block = self.pool.allocate_on(self.side_queue, nbytes)
            for offset, piece in pieces:
                if piece.size:
                    cl.enqueue_copy(self.side_queue, block.buffer, as_bytes(piece), dst_offset=offset).wait()
        except cl.Error as error:
            raise self.failure(error) from error
        return block

    def download_pieces(self, block: Block, offset: int, nbytes: int) -> Iterator[Array]:
        """What `upload_pieces` wrote. Waits for no call."""
        self.check_usable()
        for start in range(offset, offset + nbytes, _PIECE_BYTES):
            piece = np.empty(min(_PIECE_BYTES, offset + nbytes - start), UINT8)
            self._read_aside(block, start, piece)
            yield piece

    def write(self, block: Block, offset: int, dense: Array) -> Event | None:
        """Start copying `dense` to the device. Keep it unchanged until that has ended."""
        return self._enqueue_copy(
            dense.nbytes, block.buffer, as_bytes(dense), dst_offset=offset, is_blocking=False
        )

    def start_reading(self, block: Block, offset: int, dense: Array) -> Event | None:
        return self._enqueue_copy(
            dense.nbytes, as_bytes(dense), block.buffer, src_offset=offset, is_blocking=False
        )

    def read(self, transfers: Sequence[tuple[Block, int, Array]]) -> None:
        """Fill dense arrays from the device, with one wait for all of them. Raises if any is lost."""
        start = self.begin()
        events = [self.start_reading(*transfer) for transfer in transfers]
        self.wait(next(filter(None, reversed(events)), None), start)
        for block, _, _ in transfers:
            self.commands.check(block.written)

    def read_results(self, transfers: Sequence[tuple[Block, int, Array]]) -> None:
        """Like `read`, but it waits only for the calls that have written them, and for no later one."""
        self.wait_for_writers(block for block, _, _ in transfers)
        for block, offset, dense in transfers:
            if not dense.size:
                continue
            if self.target.relays:  # A command would wait for a core, and a later call's relay has them all.
                as_bytes(dense)[:] = self.pool.host_view(block)[offset : offset + dense.nbytes]
            else:
                self._read_aside(block, offset, dense)

    def wait_for_writers(self, blocks: Iterable[Block]) -> None:
        """Raises if any is lost."""
        start = self.begin()
        for block in blocks:
            self.commands.check(block.written)
            writers = None if block.is_shared else block.writers  # The user's own kernels may write it too.
            for event in (self.marker(),) if writers is None else writers:
                self.wait(event, start)
            self.commands.check(block.written)

    def copy(
        self, target: Block, target_offset: int, source: Block, source_offset: int, nbytes: int
    ) -> Event | None:
        offsets = {"dst_offset": target_offset, "src_offset": source_offset}
        return self._enqueue_copy(nbytes, target.buffer, source.buffer, byte_count=nbytes, **offsets)

    def copy_as_call(self, target: Place, source: Place, nbytes: int) -> None:
        """Raises if either is lost, and notes when the target was written."""
        start = self.begin([source, target])
        self.end(start, [target], self.copy(*target, *source, nbytes))

    def duplicate(self, source: Place, nbytes: int) -> Place:
        self.copy_as_call(place := (self.pool.allocate(nbytes), 0), source, nbytes)
        return place

    def marker(self) -> Event:
        """Ends once all that has been enqueued so far has."""
        try:
            self.commands.add(event := cl.enqueue_marker(self.queue))
        except cl.Error as error:
            raise self.failure(error) from error
        return event

    def wait(self, event: Event | None, since: int) -> None:
        """Wait for one command, and so for those before it. Raises as `finish` does."""
        if event is not None:
            try:
                event.wait()
            except cl.Error as error:
                self.finish(since)
                raise self.failure(error) from error
        commands = self.commands
        commands.forget_ended()
        if commands.losses:
            commands.check((since, commands.now()))

    def finish(self, since: int | None = None) -> None:
        """Wait for the queue. Raises for an aborted command that it finds, or that any thread has `since`."""
        self.check_usable()
        commands = self.commands
        try:
            self.queue.finish()
        except cl.Error as error:
            commands.review()
            raise self.failure(error) from error
        if not commands.is_idle():  # Mesa 22's finish does not wait for what was flushed earlier.
            commands.wait_for_oldest()
        commands.review()
        if commands.losses and since is not None:
            commands.check((since, commands.now()))

    def drain(self) -> None:
        """Wait for the queue, and report nothing. One that the driver has given up runs no more."""
        with suppress(cl.Error):
            self.queue.finish()

    def drain_unlogged(self) -> None:
        """After Ctrl-C, the log may lack a command. A call in the calling thread would then overtake that."""
        if self.target.relays:
            self.drain()

    def close(self) -> None:
        try:
            if not self.is_closed and not is_forked():
                self.pool.close()
                self.programs.clear()
                self.finish()
        finally:
            self.is_closed = True

    def failure(self, error: Any) -> DeviceError:
        return DeviceError(f"{self.device.name} failed: {error}")

    @cached_property
    def profiling_queue(self) -> cl.CommandQueue | None:
        """Rusticl has none where the kernel gives it no timestamps, as on a Mali under Debian 13."""
        if not self.device.handle.profiling_timer_resolution:  # Mesa 22 makes one, whose times are all 0.
            return None
        try:
            return cl.CommandQueue(
                self.context, self.device.handle, cl.command_queue_properties.PROFILING_ENABLE
            )
        except cl.Error:
            return None

    @cached_property
    def side_queue(self) -> cl.CommandQueue:
        """For transfers that need not follow the calls on `queue`."""
        return cl.CommandQueue(self.context, self.device.handle)

    def _read_aside(self, block: Block, offset: int, dense: Array) -> None:
        try:
            cl.enqueue_copy(self.side_queue, as_bytes(dense), block.buffer, src_offset=offset).wait()
        except cl.Error as error:
            raise self.failure(error) from error

    def _enqueue_copy(self, nbytes: int, target: Any, source: Any, **options: Any) -> Event | None:
        if not nbytes:
            return None
        try:
            self.commands.add(event := cl.enqueue_copy(self.queue, target, source, **options))
        except cl.Error as error:
            raise self.failure(error) from error
        except BaseException:
            self.drain_unlogged()
            raise
        return event

    def _upload_mapped(self, array: Array, dtype: DType) -> Block:
        block = self.pool.allocate(array.nbytes)
        flags = cl.map_flags.WRITE_INVALIDATE_REGION
        mapping: Any = cl.enqueue_map_buffer(self.queue, block.buffer, flags, 0, (array.nbytes,), UINT8)
        mapped, event = mapping
        try:
            event.wait()  # Which raises if the command was aborted.
            np.copyto(mapped.view(dtype).reshape(array.shape), array)
        finally:
            unmapping = mapped.base.release(self.queue)
        unmapping.wait()
        block.writers = ()
        return block


_engines: WeakSet[Engine] = WeakSet()
_abandoned: set[CommandLog] = set()  # Of engines that were dropped, perhaps with work under way.


def _finish_all() -> None:
    """Drivers crash if the interpreter unloads them while kernels still run."""
    for commands in _abandoned.copy():
        commands.wait_for_oldest()
    for engine in list(_engines):
        with suppress(DeviceError):
            engine.finish()


at_very_end(_finish_all)
