"""A plan with its program built and its arguments bound."""

from __future__ import annotations

import threading
from collections.abc import MutableMapping, Sequence

import numpy as np

from clbackend.errors import ShapeError
from clbackend.graph.compiler import compile_schedule
from clbackend.graph.graph import Schedule
from clbackend.kernels.steps import Fault, HostStep, Launch, State
from clbackend.kernels.variants import Selector
from clbackend.runtime.engine import Engine
from clbackend.runtime.launches import BoundLaunch, enqueue, time_each
from clbackend.runtime.memory import Block
from clbackend.values import Array, Value

Place = tuple[Block, int]  # With a byte offset.


class Executable:
    """Owns its memory, and binds every argument once. Hold `lock` from writing inputs to reading outputs."""

    def __init__(
        self, engine: Engine, schedule: Schedule, selector: Selector, states: MutableMapping[State, Block]
    ) -> None:
        """`states` holds the memory of state tensors, which several executables may share."""
        self.engine = engine
        self.lock = threading.RLock()
        self.plan, self._program, self._bound = compile_schedule(engine, schedule, selector, ())
        self._blocks = [engine.pool.allocate(size) for size in self.plan.arena.block_sizes]
        self._states = states
        self._constants: dict[Value, Block] = {}
        self._has_run = False
        self._stages: list[list[BoundLaunch] | HostStep] = []
        for step in self.plan.steps:
            if isinstance(step.action, HostStep):
                self._stages.append(step.action)
                continue
            bound = self._bound[step.action]
            for index, pointer in enumerate(step.action.pointers):
                bound.point(index, *self.place(pointer.value))
            if not self._stages or not isinstance(launches := self._stages[-1], list):
                self._stages.append(launches := [])
            launches.append(bound)

    def place(self, value: Value) -> Place:
        home, offset = self.plan.schedule.home(value)
        if home in self.plan.arena.places:
            block, start = self.plan.arena.places[home]
            return self._blocks[block], start + offset
        if isinstance(home, State):
            if home not in self._states:
                self._states[home] = self.engine.pool.allocate_from(initial_contents(home))
            return self._states[home], offset
        if home not in self._constants:
            assert home.data is not None, home
            self._constants[home] = self.engine.constant(home.data)
        return self._constants[home], offset

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """Dense arrays in, new arrays out, and one wait for the device."""
        schedule = self.plan.schedule
        with self.lock:
            _writes = [
                self.engine.write(*self.place(it), array)
                for it, array in zip(schedule.inputs, inputs, strict=True)
            ]
            return self._read(schedule.outputs, self.enqueue())

    def enqueue(self) -> dict[Value, Array]:
        """Start every step on inputs already in place. Returns what host steps computed on the way."""
        self.engine.check_usable()
        on_host: dict[Value, Array] = {}
        for stage in self._stages:
            if isinstance(stage, HostStep):
                results = stage.function(*self._read(stage.inputs, on_host))
                for value, result in zip(stage.outputs, results, strict=True):
                    on_host[value] = np.require(result, value.dtype, "C").reshape(value.shape)
                    block = self.engine.upload(on_host[value])
                    self.engine.copy(*self.place(value), block, 0, value.type.nbytes)
                continue
            enqueue(self.engine, stage)
            if not self._has_run and self._program is not None:
                self.engine.programs.note_launched(self._program)
        self._has_run = True
        return on_host

    def time_launches(self) -> dict[Launch, tuple[int, int]]:
        """Run the launches on whatever the inputs hold; when each started and ended, in nanoseconds."""
        with self.lock:
            return dict(zip(self._bound, time_each(self.engine, list(self._bound.values())), strict=True))

    def _read(self, values: Sequence[Value], on_host: dict[Value, Array]) -> list[Array]:
        if values and not self.plan.faults and all(value in on_host for value in values):
            return [on_host[value] for value in values]
        wanted = [*values, *self.plan.faults]
        arrays = [np.empty(value.shape, value.dtype) for value in wanted]
        self.engine.read((*self.place(value), array) for value, array in zip(wanted, arrays, strict=True))
        for fault, words in zip(self.plan.faults, arrays[len(values) :], strict=True):
            raise_if_reported(fault, words)
        return arrays[: len(values)]


def initial_contents(state: State) -> Array:
    return (
        np.zeros(state.shape, state.dtype) if state.initial is None else np.require(state.initial, None, "C")
    )


def raise_if_reported(fault: Fault, words: Array) -> None:
    if words[0]:
        raise ShapeError(fault.message.format(words[1]))
