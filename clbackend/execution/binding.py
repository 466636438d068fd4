"""A schedule planned, built and bound to its memory: as one relay if it can be, else launch by launch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from clbackend.compiler.passes.slicing import slice_batch
from clbackend.compiler.recipe import Plan, make_plan
from clbackend.compiler.schedule import Schedule
from clbackend.execution.building import compile_schedule
from clbackend.execution.launchers.relay import CannotRelay, Region, Relay, can_relay
from clbackend.execution.loans import loans_of
from clbackend.execution.storage import SharedMemory, Storage
from clbackend.ir.values import Array, Value
from clbackend.kernels.variants import Selector
from clbackend.kernels.work import HostStep, Launch
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.launches import BoundLaunch
from clbackend.runtime.pocl.host_memory import Results


@dataclass(frozen=True)
class Binding:
    plan: Plan
    storage: Storage
    # From consecutive launches of the plan to what is enqueued for them.
    bind: Callable[[Sequence[Launch]], Sequence[BoundLaunch]]
    # Values in memory that the host can reach, where a plain copy is far cheaper than a command.
    views: Mapping[Value, Array] = field(default_factory=dict)
    # Inputs and outputs that have no place here, and the relay's pointer that each call aims at them.
    loans: Mapping[Value, int] = field(default_factory=dict)
    results: Mapping[Value, Results] = field(default_factory=dict)  # For the outputs among those.


def bind_schedule(engine: Engine, schedule: Schedule, selector: Selector, shared: SharedMemory) -> Binding:
    if selector.target.relays:
        with suppress(CannotRelay):
            return _as_relay(engine, schedule, selector, shared)
    plan, bound = compile_schedule(engine, schedule, selector, ())
    storage = Storage(engine, plan, shared)
    for launch, it in bound.items():
        for index, pointer in enumerate(launch.pointers):
            it.point(index, *storage.place(pointer.value))
    return Binding(plan, storage, lambda run: [bound[launch] for launch in run])


def _as_relay(engine: Engine, schedule: Schedule, selector: Selector, shared: SharedMemory) -> Binding:
    target = selector.target
    schedule, homes = _with_loans(schedule) if target.shared_memory else (schedule, {})
    slots = {home: slot for slot, home in enumerate(homes.values())}
    plan = make_plan(schedule, selector, slots)
    if not can_relay(plan.launches):
        raise CannotRelay
    storage = Storage(engine, plan, shared)

    def locate(value: Value) -> tuple[Region, int]:
        home, offset = schedule.home(value)
        if home in slots:
            return Region(slots[home], part_stride=home.type.nbytes // schedule.parts), offset
        return storage.region(value)

    relay = Relay(engine, target, plan.launches, locate, schedule.parts, plan.lanes)
    if len(relay.open_pointers) < len(slots):  # No kernel uses the loan.
        raise CannotRelay
    views = {}
    if target.shared_memory:
        on_host = [step.action for step in plan.steps if isinstance(step.action, HostStep)]
        exchanged = [*schedule.inputs, *schedule.outputs, *plan.faults]
        exchanged += [value for step in on_host for value in (*step.reads, *step.writes)]
        views = storage.host_views(value for value in exchanged if value not in homes)
        engine.finish()  # The arena's previous owner may have work queued.
    loans = {value: relay.open_pointers[slots[home]] for value, home in homes.items()}
    results = {value: Results(value.type) for value in schedule.outputs if value in loans}
    return Binding(plan, storage, lambda run: [relay.bind(run)], views, loans, results)


def _with_loans(schedule: Schedule) -> tuple[Schedule, dict[Value, Value]]:
    """Only a loan can advance from part to part, so a batch is sliced where every input and output is one."""
    if sliced := slice_batch(schedule):
        homes = loans_of(sliced)
        if len(homes) == len(sliced.inputs) + len(sliced.outputs):
            return sliced, homes
    return schedule, loans_of(schedule)
