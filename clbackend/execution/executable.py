"""Running a bound plan: on arrays, or on tensors that stay on the device."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np

from clbackend.compiler.schedule import Schedule
from clbackend.execution.binding import bind_schedule
from clbackend.execution.launchers.relay import BoundRelay
from clbackend.execution.shortcut import Shortcut
from clbackend.execution.storage import SharedMemory
from clbackend.ir.values import ALIGNMENT, Array, Value
from clbackend.kernels.variants import Selector
from clbackend.kernels.work import Fault, HostStep, Launch
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.launches import BoundLaunch, enqueue, time_each
from clbackend.runtime.opencl.memory import Block, Place
from clbackend.runtime.pocl import host_memory


class Executable:
    """Owns its memory, and binds every argument once. One thread at a time may use it."""

    def __init__(
        self, engine: Engine, schedule: Schedule, selector: Selector, shared: SharedMemory | None = None
    ) -> None:
        self._engine = engine
        self._binding = binding = bind_schedule(engine, schedule, selector, shared or SharedMemory(engine))
        self.plan, self._views, self._loans = binding.plan, binding.views, binding.loans
        self._place = cache(binding.storage.place)
        # Both are cleared before any work and set after it, so that Ctrl-C leaves them on the safe side.
        self._is_idle, self._can_repeat = True, False
        self._lent: dict[Value, Array] = {}  # Kept until the kernels are known to have done with them.
        self._states = binding.storage.states()
        self._stages: list[Sequence[BoundLaunch] | HostStep] = []
        for is_launch, actions in groupby((step.action for step in self.plan.steps), _is_launch):
            run: list[Any] = list(actions)
            self._stages += [binding.bind(run)] if is_launch else run
        self._relays = _relays(
            it for stage in self._stages if not isinstance(stage, HostStep) for it in stage
        )
        self._separately: list[BoundLaunch] = []
        is_one_relay = len(self._stages) == len(self._relays) == 1 and Shortcut.suits(binding)
        self._shortcut = Shortcut(engine, binding, self._relays[0]) if is_one_relay else None

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """Dense arrays in, new arrays out, and one wait for the device."""
        engine = self._engine
        start = engine.begin(self._states)
        shortcut, self._can_repeat = self._can_repeat and self._shortcut, False
        try:
            if shortcut:
                self._is_idle = False
                results = shortcut(inputs, self._lent, start)
            else:
                self._put_in_place(inputs, self._relays, start)
                results = self._read(
                    self.plan.schedule.outputs, self._enqueue(dict(self._lent), start), start
                )
        except BaseException:
            if self._lent:  # Even after Ctrl-C, the caller may change or free its arrays once we return.
                engine.queue.finish()
            raise
        finally:
            engine.end(start, self._states)
        self._lent.clear()
        self._is_idle = self._can_repeat = True
        return results

    def start(self, inputs: Sequence[Place], outputs: Sequence[Place]) -> list[tuple[Fault, Block]]:
        """Run on tensors of the device, without waiting. Returns each fault, and the block it reports to."""
        start = self._engine.begin([*inputs, *self._states])
        if self._lent:  # An interrupted call's kernel may not yet have read the addresses that change below.
            self._wait(start)
            self._lent.clear()
        self._is_idle = self._can_repeat = False
        try:
            return self._start(inputs, outputs, start)
        finally:
            self._engine.end(start, [*outputs, *self._states])

    def time_launches(self, inputs: Sequence[Array]) -> dict[Launch, tuple[int, int]]:
        """Run the launches one by one; when each started and ended, in nanoseconds."""
        launches = self.plan.launches
        separately = self._separately = self._separately or [self._binding.bind([it])[0] for it in launches]
        self._put_in_place(inputs, _relays(separately), self._engine.begin())
        return dict(zip(launches, time_each(self._engine, separately), strict=True))

    def _start(
        self, inputs: Sequence[Place], outputs: Sequence[Place], start: int
    ) -> list[tuple[Fault, Block]]:
        schedule, engine = self.plan.schedule, self._engine
        reports = [(fault, engine.pool.allocate(fault.type.nbytes)) for fault in self.plan.faults]
        given = [(it, self._aligned(it, place)) for it, place in zip(schedule.inputs, inputs, strict=True)]
        wanted = [*zip(schedule.outputs, outputs, strict=True), *((it, (block, 0)) for it, block in reports)]
        for value, place in (*given, *wanted):
            for relay in self._relays if value in self._loans else ():
                relay.lend_block(self._loans[value], *place)
        for value, place in given:
            if value not in self._loans:
                engine.copy(*self._place(value), *place, value.type.nbytes)
        self._enqueue({}, start)
        self._is_idle = False
        for value, place in wanted:
            if value not in self._loans:
                engine.copy(*place, *self._place(value), value.type.nbytes)
        return reports

    def _aligned(self, value: Value, place: Place) -> Place:
        """A slice of a pyopencl array may start anywhere, which a loan may not."""
        if value not in self._loans or not place[1] % ALIGNMENT:
            return place
        block = self._engine.pool.allocate(value.type.nbytes)
        self._engine.copy(block, 0, *place, value.type.nbytes)
        return block, 0

    def _put_in_place(self, inputs: Sequence[Array], relays: Sequence[BoundRelay], start: int) -> None:
        """Copy the inputs to their places, or lend them to `relays` along with new arrays for results."""
        self._wait_for_shared_memory(start)
        lent = self._lent = {}
        for value, array in zip(self.plan.schedule.inputs, inputs, strict=True):
            if value in self._loans:
                lent[value] = array
            else:
                self._write(value, array)
        for value, pointer in self._loans.items():
            if value in lent:
                lent[value], address = host_memory.aligned(lent[value])
            else:
                lent[value], address = self._binding.results[value].new()
            for relay in relays:
                relay.lend_address(pointer, address)

    def _enqueue(self, on_host: dict[Value, Array], start: int) -> dict[Value, Array]:
        """Start every step on inputs already in place. Adds what host steps compute to `on_host`."""
        engine = self._engine
        for stage in self._stages:
            if isinstance(stage, HostStep):
                results = stage.function(*self._read(stage.inputs, on_host, start))
                for value, result in zip(stage.outputs, results, strict=True):
                    on_host[value] = np.require(result, value.dtype, "C").reshape(value.shape)
                    if value in self._views:
                        self._write(value, on_host[value])
                    else:
                        self._is_idle = False
                        engine.copy(*self._place(value), engine.upload(on_host[value]), 0, value.type.nbytes)
            else:
                self._is_idle = False
                enqueue(engine, stage)
        return on_host

    def _wait(self, start: int) -> None:
        self._engine.finish(start)
        self._is_idle = True

    def _wait_for_shared_memory(self, start: int) -> None:
        if not self._is_idle and (self._views or self._loans):
            self._wait(start)

    def _write(self, value: Value, array: Array) -> None:
        if value in self._views:
            np.copyto(self._views[value], array.reshape(value.shape))
        else:
            self._is_idle = False
            self._engine.write(*self._place(value), array)

    def _read(self, values: Sequence[Value], on_host: dict[Value, Array], start: int) -> list[Array]:
        wanted = [*values, *self.plan.faults]
        arrays = []
        self._wait_for_shared_memory(start)
        for value in wanted:
            if value in on_host:
                arrays.append(on_host[value])
            elif value in self._views:
                arrays.append(self._views[value].copy())
            else:
                arrays.append(np.empty(value.shape, value.dtype))
                self._is_idle = False
                self._engine.start_reading(*self._place(value), arrays[-1])
        if not self._is_idle:
            self._wait(start)
        for fault, words in zip(self.plan.faults, arrays[len(values) :], strict=True):
            fault.raise_if_reported(words)
        return arrays[: len(values)]


def _is_launch(action: Launch | HostStep) -> bool:
    return isinstance(action, Launch)


def _relays(launches: Iterable[BoundLaunch]) -> list[BoundRelay]:
    return [it for it in launches if isinstance(it, BoundRelay)]
