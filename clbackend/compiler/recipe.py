"""A schedule turned into launches for one target. Their sizes may still be free."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property

from clbackend.compiler.arena import Arena, ArenaPlanner, lifetimes_of
from clbackend.compiler.schedule import Job, Schedule
from clbackend.ir.dimensions import STATIC, Sizes
from clbackend.ir.sizes import is_free
from clbackend.ir.state import State
from clbackend.ir.values import Value, ceil_div
from clbackend.kernels.attention import Attention
from clbackend.kernels.copy import Copy, View, fill
from clbackend.kernels.indexed.gather import GatherRows
from clbackend.kernels.strided_map import StridedMap
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Choice, Selector, Task
from clbackend.kernels.work import Fault, HostStep, Kernel, Launch, Tabulated, Work

# How hard the arena's planner tries: once for all calls, or for each new set of free sizes.
_PLACEMENTS_IF_STATIC, _PLACEMENTS_IF_FREE = 8000, 400


@dataclass(frozen=True)
class Step:
    action: Launch | HostStep
    labels: tuple[str, ...]
    # The task that the action carries out, and how; None where an operator asked for the launch itself.
    task: Task | None = None
    choice: Choice | None = None

    @property
    def name(self) -> str:
        """The family, variant and settings; or the template, for a kernel that has no variants."""
        return str(self.choice or self.action.kernel.template) if isinstance(self.action, Launch) else "numpy"

    @property
    def bytes_moved(self) -> int:
        """Of the tensors that it reads and writes, each counted once."""
        # These may touch only part of their tensors.
        if isinstance(self.task, Copy):
            return 2 * self.task.target.size * self.task.target.value.dtype.itemsize
        if isinstance(self.task, StridedMap | Attention):
            viewed = {side.value for side in self.task.sides}
            others = (value for value in self.task.reads if value not in viewed)
            return sum(side.distinct_bytes for side in self.task.sides) + sum(it.type.nbytes for it in others)
        if isinstance(self.task, GatherRows):
            return 2 * self.task.y.type.nbytes + self.task.indices.type.nbytes
        return sum(value.type.nbytes for value in {*self.action.reads, *self.action.writes})


@dataclass(frozen=True)
class Recipe:
    schedule: Schedule
    target: Target
    steps: Sequence[Step]
    faults: Sequence[Fault]
    tenants: Sequence[Value]  # Of the arena.
    planner: ArenaPlanner

    @property
    def launches(self) -> list[Launch]:
        return [step.action for step in self.steps if isinstance(step.action, Launch)]

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        return tuple(dict.fromkeys(it.kernel for it in self.launches))

    def steps_at(self, sizes: Sizes) -> list[Step]:
        """Those that have work to do. A launch may serve only some sizes."""
        return [it for it in self.steps if isinstance(it.action, HostStep) or sizes(it.action.items) > 0]

    def lanes(self, sizes: Sizes) -> int:
        """How many of the schedule's parts run at once. Each has its share of every block."""
        return int(min(sizes(self.schedule.parts), self.target.compute_units))

    def arena(self, sizes: Sizes) -> Arena:
        if any(map(is_free, (self.schedule.parts, *self._tenant_bytes))):
            return self._arena(sizes, _PLACEMENTS_IF_FREE)
        return self._static_arena

    @cached_property
    def _tenant_bytes(self) -> list[int]:
        return [it.type.nbytes for it in self.tenants]

    @cached_property
    def _static_arena(self) -> Arena:
        return self._arena(STATIC, _PLACEMENTS_IF_STATIC)

    def _arena(self, sizes: Sizes, placements: int) -> Arena:
        nbytes, lanes = sizes.shape(self._tenant_bytes), self.lanes(sizes)
        if self.target.exact_buffers:
            return self.planner.separate(nbytes).repeated(lanes)
        return self.planner.place(nbytes, self.target.max_allocation // lanes, placements).repeated(lanes)


def make_recipe(schedule: Schedule, selector: Selector, borrowed: Collection[Value] = ()) -> Recipe:
    """The arena holds all but constants, tables, state and what is `borrowed` from the caller."""
    faults, target = schedule.faults, selector.target
    if not is_free(schedule.parts) and schedule.parts > 1:
        # Each part has its share of the cores, and so needs fewer work-items.
        cores = ceil_div(target.compute_units, min(schedule.parts, target.compute_units))
        selector = replace(selector, target=replace(target, compute_units=cores))
    jobs = [*(Job(fill(View.of(fault), 0)) for fault in faults), *schedule.jobs]
    steps = _with_fixed_kernels([it for job in jobs for it in _steps(job.work, job.labels, selector)])

    def tenants(values: Sequence[Value]) -> list[Value]:
        homes = (schedule.home(value)[0] for value in values)
        return [
            it for it in homes if not (it.is_constant or isinstance(it, State | Tabulated) or it in borrowed)
        ]

    uses = [
        schedule.inputs,
        *([*it.action.reads, *it.action.writes] for it in steps),
        [*schedule.outputs, *faults],
    ]
    spans = lifetimes_of(map(tenants, uses))
    return Recipe(schedule, target, steps, faults, list(spans), ArenaPlanner(list(spans.values())))


def _steps(work: Work, labels: tuple[str, ...], selector: Selector) -> Iterator[Step]:
    if isinstance(work, Task):
        if any(value.size for value in work.writes):
            yield from _steps_of_task(work, labels, selector)
    elif isinstance(work, HostStep) or (isinstance(work, Launch) and (is_free(work.items) or work.items)):
        yield Step(work, labels)


def _steps_of_task(task: Task, labels: tuple[str, ...], selector: Selector) -> Iterator[Step]:
    for choice, is_in_use in selector.choices(task):
        for part in selector.emit(task, choice):
            for step in _steps(part, labels, selector):
                action = step.action
                if is_free(is_in_use):
                    assert isinstance(action, Launch)
                    action = replace(action, items=action.items * is_in_use)
                yield Step(action, labels, step.task or task, step.choice or choice)


def _with_fixed_kernels(steps: Sequence[Step]) -> list[Step]:
    """A free size that reached a kernel's source is fixed here, so that no other call can use that kernel."""
    fixed: dict[Kernel, Kernel] = {}
    for step in steps:
        if isinstance(step.action, Launch) and (kernel := step.action.kernel) not in fixed:
            fixed[kernel] = replace(kernel, constants=deepcopy(kernel.constants))
    return [
        replace(it, action=replace(it.action, kernel=fixed[it.action.kernel]))
        if isinstance(it.action, Launch)
        else it
        for it in steps
    ]
