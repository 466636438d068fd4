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
    """One slot among a relay's addresses. It serves plan after plan."""

    def __init__(self, engine: Engine, addresses: array[int], slot: int) -> None:
        super().__init__(engine, TensorType((), UINT8))
        self._addresses, self._slot = addresses, slot
        self._results = NewArrays()
        self._lent: Any = None  # An array or a buffer, kept alive for as long as a kernel may use it.

    def for_type(self, described: TensorType) -> LentArrayPort:
        self._type = described
        return self

    def give_up_buffer(self) -> object:
        lent, self._lent = self._lent, None
        return lent

    def put_array(self, array: Array) -> None:
        self._lent, self._addresses[self._slot] = aligned(array)

    def expect_array(self) -> None:
        self._lent, self._addresses[self._slot] = self._results.new(self._type)

    def deliver_array(self) -> None:
        return None

    def take(self) -> Array:
        result: Array = self._lent
        self._lent = None
        return result

    def forget(self) -> None:
        self._lent = None

    def _aim(self, block: Block, offset: int) -> None:
        self._lent, self._addresses[self._slot] = block.buffer, self._engine.pool.address(block) + offset
