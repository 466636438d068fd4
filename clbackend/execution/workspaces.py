"""The arenas that a model's calls take turns with."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from clbackend.finalizers import WeakSet
from clbackend.ir.values import UINT8, Array, size_class
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.memory import Block
from clbackend.threads import new_lock

_MOST_WORKSPACES = 3  # One call is being prepared, one runs, and one's results are being read.


class User(Protocol):
    def unbind(self) -> None:
        """Let go of the workspace's blocks."""


class Workspace:
    """An arena that grows to the largest plan so far. Whoever holds `lock` may use it."""

    def __init__(self, engine: Engine) -> None:
        self.lock = new_lock()
        self.blocks: list[Block] = []
        self.users: WeakSet[User] = WeakSet()
        # Whether commands may still use the blocks. Set before any work and cleared after the wait for it,
        # so that Ctrl-C leaves it on the safe side.
        self.is_busy = False
        self._engine = engine
        self._views: dict[Block, Array] = {}
        self._parcels: dict[str, Array] = {}

    def reserve(self, sizes: Sequence[int]) -> None:
        held = [it.nbytes for it in self.blocks]
        if len(held) < len(sizes) or any(map(int.__lt__, held, sizes)):
            self.release()
            self.is_busy = True  # A block's previous owner may have work queued.
            self.blocks = [
                self._engine.pool.allocate(it) for it in (*map(max, held, sizes), *sizes[len(held) :])
            ]

    def release(self) -> None:
        for it in list(self.users):
            it.unbind()
        self.blocks, self._views, self._parcels = [], {}, {}

    def parcel(self, direction: str, nbytes: int) -> Array:
        """Bytes of the host's own, in which arrays travel together."""
        if direction not in self._parcels or self._parcels[direction].size < nbytes:
            self._parcels[direction] = np.zeros(size_class(nbytes), UINT8)
        return self._parcels[direction][:nbytes]

    def host_view(self, block: Block) -> Array:
        if block not in self._views:
            self.is_busy = True
            self._views[block] = self._engine.pool.host_view(block)
        return self._views[block]


class Workspaces:
    """A further one is used only while threads call at once."""

    def __init__(self, engine: Engine, most_kept_bytes: float = float("inf")) -> None:
        self.most_kept_bytes = most_kept_bytes  # A larger arena goes back to the pool after each call.
        self._all = [Workspace(engine) for _ in range(_MOST_WORKSPACES)]

    def vacant(self) -> Workspace:
        """If all are taken, one to wait for."""
        for it in self._all:
            if not it.lock.locked():
                return it
        return self._all[hash(threading.current_thread().name) % _MOST_WORKSPACES]
