"""One queue on one device, with its memory and programs: the inside of a Context."""

from __future__ import annotations

import atexit
import os
import weakref
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from clbackend.errors import DeviceError
from clbackend.kernels.target import Target
from clbackend.runtime.devices import Device
from clbackend.runtime.memory import Block, Pool, as_bytes
from clbackend.runtime.opencl import check_process, cl, is_forked
from clbackend.runtime.programs import Programs
from clbackend.values import UINT8, Array, DType

# A host that outruns the device would otherwise queue commands until memory ran out.
_LAUNCHES_AHEAD = 512
_SMALLEST_MAPPED_UPLOAD = 256 * 1024


class Engine:
    def __init__(self, device: Device, queue: cl.CommandQueue, target: Target) -> None:
        self.device, self.queue, self.target = device, queue, target
        self.pool = Pool(queue, target)
        self.programs = Programs(queue.context, device)
        self.is_closed, self._process = False, os.getpid()
        self._newest: cl.Event | None = None
        self._checkpoint: cl.Event | None = None
        self._since_checkpoint = 0
        _engines.add(self)
        # Registered last so that it runs first, before PoCL's workspace is removed.
        atexit.unregister(_finish_all)
        atexit.register(_finish_all)

    def __del__(self) -> None:
        if self.programs.has_unsaved and not is_forked() and not self.is_closed:
            self.finish()

    def check_usable(self) -> None:
        if self._process != os.getpid():
            check_process()
        if self.is_closed:
            raise DeviceError("the Context has been closed")

    def upload(self, array: Array) -> Block:
        """A dense, native-endian copy of any array, made without waiting for queued work."""
        self.check_usable()
        dtype = array.dtype.newbyteorder("=")
        if self.target.shared_memory and array.nbytes >= _SMALLEST_MAPPED_UPLOAD and self._is_idle():
            with suppress(cl.Error):  # Mapping only saves time.
                return self._upload_mapped(array, dtype)
        return self.pool.allocate_from(np.require(array, dtype, "C"))

    def write(self, block: Block, offset: int, dense: Array) -> cl.Event | None:
        """Start copying `dense` to the device. Keep it unchanged, and keep the event, until the next wait."""
        if not dense.nbytes:
            return None
        try:
            return cl.enqueue_copy(
                self.queue, block.buffer, as_bytes(dense), dst_offset=offset, is_blocking=False
            )
        except cl.Error as error:
            raise self.failure(error) from error

    def read(self, transfers: Iterable[tuple[Block, int, Array]]) -> None:
        """Fill dense arrays from the device, with one wait for all of them."""
        try:
            # Dropping one of these events would wait for it.
            _pending = [
                cl.enqueue_copy(
                    self.queue, as_bytes(dense), block.buffer, src_offset=offset, is_blocking=False
                )
                for block, offset, dense in transfers
                if dense.nbytes
            ]
        except cl.Error as error:
            raise self.failure(error) from error
        self.finish()

    def copy(self, target: Block, target_offset: int, source: Block, source_offset: int, nbytes: int) -> None:
        if nbytes:
            offsets: dict[str, Any] = {"dst_offset": target_offset, "src_offset": source_offset}
            try:
                self.note_enqueued(
                    cl.enqueue_copy(self.queue, target.buffer, source.buffer, byte_count=nbytes, **offsets)
                )
            except cl.Error as error:
                raise self.failure(error) from error

    def note_enqueued(self, newest: cl.Event, count: int = 1) -> None:
        self._newest = newest
        self._since_checkpoint += count
        if self._since_checkpoint >= _LAUNCHES_AHEAD:
            older, self._checkpoint, self._since_checkpoint = self._checkpoint, newest, 0
            if older is not None:
                older.wait()

    def finish(self) -> None:
        self.check_usable()
        unsaved = self.programs.take_unsaved()
        try:
            self.queue.finish()
        except cl.Error as error:
            raise self.failure(error) from error
        self.programs.save(unsaved)

    def close(self) -> None:
        if not self.is_closed and not is_forked():
            self.finish()
            self.pool.close()
            self.programs.clear()
        self.is_closed = True

    def failure(self, error: Any) -> DeviceError:
        return DeviceError(f"{self.device.name} failed: {error}")

    def _upload_mapped(self, array: Array, dtype: DType) -> Block:
        block = self.pool.allocate(array.nbytes)
        flags = cl.map_flags.WRITE_INVALIDATE_REGION
        mapping: Any = cl.enqueue_map_buffer(self.queue, block.buffer, flags, 0, (array.nbytes,), UINT8)
        mapped = mapping[0]
        try:
            np.copyto(mapped.view(dtype).reshape(array.shape), array)
        finally:
            mapped.base.release(self.queue)
        return block

    def _is_idle(self) -> bool:
        newest = self._newest
        return newest is None or newest.command_execution_status == cl.command_execution_status.COMPLETE


_engines: weakref.WeakSet[Engine] = weakref.WeakSet()


def _finish_all() -> None:
    """Drivers crash if the interpreter unloads them while kernels are still being compiled or run."""
    for engine in list(_engines):
        engine.close()
