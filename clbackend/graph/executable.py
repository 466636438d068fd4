"""A plan with its program built and its arguments bound."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from clbackend.errors import ShapeError
from clbackend.graph.compiler import compile_schedule
from clbackend.graph.graph import Schedule
from clbackend.graph.plan import make_plan
from clbackend.graph.storage import SharedMemory, Storage
from clbackend.kernels.steps import Fault, HostStep, Launch
from clbackend.kernels.variants import Selector
from clbackend.runtime.engine import Engine
from clbackend.runtime.launches import BoundLaunch, enqueue, time_each
from clbackend.runtime.memory import Place
from clbackend.runtime.programs import Program
from clbackend.runtime.relay import CannotRelay, Relay, can_relay
from clbackend.values import Array, Value

# From consecutive launches of the plan to what is enqueued for them.
_Binder = Callable[[Sequence[Launch]], list[BoundLaunch]]


class Executable:
    """Owns its memory, and binds every argument once. Hold `lock` from writing inputs to reading outputs."""

    def __init__(
        self, engine: Engine, schedule: Schedule, selector: Selector, shared: SharedMemory | None = None
    ) -> None:
        self.engine = engine
        self.lock = threading.RLock()
        self._shared = shared or SharedMemory(engine)
        self._has_run = False
        # Where the host can reach a value's memory, a plain copy is far cheaper than a command.
        self._views: dict[Value, Array] = {}
        self._may_be_busy = False
        try:
            self._bind = self._build_relay(schedule, selector)
        except CannotRelay:
            self._bind = self._build_launches(schedule, selector)
        self._stages: list[list[BoundLaunch] | HostStep] = []
        self._separately: dict[Launch, BoundLaunch] = {}
        for is_launch, actions in groupby((step.action for step in self.plan.steps), _is_launch):
            run: list[Any] = list(actions)
            self._stages += [self._bind(run)] if is_launch else run

    def _build_relay(self, schedule: Schedule, selector: Selector) -> _Binder:
        if not selector.target.relays:
            raise CannotRelay
        self.plan = make_plan(schedule, selector)
        launches = self.plan.launches
        if not can_relay(launches):
            raise CannotRelay
        self._storage = Storage(self.engine, self.plan, self._shared)
        relay = Relay(self.engine, selector.target, launches, self.place)
        self._program: Program | None = relay.program
        if selector.target.shared_memory:
            on_host = [step.action for step in self.plan.steps if isinstance(step.action, HostStep)]
            exchanged = [value for step in on_host for value in (*step.reads, *step.writes)]
            self._views = self._storage.host_views(
                [*schedule.inputs, *schedule.outputs, *self.plan.faults, *exchanged]
            )
            self.engine.finish()  # The arena's previous owner may have work queued.
        return lambda run: [relay.bind(run)]

    def _build_launches(self, schedule: Schedule, selector: Selector) -> _Binder:
        self.plan, self._program, bound = compile_schedule(self.engine, schedule, selector, ())
        self._storage = Storage(self.engine, self.plan, self._shared)
        for launch, it in bound.items():
            for index, pointer in enumerate(launch.pointers):
                it.point(index, *self.place(pointer.value))
        return lambda run: [bound[launch] for launch in run]

    def place(self, value: Value) -> Place:
        return self._storage.place(value)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """Dense arrays in, new arrays out, and one wait for the device."""
        schedule = self.plan.schedule
        with self.lock:
            if self._may_be_busy and self._views:
                self._wait()
            _writes = [
                self._write(value, array) for value, array in zip(schedule.inputs, inputs, strict=True)
            ]
            return self._read(schedule.outputs, self.enqueue())

    def enqueue(self) -> dict[Value, Array]:
        """Start every step on inputs already in place. Returns what host steps computed on the way."""
        self.engine.check_usable()
        self._may_be_busy = True
        on_host: dict[Value, Array] = {}
        for stage in self._stages:
            if isinstance(stage, HostStep):
                results = stage.function(*self._read(stage.inputs, on_host))
                for value, result in zip(stage.outputs, results, strict=True):
                    on_host[value] = np.require(result, value.dtype, "C").reshape(value.shape)
                    if value in self._views:
                        self._write(value, on_host[value])
                    else:
                        block = self.engine.upload(on_host[value])
                        self.engine.copy(*self.place(value), block, 0, value.type.nbytes)
                continue
            self._may_be_busy = True
            enqueue(self.engine, stage)
            if not self._has_run and self._program is not None:
                self.engine.programs.note_launched(self._program)
        self._has_run = True
        return on_host

    def time_launches(self) -> dict[Launch, tuple[int, int]]:
        """Run the launches on whatever the inputs hold; when each started and ended, in nanoseconds."""
        with self.lock:
            if not self._separately:
                self._separately = {launch: self._bind([launch])[0] for launch in self.plan.launches}
            times = time_each(self.engine, list(self._separately.values()))
            return dict(zip(self._separately, times, strict=True))

    def _wait(self) -> None:
        self.engine.finish()
        self._may_be_busy = False

    def _write(self, value: Value, array: Array) -> object:
        """Returns what must be kept until the next wait."""
        if value not in self._views:
            return self.engine.write(*self.place(value), array)
        np.copyto(self._views[value], array.reshape(value.shape))
        return None

    def _read(self, values: Sequence[Value], on_host: dict[Value, Array]) -> list[Array]:
        if values and not self.plan.faults and all(value in on_host for value in values):
            return [on_host[value] for value in values]
        wanted = [*values, *self.plan.faults]
        if self._views and all(value in self._views for value in wanted):
            self._wait()
            arrays = [self._views[value].copy() for value in wanted]
        else:
            arrays = [np.empty(value.shape, value.dtype) for value in wanted]
            self.engine.read((*self.place(it), array) for it, array in zip(wanted, arrays, strict=True))
            self._may_be_busy = False
        for fault, words in zip(self.plan.faults, arrays[len(values) :], strict=True):
            raise_if_reported(fault, words)
        return arrays[: len(values)]


def _is_launch(action: Launch | HostStep) -> bool:
    return isinstance(action, Launch)


def raise_if_reported(fault: Fault, words: Array) -> None:
    if words[0]:
        raise ShapeError(fault.message.format(words[1]))
