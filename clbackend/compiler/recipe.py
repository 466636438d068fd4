"""A schedule made concrete for a target: launches in order, and a place for every tensor. Needs no device."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from clbackend.compiler.arena import Arena, plan_arena
from clbackend.compiler.schedule import Job, Schedule
from clbackend.ir.values import Value, ceil_div
from clbackend.kernels.copy import View, fill
from clbackend.kernels.variants import Choice, Selector, Task
from clbackend.kernels.work import Fault, HostStep, Launch, State, Work


@dataclass(frozen=True)
class Step:
    action: Launch | HostStep
    labels: tuple[str, ...]
    # The task that the action carries out, and how; None where an operator asked for the launch itself.
    task: Task | None = None
    choice: Choice | None = None


@dataclass(frozen=True)
class Plan:
    schedule: Schedule
    steps: Sequence[Step]
    faults: Sequence[Fault]
    arena: Arena
    lanes: int = 1  # How many of the schedule's parts run at once. Each has its share of every block.

    @property
    def launches(self) -> list[Launch]:
        return [step.action for step in self.steps if isinstance(step.action, Launch)]


def make_plan(schedule: Schedule, selector: Selector, borrowed: Collection[Value] = ()) -> Plan:
    """The arena holds all but constants, state and the `borrowed` values, which the caller supplies."""
    faults, target = schedule.faults, selector.target
    lanes = min(schedule.parts, target.compute_units)
    if lanes > 1:  # Each lane has its share of the cores, and so needs fewer work-items.
        selector = replace(
            selector, target=replace(target, compute_units=ceil_div(target.compute_units, lanes))
        )
    jobs = [*(Job(fill(View.of(fault), 0)) for fault in faults), *schedule.jobs]
    steps = [step for job in jobs for step in _steps(job.work, job.labels, selector)]

    uses = [
        schedule.inputs,
        *([*it.action.reads, *it.action.writes] for it in steps),
        [*schedule.outputs, *faults],
    ]
    lifetimes: dict[Value, tuple[int, int]] = {}
    for time, values in enumerate(uses):
        for value in values:
            home, _ = schedule.home(value)
            if home.data is None and not isinstance(home, State) and home not in borrowed:
                lifetimes[home] = (lifetimes.get(home, (time,))[0], time)
    arena = plan_arena(lifetimes, target.max_allocation // lanes, target.exact_buffers)
    return Plan(schedule, steps, faults, arena.repeated(lanes), lanes)


def _steps(
    work: Work,
    labels: tuple[str, ...],
    selector: Selector,
    task: Task | None = None,
    choice: Choice | None = None,
) -> Iterator[Step]:
    if isinstance(work, Task):
        if any(value.size for value in work.writes):
            choice = selector.choose(work)
            for part in selector.emit(work, choice):
                yield from _steps(part, labels, selector, work, choice)
    elif isinstance(work, HostStep) or (isinstance(work, Launch) and work.items):
        yield Step(work, labels, task, choice)
