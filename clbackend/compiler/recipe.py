"""A schedule turned into launches for one target. Their sizes may still be free."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import numpy as np

from clbackend.compiler.arena import Arena, ArenaPlanner, Span, lifetimes_of
from clbackend.compiler.schedule import Job, Schedule
from clbackend.ir.dimensions import Sizes
from clbackend.ir.size_programs import SizeList
from clbackend.ir.sizes import example_of, is_free
from clbackend.ir.state import State
from clbackend.ir.values import Array, Value, ceil_div, size_class
from clbackend.kernels.attention import Attention
from clbackend.kernels.copy import Copy, View, fill
from clbackend.kernels.indexed.gather import GatherRows
from clbackend.kernels.strided_map import StridedMap
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Choice, Selector, Task
from clbackend.kernels.work import Fault, HostStep, Kernel, Launch, Tabulated, Work
from clbackend.ops.operator import check_stored

# How hard the arena's planner tries: once for all calls, or for each new capacity of the free sizes.
_PLACEMENTS_IF_STATIC, _PLACEMENTS_IF_FREE = 8000, 400
_LEAST_CAPACITY = 4096
_LAYOUTS_KEPT = 8


@dataclass(frozen=True)
class Step:
    action: Launch | HostStep
    labels: tuple[str, ...]
    # The task that the action carries out, and how; None where an operator asked for the launch itself.
    task: Task | None = None
    choice: Choice | None = None
    job: int = 0  # Its position, which the steps of one job share.
    members: tuple[Step, ...] = ()  # Of a launch that joins several. It has no task of its own.

    @property
    def parts(self) -> tuple[Step, ...]:
        return self.members or (self,)

    def has_work(self, sizes: Sizes) -> bool:
        """A launch may serve only some sizes."""
        return isinstance(self.action, HostStep) or sizes(self.action.items) > 0

    def with_members(self, members: Iterable[Step]) -> Step:
        kept = tuple(members)
        labels = dict.fromkeys(label for it in kept for label in it.labels)
        return replace(self, labels=tuple(labels), members=kept)

    @property
    def name(self) -> str:
        """The family, variant and settings; or the template, for a kernel that has no variants."""
        if self.members:
            return " + ".join(it.name for it in self.members)
        return str(self.choice or self.action.kernel.template) if isinstance(self.action, Launch) else "numpy"

    @property
    def bytes_moved(self) -> int:
        """Of the tensors that it reads and writes, each counted once."""
        if self.members:
            return sum(it.bytes_moved for it in self.members)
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
    borrowed: Collection[Value]  # From the caller.

    @cached_property
    def tenants(self) -> list[Value]:
        """Of the arena: all but constants, tables, state and what is borrowed."""
        return list(self._lifetimes)

    @property
    def tasks(self) -> set[Task]:
        return {part.task for step in self.steps for part in step.parts if part.task}

    @property
    def launches(self) -> list[Launch]:
        return [step.action for step in self.steps if isinstance(step.action, Launch)]

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        return tuple(dict.fromkeys(it.kernel for it in self.launches))

    def steps_at(self, sizes: Sizes) -> list[Step]:
        """Those that have work to do, each with only the members that have."""
        working = (it for it in self.steps if it.has_work(sizes))
        return [
            step.with_members(it for it in step.members if it.has_work(sizes)) if step.members else step
            for step in working
        ]

    def commands_at(self, sizes: Sizes) -> list[Step]:
        """`steps_at`, with a launch that is cut once for each piece."""
        counts = (
            (it, len(it.action.pieces(sizes)) if isinstance(it.action, Launch) else 1)
            for it in self.steps_at(sizes)
        )
        return [step for step, count in counts for _ in range(count)]

    def lanes(self, sizes: Sizes) -> int:
        """How many of the schedule's parts run at once. Each has its share of every block."""
        return int(min(sizes(self.schedule.parts), self.target.compute_units))

    @property
    def has_static_arena(self) -> bool:
        items, _, _ = self._uses
        return not (is_free(self.schedule.parts) or self._tenant_bytes.is_free.any() or items.is_free.any())

    def arena(self, sizes: Sizes) -> Arena:
        """Laid out for a capacity of each free size, so that the next lengths mostly find the same places."""
        nbytes, lanes = self._needed_bytes(sizes), self.lanes(sizes)
        if self.target.exact_buffers:
            return self._planner.separate(nbytes.tolist()).repeated(lanes)
        most = self.target.max_allocation // lanes
        layout = self._layout(self._capacities(nbytes, most).tobytes(), most)
        return replace(layout, peak_live_bytes=self._planner.peak_bytes(nbytes)).repeated(lanes)

    def _capacities(self, nbytes: Array, most: int) -> Array:
        # Most models only ever get the lengths that they were compiled for, which need no room to grow.
        if ((nbytes == self._example_bytes) | (nbytes == 0)).all():
            return nbytes
        capacities, may_grow = nbytes.copy(), self._tenant_bytes.is_free
        for size in set(nbytes[may_grow].tolist()) - {0}:
            capacity = max(min(size_class(max(size, _LEAST_CAPACITY)), most), size)
            capacities[may_grow & (nbytes == size)] = capacity
        return capacities

    def _needed_bytes(self, sizes: Sizes) -> Array:
        """None for a tenant that only launches without work use."""
        items, users, tenants = self._uses
        is_needed = np.zeros(len(self.tenants), bool)
        is_needed[tenants[items(sizes.atom_values)[users] > 0]] = True
        return np.where(is_needed, self._tenant_bytes(sizes.atom_values).clip(0), 0)

    @cached_property
    def _tenant_bytes(self) -> SizeList:
        return SizeList(it.type.nbytes for it in self.tenants)

    @cached_property
    def _example_bytes(self) -> Array:
        return np.array([example_of(it.type.nbytes) for it in self.tenants], np.int64)

    @cached_property
    def _uses(self) -> tuple[SizeList, Array, Array]:
        """The work-items of each user; and for each use of a tenant, the positions of the two."""
        actions = [part.action for step in self.steps for part in step.parts]
        items = [*(it.items if isinstance(it, Launch) else 1 for it in actions), 1]
        used = [*((*it.reads, *it.writes) for it in actions), (*self.schedule.inputs, *self._results)]
        positions = {it: at for at, it in enumerate(self.tenants)}
        pairs = [(user, positions[it]) for user, values in enumerate(used) for it in self._tenants_of(values)]
        users, tenants = np.array(pairs, int).reshape(-1, 2).T
        return SizeList(items), users, tenants

    @property
    def _results(self) -> list[Value]:
        return [*self.schedule.outputs, *self.faults]

    @cached_property
    def _lifetimes(self) -> dict[Value, Span]:
        by_steps = ([*it.action.reads, *it.action.writes] for it in self.steps)
        return lifetimes_of(map(self._tenants_of, [self.schedule.inputs, *by_steps, self._results]))

    def _tenants_of(self, values: Sequence[Value]) -> list[Value]:
        homes = (self.schedule.home(value)[0] for value in values)
        return [
            it
            for it in homes
            if not (it.is_constant or isinstance(it, State | Tabulated) or it in self.borrowed)
        ]

    @cached_property
    def _planner(self) -> ArenaPlanner:
        return ArenaPlanner(list(self._lifetimes.values()))

    @cached_property
    def _layout(self) -> Callable[[bytes, int], Arena]:
        placements = _PLACEMENTS_IF_STATIC if self.has_static_arena else _PLACEMENTS_IF_FREE
        return lru_cache(_LAYOUTS_KEPT)(partial(_place, self._planner, placements))


def _place(planner: ArenaPlanner, placements: int, capacities: bytes, max_block: int) -> Arena:
    return planner.place(np.frombuffer(capacities, np.int64).tolist(), max_block, placements)


def make_recipe(schedule: Schedule, selector: Selector, borrowed: Collection[Value] = ()) -> Recipe:
    faults, target = schedule.faults, selector.target
    if not is_free(schedule.parts) and schedule.parts > 1:
        # Each part has its share of the cores, and so needs fewer work-items.
        cores = ceil_div(target.compute_units, min(schedule.parts, target.compute_units))
        selector = replace(selector, target=replace(target, compute_units=cores))
    jobs = [*(Job(fill(View.of(fault), 0)) for fault in faults), *schedule.jobs]
    steps = [
        replace(step, job=position)
        for position, job in enumerate(jobs)
        for step in _steps(job.work, job.labels, selector)
    ]
    return Recipe(schedule, target, _with_fixed_kernels(steps), faults, borrowed)


def _steps(work: Work, labels: tuple[str, ...], selector: Selector) -> Iterator[Step]:
    if isinstance(work, Task):
        check_stored(labels, work.writes)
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
