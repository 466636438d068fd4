"""A matrix product takes any strides, so it reads its operands from where they lay before a transpose."""

from __future__ import annotations

from dataclasses import replace

from clbackend.compiler.passes.usage import Usage
from clbackend.compiler.schedule import Job, Schedule
from clbackend.ir.sizes import least
from clbackend.ir.values import Value
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.matmul import MatMul


def multiply_in_place(schedule: Schedule) -> None:
    usage, jobs = Usage(schedule), dict(enumerate(schedule.jobs))
    for position, job in enumerate(schedule.jobs):
        if not isinstance(product := job.work, MatMul) or product.is_layer:
            continue
        labels, operands = job.labels, [product.x_view, product.weight_view]
        for index, operand in enumerate(operands):
            writer = _movable_writer(schedule, usage, position, operand.value)
            if writer is not None and (earlier := _before(schedule.jobs[writer], operand)):
                operands[index], labels = earlier, jobs.pop(writer).labels + labels
        x, weights = operands
        direct = replace(
            product, x=x.value, x_strides=x.strides, weights=weights.value, weight_strides=weights.strides
        )
        jobs[position] = Job(direct, labels)
    schedule.jobs = list(jobs.values())


def _movable_writer(schedule: Schedule, usage: Usage, position: int, operand: Value) -> int | None:
    """The job that makes an operand for this one use, if what it reads is still there at `position`."""
    home = schedule.home(operand)[0]
    uses = [it for it in schedule.jobs[position].work.reads if schedule.home(it)[0] is home]
    writer = usage.private_writer(home, position)
    if writer is None or len(uses) != 1:
        return None
    return writer if usage.can_wait(schedule.jobs[writer].work, writer, position) else None


def _before(job: Job, operand: View) -> View | None:
    """The same elements in a copy's source, if their rows or their columns are contiguous there."""
    if not isinstance(copy := job.work, Copy) or copy.target != View.of(copy.target.value):
        return None
    source = copy.source
    is_whole = operand.value.size == copy.target.size and operand.value.dtype == source.value.dtype
    if not is_whole or source.offset != 0 or source.value.is_constant:
        return None
    axes = list(zip(copy.target.shape, copy.target.strides, source.strides, strict=True))
    strides = []
    for length, stride in zip(operand.shape, operand.strides, strict=True):
        found = [0] if length == 1 or stride == 0 else [it[2] for it in axes if it[:2] == (length, stride)]
        if not found or least(found[0]) < 0:
            return None
        strides.append(found[0])
    return View(source.value, operand.shape, tuple(strides)) if 1 in strides[-2:] else None
