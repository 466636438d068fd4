"""How a value gets between the caller and the kernels."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from clbackend.ir.values import ALIGNMENT, Array, TensorType
from clbackend.runtime.opencl.commands import Event
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.memory import Block, Place


class Port(ABC):
    """An input is `put` before the launches. An output is `expect`ed before, `deliver`ed after, and `take`n.

    The caller's side is a place on the device, or else an array. Each method returns what it has enqueued.
    """

    def __init__(self, engine: Engine, described: TensorType) -> None:
        self._engine, self._type = engine, described
        self._arriving: list[Array] = []

    @abstractmethod
    def put(self, source: Place) -> Event | None: ...

    def expect(self, target: Place) -> None:  # noqa: B027
        pass

    @abstractmethod
    def deliver(self, target: Place) -> Event | None: ...

    @abstractmethod
    def put_array(self, array: Array) -> Event | None: ...

    def expect_array(self) -> None:  # noqa: B027
        pass

    @abstractmethod
    def deliver_array(self) -> Event | None: ...

    def take(self) -> Array:
        return self._arriving.pop()

    def forget(self) -> None:  # noqa: B027
        """Drop the caller's array, once the kernels are known to have done with it."""

    def _start_reading(self, place: Place) -> Event | None:
        self._arriving = [np.empty(self._type.shape, self._type.dtype)]
        return self._engine.start_reading(*place, self._arriving[0])


class CopiedPort(Port):
    """The value has its own place, and commands copy it to and fro."""

    def __init__(self, engine: Engine, described: TensorType, place: Place) -> None:
        super().__init__(engine, described)
        self._place = place

    def put(self, source: Place) -> Event | None:
        return self._engine.copy(*self._place, *source, self._type.static_nbytes)

    def deliver(self, target: Place) -> Event | None:
        return self._engine.copy(*target, *self._place, self._type.static_nbytes)

    def put_array(self, array: Array) -> Event | None:
        return self._engine.write(*self._place, array)

    def deliver_array(self) -> Event | None:
        return self._start_reading(self._place)


class LentPort(Port):
    """A *loan*: the kernels use the value where the caller has it."""

    _stand_in: Block | None = None

    @abstractmethod
    def _aim(self, block: Block, offset: int) -> None: ...

    def put(self, source: Place) -> Event | None:
        self.expect(source)
        return (
            self._engine.copy(self._stand_in, 0, *source, self._type.static_nbytes)
            if self._stand_in
            else None
        )

    def expect(self, target: Place) -> None:
        # Kernels count on aligned tensors, and a slice of a pyopencl array may start anywhere.
        if target[1] % ALIGNMENT:
            self._stand_in = self._engine.pool.allocate(self._type.static_nbytes)
            self._aim(self._stand_in, 0)
        else:
            self._stand_in = None
            self._aim(*target)

    def deliver(self, target: Place) -> Event | None:
        return (
            self._engine.copy(*target, self._stand_in, 0, self._type.static_nbytes)
            if self._stand_in
            else None
        )


class StagedPort(LentPort):
    """A loan that has a place of its own for arrays, and perhaps a share of a parcel: see `Staging`."""

    _place: Place
    _parcelled: Array | None = None
    _is_aimed = False  # At that place.

    def __init__(self, engine: Engine, described: TensorType, aim: Callable[[Block, int], None]) -> None:
        super().__init__(engine, described)
        self._aim_pointers = aim

    def _aim(self, block: Block, offset: int) -> None:
        self._aim_pointers(block, offset)

    def stage(self, place: Place, parcel: Array | None) -> None:
        """`parcel` mirrors the place's block on the host."""
        self._place = place
        if parcel is not None:
            self._parcelled = np.ndarray(self._type.shape, self._type.dtype, parcel, place[1])

    def expect(self, target: Place) -> None:
        self._is_aimed = False
        super().expect(target)

    def put_array(self, array: Array) -> Event | None:
        self.expect_array()
        if self._parcelled is None:
            return self._engine.write(*self._place, array)
        self._parcelled[...] = array
        return None

    def expect_array(self) -> None:
        if not self._is_aimed:
            self._aim(*self._place)
            self._is_aimed = True

    def deliver_array(self) -> Event | None:
        return self._start_reading(self._place) if self._parcelled is None else None

    def take(self) -> Array:
        return super().take() if self._parcelled is None else self._parcelled.copy()
