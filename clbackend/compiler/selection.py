"""The kernels chosen for a schedule on one target, and their launches. Sizes may still be free."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, replace

from clbackend.compiler.schedule import Job, Schedule
from clbackend.ir.dimensions import Sizes
from clbackend.ir.sizes import Length, is_free, known_equal, larger
from clbackend.ir.values import ceil_div
from clbackend.kernels.attention import Attention
from clbackend.kernels.copy import Copy, View, fill
from clbackend.kernels.indexed.gather import GatherRows
from clbackend.kernels.strided_map import StridedMap
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Choice, Selector, Task
from clbackend.kernels.work import Fault, HostStep, Kernel, Launch, Work
from clbackend.ops.operator import check_stored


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
    def bytes_moved(self) -> Length:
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
class Selection:
    schedule: Schedule
    target: Target
    steps: Sequence[Step]
    faults: Sequence[Fault]

    @property
    def tasks(self) -> list[Task]:
        return list(dict.fromkeys(part.task for step in self.steps for part in step.parts if part.task))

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


def select_kernels(schedule: Schedule, selector: Selector, cores: Length | None = None) -> Selection:
    """`cores` is a free size, to take the place of the target's compute units."""
    faults, target = schedule.faults, selector.target
    cores = target.compute_units if cores is None else cores
    if not is_free(schedule.parts) and schedule.parts > 1:
        # Each part has its share of the cores, and so needs fewer work-items.
        cores = larger(ceil_div(cores, schedule.parts), 1)
    if not known_equal(cores, target.compute_units):
        selector = copy(selector)
        selector.target = replace(target, compute_units=cores)
    jobs = [*(Job(fill(View.of(fault), 0)) for fault in faults), *schedule.jobs]
    steps = [
        replace(step, job=position)
        for position, job in enumerate(jobs)
        for step in _steps(job.work, job.labels, selector)
    ]
    return Selection(schedule, target, _with_fixed_kernels(steps), faults)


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
