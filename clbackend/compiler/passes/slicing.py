"""A batch cut into equal parts that run on their own, so that a CPU's caches hold a part's activations."""

from __future__ import annotations

from dataclasses import replace

from clbackend.compiler.passes.usage import outlives_the_run
from clbackend.compiler.schedule import Job, Schedule
from clbackend.ir.sizes import Length, common_divisor, divides, is_free, known_equal, larger, least, typical
from clbackend.ir.values import Value
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.copy.view import Strided
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import Expression, operands_of, substitute
from clbackend.kernels.filtering import Filtering
from clbackend.kernels.matmul import MatMul
from clbackend.kernels.reduction import Norm, Reduce
from clbackend.kernels.reduction.lines import Lines
from clbackend.kernels.strided_map import StridedMap
from clbackend.kernels.sweep import Sweep
from clbackend.kernels.work import Tabulated, Work

# Every part reads all the weights again, and pays for every step.
_LEAST_TRAFFIC_PER_WEIGHT = 4
_LEAST_TRAFFIC_PER_JOB = 64 * 1024


class _Entangled(Exception):
    """Some result follows from more than its own part of the inputs."""


def slice_batch(schedule: Schedule) -> Schedule | None:
    """The schedule of one part, with the inputs and outputs of the whole; None where that would not pay."""
    lengths = [value.shape[0] if value.shape else 1 for value in schedule.inputs]
    is_batch_free = (
        bool(lengths) and is_free(lengths[0]) and all(known_equal(it, lengths[0]) for it in lengths)
    )
    batch = typical(lengths[0]) if is_batch_free else common_divisor(*lengths)
    if not schedule.jobs or not (is_batch_free or batch > 1):
        return None
    touched = [value for job in schedule.jobs for value in (*job.work.reads, *job.work.writes)]
    traffic = sum(typical(value.type.nbytes) for value in touched if not value.is_constant)
    weights = sum(value.type.nbytes for value in touched if value.is_constant)
    most = traffic // max(weights * _LEAST_TRAFFIC_PER_WEIGHT, len(schedule.jobs) * _LEAST_TRAFFIC_PER_JOB)
    parts = max(it for it in range(1, max(min(most, batch), 1) + 1) if batch % it == 0)
    try:
        if is_batch_free:  # Only single images divide every batch.
            return _Slicer(schedule, lengths[0]).sliced() if most >= batch else None
        return _Slicer(schedule, parts).sliced() if parts > 1 else None
    except _Entangled:
        return None


