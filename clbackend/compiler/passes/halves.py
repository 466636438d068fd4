"""The data of layers is stored as halves, wherever all that write and read it can take those.

Tasks go on computing in float32, and convert as they load and store. Only products choose otherwise.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypeGuard, TypeVar

from clbackend.compiler.passes.layer_data import layer_data
from clbackend.compiler.passes.usage import outlives_the_run
from clbackend.compiler.schedule import Job, Schedule
from clbackend.ir.sizes import Length, divides, known_among, known_equal
from clbackend.ir.values import ALIGNMENT, FLOAT16, FLOAT32, Value
from clbackend.kernels.attention import Attention
from clbackend.kernels.blockwise import BlockwiseProduct
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.copy.view import merged_axes
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import Expression, fits_a_kernel, operands_of, substitute
from clbackend.kernels.gated import Gated
from clbackend.kernels.halves import stored_in, widened
from clbackend.kernels.matmul import MatMul
from clbackend.kernels.products import Products
from clbackend.kernels.reduction import Norm, Reduce
from clbackend.kernels.strided_map import StridedMap
from clbackend.kernels.sweep import Sweep
from clbackend.kernels.work import Work

_Producer = TypeVar("_Producer", bound=Products | Sweep | Reduce | Norm)


def spare_residual_streams(schedule: Schedule) -> None:
    """Marks the products that go into one, so that they are not summed in halves."""
    _, streams = layer_data(schedule)
    for position, job in enumerate(schedule.jobs):
        if isinstance(job.work, Products) and schedule.home(job.work.y)[0] in streams:
            schedule.jobs[position] = Job(replace(job.work, may_exceed_halves=True), job.labels)


def store_halves(schedule: Schedule) -> None:
    """For the GPU variants and the portable ones: the CPU's do not take halves."""
    tasks = [job.work for job in schedule.jobs]
    places = {it: schedule.home(it) for work in tasks for it in (*work.reads, *work.writes)}
    data, _ = layer_data(schedule)
    homes = data & {places[it][0] for work in tasks for it in work.writes}
    homes -= {schedule.home(it)[0] for it in (*schedule.inputs, *schedule.outputs)}
    homes -= {schedule.home(it)[0] for work in tasks for it in _needed_whole(work)}
    homes -= {home for value, (home, offset) in places.items() if not _can_shrink(value, home, offset)}
    tied = [{schedule.home(it.value)[0] for it in work.sides} for work in tasks if _keeps_its_type(work)]
    while parted := [pair for pair in tied if pair & homes and not pair <= homes]:
        homes.difference_update(*parted)

    twins = {it: _twin(it) for it in (*homes, *(it for it, (home, _) in places.items() if home in homes))}
    for value in twins.keys() - homes:
        home, offset = places[value]
        schedule.views[twins[value]] = twins[home], offset // 2
    narrowing = _Narrowing(twins)
    for position, work in enumerate(tasks):
        schedule.jobs[position] = Job(narrowing.task(work), schedule.jobs[position].labels)


def _twin(value: Value) -> Value:
    return Value(replace(value.type, dtype=FLOAT16), name=value.name)


def _can_shrink(value: Value, home: Value, offset: Length) -> bool:
    return (
        value.dtype == home.dtype == FLOAT32 and divides(2 * ALIGNMENT, offset) and not outlives_the_run(home)
    )


def _needed_whole(work: Work) -> Iterable[Value]:
    """The tensors that its kernels take only as float32."""
    match work:
        case Map() | StridedMap() | Copy() | Attention() | Norm() | Sweep() | MatMul():
            return ()
        case Gated():
            return *_needed_whole(work.gate), *_needed_whole(work.gated)
        case BlockwiseProduct(quantizes_rows=True) | BlockwiseProduct(quantizes_blocks=True):
            return work.sources
        case Products():
            return (work.weights,)
        case Reduce() if not work.reducer.finds_index:
            return operands_of(work.prologue) if work.prologue else ()
    return *work.reads, *work.writes


def _keeps_its_type(work: Work) -> TypeGuard[Copy]:
    """A copy can convert as well, unless it transposes."""
    if not isinstance(work, Copy):
        return False
    lengths, source, target = merged_axes(work.target.shape, [it.strides for it in work.sides])
    is_by_rows = known_equal(target[-1], 1) and known_among(source[-1], (0, 1))
    has_floats = work.source.value.dtype == work.target.value.dtype == FLOAT32
    return not (is_by_rows and has_floats and fits_a_kernel(work.source.value, 1, len(lengths)))


class _Narrowing:
    """Gives tasks the `twins` of their tensors."""

    def __init__(self, twins: Mapping[Value, Value]) -> None:
        self._twins = twins

    def task(self, work: Work) -> Work:
        if not any(it in self._twins for it in (*work.reads, *work.writes)):
            return work
        match work:
            case Map():
                y = self._value(work.y)
                return Map(y, stored_in(y, self._expression(work.expression)))
            case StridedMap():
                return self._strided_map(work)
            case Copy(source, target) if (source.value in self._twins) == (target.value in self._twins):
                return Copy(self._view(source), self._view(target))
            case Copy(source, target):
                return self._strided_map(StridedMap(target, source.value, {source.value: source}))
            case Attention():
                queries, keys, values, result = map(self._view, work.sides)
                return replace(work, queries=queries, keys=keys, values=values, result=result)
            case Gated():
                return replace(work, gate=self._producer(work.gate), gated=self._producer(work.gated))
            case Norm():
                statistics = tuple(
                    it._replace(term=self._expression(it.term), outcome=self._expression(it.outcome))
                    for it in work.statistics
                )
                return self._producer(replace(work, statistics=statistics))
            case MatMul():
                return self._producer(replace(work, weights=self._value(work.weights)))
        assert isinstance(work, Products | Sweep | Reduce)
        return self._producer(work)

    def _producer(self, work: _Producer) -> _Producer:
        y = self._value(work.y)
        return replace(
            work, x=self._value(work.x), y=y, epilogue=stored_in(y, self._expression(work.epilogue))
        )

    def _strided_map(self, work: StridedMap) -> StridedMap:
        views = {it: self._view(view) for it, view in work.views.items()}
        stand_ins = {it: _twin(it) for it, view in work.views.items() if view.value in self._twins}
        singles = {it: self._twins[it] for it in work.reads if it in self._twins and it not in views}
        expression, target = (
            _Narrowing(singles | stand_ins)._expression(work.expression),
            self._view(work.target),
        )
        by_stand_in = {stand_ins.get(it, it): view for it, view in views.items()}
        return StridedMap(target, stored_in(target.value, expression), by_stand_in)

    def _expression(self, expression: Expression) -> Expression:
        narrowed = (it for it in operands_of(expression) if it in self._twins)
        return substitute(expression, {it: widened(self._twins[it]) for it in narrowed})

    def _view(self, view: View) -> View:
        return replace(view, value=self._value(view.value))

    def _value(self, value: Value) -> Value:
        return self._twins.get(value, value)
