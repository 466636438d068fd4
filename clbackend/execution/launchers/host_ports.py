"""The relay's ports. Its device's memory is the host's own, so arrays need no command to get there."""

from __future__ import annotations

from array import array
from typing import Any

import numpy as np

from clbackend.execution.ports import CopiedPort, LentPort
from clbackend.ir.values import UINT8, Array, TensorType
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.memory import Block, Place
from clbackend.runtime.pocl.host_memory import NewArrays, aligned
from clbackend.threads import cached_property

_MOST_COPIED_BYTES = 1024  # Copying so few costs less than finding an array's address.


class ViewedPort(CopiedPort):
    def __init__(self, engine: Engine, described: TensorType, place: Place, memory: Array) -> None:
        super().__init__(engine, described, place)
        self._view: Array = np.ndarray(described.shape, described.dtype, memory, place[1])

    def put_array(self, array: Array) -> None:
        self._view[...] = array

    def deliver_array(self) -> None:
        return None

    def take(self) -> Array:
        return self._view.copy()


class LentArrayPort(LentPort):
    """One slot among a relay's addresses. It serves plan after plan.

    An output that overwrites an input shares that one's port, and then has the last word on its type.
    """

    def __init__(self, engine: Engine, addresses: array[int], slot: int) -> None:
        super().__init__(engine, TensorType((), UINT8))
        self._addresses, self._slot = addresses, slot
        self._results = NewArrays()
        self._lent: Any = None  # An array or a buffer, kept alive for as long as a kernel may use it.
        self._small: Array | None = None  # Stands in for small arrays. It is a view of `_room`.

    def for_type(self, described: TensorType) -> LentArrayPort:
        if described is not self._type:
            self._type, self._small = described, None
        return self

    def give_up_buffer(self) -> object:
        lent, self._lent = self._lent, None
        return lent

    def put_array(self, array: Array) -> None:
        if array.nbytes > _MOST_COPIED_BYTES:
            self._lent, self._addresses[self._slot] = aligned(array)
        else:
            room, self._addresses[self._slot] = self._room
            room[: array.nbytes] = array.tobytes()

    def expect_array(self) -> None:
        if self._small is None and self._type.nbytes <= _MOST_COPIED_BYTES:
            self._small = np.ndarray(self._type.shape, self._type.dtype, self._room[0])
        if self._small is None:
            self._lent, self._addresses[self._slot] = self._results.new(self._type)
        else:
            self._addresses[self._slot] = self._room[1]

    def deliver_array(self) -> None:
        return None

    def take(self) -> Array:
        if self._small is not None:
            return self._small.copy()
        result: Array = self._lent
        self._lent = None
        if (result.shape, result.dtype) != (self._type.shape, self._type.dtype):  # It was an input.
            return np.ndarray(self._type.shape, self._type.dtype, result)
        return result

    def forget(self) -> None:
        self._lent = None

    @cached_property
    def _room(self) -> tuple[memoryview, int]:
        """With its address."""
        memory, address = aligned(np.empty(_MOST_COPIED_BYTES, UINT8))
        return memory.data, address

    def _aim(self, block: Block, offset: int) -> None:
        self._lent, self._addresses[self._slot] = block.buffer, self._engine.pool.address(block) + offset