class _Slicer:
    """Part i of a tensor is the i-th stretch of its memory. Each job must map parts to the same parts."""

    def __init__(self, schedule: Schedule, parts: Length) -> None:
        self._schedule, self._parts = schedule, parts
        self._first_parts: dict[Value, Value] = {}

    def sliced(self) -> Schedule:
        schedule = self._schedule
        jobs = [Job(self._work(job.work), job.labels) for job in schedule.jobs]
        # A part of an input or output lives within the whole. Any other takes the place of its whole.
        ends = {value: self._home(value) for value in (*schedule.inputs, *schedule.outputs)}
        views: dict[Value, tuple[Value, Length]] = {
            value: (home, 0) for value, home in ends.items() if value is not home
        }
        for value, part in list(self._first_parts.items()):
            home = self._home(value)
            holder = home if home in ends.values() else self._part(home)
            if holder is not part:
                views[part] = holder, 0
        return Schedule(jobs, schedule.inputs, schedule.outputs, views, self._parts)

    def _work(self, work: Work) -> Work:
        if isinstance(work, Copy):
            return self._copy(work)
        if isinstance(work, StridedMap):
            return self._strided_map(work)
        if isinstance(work, Map):
            self._share(work.y.shape[0] if work.y.shape else 1)
            return Map(self._part(work.y), self._expression(work.expression, work.y, broadcasts=True))
        if isinstance(work, Sweep) or (isinstance(work, Filtering) and work.weights.is_constant):
            work = replace(work, batch=self._share(work.batch))
        elif isinstance(work, MatMul) and work.is_layer:
            work = replace(work, rows=self._share(work.rows))
        elif isinstance(work, Reduce) and work.prologue:
            parts: dict[Expression, Expression] = {
                it: self._part(it)
                for it in operands_of(work.prologue)
                if not known_equal(it.size, 1) or not it.is_constant
            }
            work = replace(work, outer=self._share(work.outer), prologue=substitute(work.prologue, parts))
        elif isinstance(work, Norm):
            statistics = (
                it._replace(
                    term=self._expression(it.term, work.y, broadcasts=False),
                    outcome=self._expression(it.outcome, work.y, broadcasts=False),
                )
                for it in work.statistics
            )
            work = replace(work, outer=self._share(work.outer), statistics=tuple(statistics))
        elif isinstance(work, Lines):
            work = replace(work, outer=self._share(work.outer))
        else:
            raise _Entangled
        epilogue = self._expression(work.epilogue, work.y, broadcasts=False)
        return replace(work, x=self._part(work.x), y=self._part(work.y), epilogue=epilogue)

    def _expression(self, expression: Expression, y: Value, broadcasts: bool) -> Expression:
        parts: dict[Expression, Expression] = {}
        for operand in operands_of(expression):
            has_batch = (
                broadcasts and len(operand.shape) == len(y.shape) and not known_equal(operand.shape[0], 1)
            )
            if known_equal(operand.size, y.size) or has_batch:
                parts[operand] = self._part(operand)
            elif not operand.is_constant:
                raise _Entangled
        return substitute(expression, parts)

    def _copy(self, copy: Copy) -> Copy:
        sliced = Copy(*self._sides(copy))
        moving = [value for value in (*sliced.reads, *sliced.writes) if not value.is_constant]
        if not all(divides(sliced.pattern.word.itemsize, value.type.nbytes) for value in moving):
            raise _Entangled
        return sliced

    def _strided_map(self, work: StridedMap) -> Work:
        singles = (it for it in operands_of(work.expression) if it not in work.views)
        if not (all(it.is_constant for it in singles) and (sliced := work.with_sides(self._sides(work)))):
            raise _Entangled
        return sliced

    def _sides(self, work: Strided) -> list[View]:
        """Cut along the axis that runs through all of the tensor that it writes."""
        target = work.sides[-1]
        for axis, length in enumerate(target.shape):
            if known_equal(length * target.strides[axis], target.value.size) and not known_equal(length, 1):
                return [self._view(side, axis) for side in work.sides]
        raise _Entangled

    def _view(self, view: View, axis: int) -> View:
        first = view.slice(axis, 0, self._share(view.shape[axis]))
        if view.value.is_constant and known_equal(view.strides[axis], 0):
            return first
        part = self._part(view.value)
        last = view.offset + sum(
            (n - 1) * larger(it, 0) for n, it in zip(first.shape, first.strides, strict=True)
        )
        if not known_equal(first.shape[axis] * first.strides[axis], part.size) or least(part.size - last) < 1:
            raise _Entangled
        return replace(first, value=part)

    def _part(self, value: Value) -> Value:
        if value not in self._first_parts:
            self._home(value)
            size, shape = self._share(value.size), value.shape
            shape = (shape[0] // self._parts, *shape[1:]) if divides(self._parts, shape[0]) else (size,)
            self._first_parts[value] = Value(replace(value.type, shape=shape), name=value.name)
        return self._first_parts[value]

    def _home(self, value: Value) -> Value:
        home, _ = self._schedule.home(value)
        if (
            home.is_constant
            or isinstance(home, Tabulated)
            or outlives_the_run(home)
            or not known_equal(home.type.nbytes, value.type.nbytes)
        ):
            raise _Entangled
        return home

    def _share(self, count: Length) -> Length:
        if not count or not divides(self._parts, count):
            raise _Entangled
        return count // self._parts
