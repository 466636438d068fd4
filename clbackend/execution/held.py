"""The tensors that the host holds between segments."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from clbackend import limits
from clbackend.errors import ShapeError
from clbackend.ir.values import MAX_TENSOR_BYTES, UINT8, Array, TensorType
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.memory import Place


@dataclass(eq=False, slots=True)
class Held:
    """It has a place on the device, contents that the host knows, or both."""

    type: TensorType
    place: Place | None
    contents: Array | None = None
    is_scratch: bool = False  # Whether a segment gave it and it has one name, so that it may be overwritten.
    is_mapped: bool = False  # Whether `contents` is the memory of `place`.

    @staticmethod
    def of(array: Array) -> Held:
        return Held(TensorType(array.shape, array.dtype), None, array)

    def on_device(self, engine: Engine) -> Place:
        if self.place is None:
            assert self.contents is not None
            self.place = engine.upload(self.contents), 0
        return self.place

    def where_it_lies(self, engine: Engine) -> Array:
        """Its memory, once no command uses that. Only for a device whose memory is the host's."""
        if self.place is not None:
            start, (block, offset), contents = engine.begin(), self.place, self.contents
            if not self.is_mapped:
                contents = np.ndarray(self.type.shape, self.type.dtype, engine.pool.host_view(block), offset)
            engine.wait(None if engine.commands.is_idle() else engine.marker(), start)
            engine.commands.check(block.written)
            self.contents, self.is_mapped = contents, True
        assert self.contents is not None
        return self.contents


class Stack:
    """What a loop's body has given in each turn. Its room doubles, so that the cost of a turn stays the same.

    It stays with the host for as long as the host has the contents of every turn.
    """

    def __init__(self, engine: Engine, empty: Held) -> None:
        self._engine, self._empty = engine, empty
        self._element, self._count = empty.type, 0
        self._contents = bytearray()
        self._place: Place | None = None

    def push(self, tensor: Held) -> None:
        if tensor.type is not self._element:
            if self._count and tensor.type.shape != self._element.shape:
                raise ShapeError(
                    f"what it stacks must keep its shape, but goes from {self._element} to {tensor.type}"
                )
            self._element = tensor.type
        nbytes = self._element.static_nbytes
        filled = self._count * nbytes
        limits.check_limit("a loop's stack", filled + nbytes, "bytes", MAX_TENSOR_BYTES)
        if self._place is None and tensor.contents is not None:
            self._contents += tensor.contents.tobytes()
        else:
            block, _ = self._with_room(filled, filled + nbytes)
            self._engine.copy_as_call((block, filled), tensor.on_device(self._engine), nbytes)
        self._count += 1

    def finished(self) -> Held:
        if not self._count:
            return self._empty
        described = TensorType((self._count, *self._element.shape), self._element.dtype)
        if self._place:
            return Held(described, self._place, None, True)
        return Held(described, None, np.ndarray(described.shape, described.dtype, self._contents), True)

    def _with_room(self, filled: int, wanted: int) -> Place:
        engine = self._engine
        if self._place is None:
            self._place = engine.upload(np.frombuffer(self._contents, UINT8)), 0
            self._contents = bytearray()
        if self._place[0].nbytes < wanted:
            room = max(wanted, min(2 * wanted, MAX_TENSOR_BYTES, engine.target.max_allocation))
            larger = engine.pool.allocate(room), 0
            engine.copy_as_call(larger, self._place, filled)
            self._place = larger
        return self._place
