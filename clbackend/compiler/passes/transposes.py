"""Transposes that undo each other, with or without elementwise work between them."""

from __future__ import annotations

from dataclasses import replace

from clbackend.compiler.passes.usage import Usage, outlives_the_run
from clbackend.compiler.schedule import Job, Schedule
from clbackend.ir.sizes import known_equal
from clbackend.ir.values import Value
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import Expression, substitute

_Transposed = tuple[Value, tuple[int, ...]]  # A tensor, and the order in which a copy has its axes.


def cancel_transposes(schedule: Schedule) -> None:
    """Each is sunk below the elementwise jobs that read it, until it meets another. What that leaves unused
    is dropped later. This is what lets a chain of NCHW operators run on NHWC kernels."""
    usage, jobs = Usage(schedule), []
    known: dict[Value, _Transposed] = {}
    for position, job in enumerate(schedule.jobs):
        work, written = job.work, job.work.writes
        is_simple = len(written) == 1 and usage.writers[written[0]] == [position]
        if not is_simple or any(map(outlives_the_run, (*work.reads, *written))):
            jobs.append(job)
        elif isinstance(work, Copy) and (order := _order_of(work)):
            source, earlier = known.get(work.source.value, (work.source.value, tuple(range(len(order)))))
            known[written[0]] = source, tuple(earlier[it] for it in order)
            jobs.append(Job(_transposing(known[written[0]], written[0]), job.labels))
        elif isinstance(work, Map) and (sunk := _before_transposing(work, known, usage, position)):
            known[work.y] = sunk[0].y, sunk[1]
            jobs += [Job(sunk[0], job.labels), Job(_transposing(known[work.y], work.y), job.labels)]
        else:
            jobs.append(job)
    schedule.jobs = jobs


def _order_of(copy: Copy) -> tuple[int, ...] | None:
    """If it is a transpose of one whole tensor into another."""
    whole = View.of(copy.source.value)
    axes = list(zip(whole.shape, whole.strides, strict=True))
    order: list[int] = []
    for axis in zip(copy.source.shape, copy.source.strides, strict=True):
        order += [index for index, it in enumerate(axes) if known_equal(it, axis) and index not in order][:1]
    is_whole = len(order) == len(axes) == len(copy.source.shape) and known_equal(copy.source.offset, 0)
    return tuple(order) if is_whole and copy.target.is_same_as(View.of(copy.target.value)) else None


def _transposing(transposed: _Transposed, y: Value) -> Copy:
    return Copy(View.of(transposed[0]).transpose(transposed[1]), View.of(y))


def _before_transposing(
    work: Map, known: dict[Value, _Transposed], usage: Usage, position: int
) -> tuple[Map, tuple[int, ...]] | None:
    """The same job on the tensors that were transposed, if all were alike and it alone reads one of them."""
    wide = [it for it in work.reads if not known_equal(it.size, 1)]
    moved = [it for it in wide if it in known and known_equal(it.shape, work.y.shape)]
    orders = {known[it][1] for it in moved}
    if len(orders) != 1 or all(usage.readers[it] != {position} for it in moved):
        return None
    (order,) = orders
    back = tuple(order.index(axis) for axis in range(len(order)))
    replacements: dict[Expression, Expression] = {it: known[it][0] for it in moved}
    for it in (it for it in wide if it not in replacements):
        if (
            not it.is_constant
            or len(it.shape) > len(order)
            or (known_equal(it.size, work.y.size) and not known_equal(it.shape, work.y.shape))
        ):
            return None
        aligned = it.data.reshape((1,) * (len(order) - len(it.shape)) + it.shape)
        replacements[it] = Value.constant(aligned.transpose(back).copy())
    y = Value(replace(work.y.type, shape=known[moved[0]][0].shape))
    return Map(y, substitute(work.expression, replacements)), order
