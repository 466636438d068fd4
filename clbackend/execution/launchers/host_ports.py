"""The relay's ports. Its device's memory is the host's own, so arrays need no command to get there."""

from __future__ import annotations

import numpy as np

from clbackend.execution.ports import CopiedPort, LentPort
from clbackend.ir.values import Array, TensorType
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.launches import BoundKernel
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


class Loan:
    """One of a relay's pointers. Where its entry in `addresses` is not 0, that replaces it."""

    def __init__(
        self, kernel: BoundKernel, pointer: int, filler: Block, addresses: memoryview, slot: int
    ) -> None:
        self._kernel, self._pointer, self._filler = kernel, pointer, filler
        self._addresses, self._slot = addresses, slot
        self._has_block = False
        self.array: Array | None = None  # Kept alive for as long as a kernel may use it.
        self.results: NewArrays | None = None

    def lend_block(self, block: Block, offset: int) -> None:
        self._has_block = True
        self._kernel.point(self._pointer, block, offset)
        self._addresses[self._slot] = 0

    def lend_array(self, array: Array, address: int) -> None:
        """Only while the relay is idle."""
        if self._has_block:  # Which may have been freed since.
            self._kernel.point(self._pointer, self._filler, 0)
            self._has_block = False
        self.array, self._addresses[self._slot] = array, address


class LentArrayPort(LentPort):
    def __init__(self, engine: Engine, described: TensorType, loan: Loan) -> None:
        super().__init__(engine, described, loan.lend_block)
        if loan.results is None or loan.results.type != described:
            loan.results = NewArrays(described)
        self._loan, self._results = loan, loan.results

    def put_array(self, array: Array) -> None:
        self._loan.lend_array(*aligned(array))

    def expect_array(self) -> None:
        self._loan.lend_array(*self._results.new())

    def deliver_array(self) -> None:
        return None

    def take(self) -> Array:
        array, self._loan.array = self._loan.array, None
        assert array is not None
        return array

    def forget(self) -> None:
        self._loan.array = None
