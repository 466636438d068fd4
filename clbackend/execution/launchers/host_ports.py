"""The relay's ports. Its device's memory is the host's own, so arrays need no command to get there."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np

from clbackend.execution.plan import Location
from clbackend.execution.ports import CopiedPort, LentPort, Port
from clbackend.ir.values import UINT8, Array, TensorType
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.memory import Block, Place
from clbackend.runtime.pocl.host_memory import NewArrays, aligned
from clbackend.threads import cached_property

_MOST_COPIED_BYTES = 16 * 1024  # Copying so few costs less than finding an array's address.


class ViewedPort(CopiedPort):
    def __init__(self, engine: Engine, described: TensorType, place: Place, memory: Array) -> None:
        super().__init__(engine, described, place)
        self._view: Array = np.ndarray(
            described.shape, described.dtype, memory, place[1] if described.size else 0
        )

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

    def for_type(self, described: TensorType) -> LentArrayPort:
        self._type = described
        return self

    def copied(self, described: TensorType) -> ViewedPort:
        """Stands in for this one, for small arrays, until this one is used again."""
        block, memory = self._room
        self._addresses[self._slot] = block.address
        return ViewedPort(self._engine, described, (block, 0), memory)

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
        if (result.shape, result.dtype) != (self._type.shape, self._type.dtype):  # It was an input.
            return np.ndarray(self._type.shape, self._type.dtype, result)
        return result

    def forget(self) -> None:
        self._lent = None

    @cached_property
    def _room(self) -> tuple[Block, Array]:
        block = self._engine.pool.over_host_memory(np.zeros(_MOST_COPIED_BYTES, UINT8))
        return block, self._engine.pool.host_view(block)

    def _aim(self, block: Block, offset: int) -> None:
        self._lent, self._addresses[self._slot] = block.buffer, self._engine.pool.address(block) + offset


def with_small_loans_copied(ports: Sequence[Port], locations: Sequence[Location]) -> list[Port]:
    """The ports for calls on arrays."""
    large = {slot for slot, _, described in locations if described.nbytes > _MOST_COPIED_BYTES}
    return [
        port.copied(described) if slot not in large and isinstance(port, LentArrayPort) else port
        for port, (slot, _, described) in zip(ports, locations, strict=True)
    ]
