"""A plan that runs on its caller's tensors: what an eager call keeps between calls."""

from __future__ import annotations

import threading
from collections.abc import Sequence

from clbackend.graph.compiler import compile_schedule
from clbackend.graph.graph import Schedule
from clbackend.kernels.variants import Selector
from clbackend.runtime.engine import Engine
from clbackend.runtime.launches import BoundLaunch, enqueue
from clbackend.runtime.memory import Place


class Routine:
    """Holds no memory but its constants: scratch comes from the pool at each call."""

    def __init__(self, engine: Engine, schedule: Schedule, selector: Selector) -> None:
        self._engine = engine
        self._lock = threading.Lock()
        borrowed = [*schedule.inputs, *schedule.outputs]
        plan, self._unlaunched, bound = compile_schedule(engine, schedule, selector, borrowed)
        assert len(bound) == len(plan.steps), "host steps need an Executable"
        self.faults = plan.faults
        self._launches = list(bound.values())
        self._scratch_sizes = plan.arena.block_sizes
        self._constants = []
        slots = {value: (slot, 0) for slot, value in enumerate([*borrowed, *plan.faults])}
        slots |= {value: (len(slots) + block, offset) for value, (block, offset) in plan.arena.places.items()}
        self._bindings: list[tuple[BoundLaunch, int, int, int]] = []
        for launch, it in bound.items():
            for index, pointer in enumerate(launch.pointers):
                if pointer.value.data is None:
                    self._bindings.append((it, index, *slots[pointer.value]))
                else:
                    self._constants.append(engine.upload(pointer.value.data))
                    it.point(index, self._constants[-1], 0)

    def __call__(self, places: Sequence[Place]) -> None:
        """`places` are those of the inputs, the outputs and the faults, in that order."""
        if self._scratch_sizes:
            places = [*places, *((self._engine.pool.allocate(size), 0) for size in self._scratch_sizes)]
        with self._lock:
            for launch, index, slot, offset in self._bindings:
                block, start = places[slot]
                launch.point(index, block, start + offset)
            enqueue(self._engine, self._launches)
            if self._unlaunched is not None:
                self._engine.programs.note_launched(self._unlaunched)
                self._unlaunched = None
