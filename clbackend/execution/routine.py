"""A plan that runs on its caller's tensors: what an eager call keeps between calls."""

from __future__ import annotations

import threading
from collections.abc import Sequence

from clbackend.compiler.recipe import Plan, make_plan
from clbackend.compiler.schedule import Schedule
from clbackend.execution.building import compile_schedule
from clbackend.execution.launchers.relay import CannotRelay, Region, Relay, can_relay
from clbackend.ir.values import Value
from clbackend.kernels.variants import Selector
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.launches import BoundLaunch, enqueue
from clbackend.runtime.opencl.memory import Block, Place

# A launch and one of its pointers, which each call aims at an offset within one of its numbered places.
_Binding = tuple[BoundLaunch, int, int, int]


class Routine:
    """Holds no memory but its constants: scratch is the pool's."""

    def __init__(self, engine: Engine, schedule: Schedule, selector: Selector) -> None:
        self._engine = engine
        self._lock = threading.Lock()
        self._borrowed = [*schedule.inputs, *schedule.outputs, *schedule.faults]
        self._launches: Sequence[BoundLaunch]
        try:
            self._bindings = self._build_relay(schedule, selector)
        except CannotRelay:
            self._bindings = self._build_launches(schedule, selector)

    def __call__(self, places: Sequence[Place]) -> None:
        """`places` are those of the inputs, the outputs and the faults, in that order."""
        with self._lock:
            if self._scratch_sizes:
                places = [*places, *self._engine.pool.scratch(self, self._scratch_sizes)]
            for launch, index, slot, offset in self._bindings:
                block, start = places[slot]
                launch.point(index, block, start + offset)
            enqueue(self._engine, self._launches)

    def _build_relay(self, schedule: Schedule, selector: Selector) -> list[_Binding]:
        if not selector.target.relays:
            raise CannotRelay
        plan = make_plan(schedule, selector, self._borrowed)
        if len(plan.launches) < 2 or not can_relay(plan.launches):
            raise CannotRelay
        self._adopt(plan)
        self._relay = Relay(self._engine, selector.target, plan.launches, self._locate)
        self._launches = [self._relay.bind(plan.launches)]
        return [(self._launches[0], pointer, slot, 0) for slot, pointer in self._relay.open_pointers.items()]

    def _build_launches(self, schedule: Schedule, selector: Selector) -> list[_Binding]:
        plan, bound = compile_schedule(self._engine, schedule, selector, self._borrowed)
        self._adopt(plan)
        self._launches, bindings = list(bound.values()), []
        for launch, it in bound.items():
            for index, pointer in enumerate(launch.pointers):
                slot, offset = self._slots[pointer.value]
                if isinstance(slot, Block):
                    it.point(index, slot, offset)
                else:
                    bindings.append((it, index, slot, offset))
        return bindings

    def _locate(self, value: Value) -> tuple[Region, int]:
        slot, offset = self._slots[value]
        return Region(slot), offset

    def _adopt(self, plan: Plan) -> None:
        """Upload the constants, and number the places that each call supplies."""
        assert len(plan.launches) == len(plan.steps), "host steps need an Executable"
        self.faults, self._scratch_sizes = plan.faults, plan.arena.block_sizes
        self._slots: dict[Value, tuple[Block | int, int]] = {
            it: (slot, 0) for slot, it in enumerate(self._borrowed)
        }
        for value, (block, offset) in plan.arena.places.items():
            self._slots[value] = len(self._borrowed) + block, offset
        for value in dict.fromkeys(value for launch in plan.launches for value in launch.reads):
            if value.data is not None:
                self._slots[value] = self._engine.upload(value.data), 0
