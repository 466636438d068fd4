"""A product, elementwise work, a softmax and another product become one task."""

from __future__ import annotations

import math

from clbackend.compiler.passes.usage import Usage, outlives_the_run
from clbackend.compiler.schedule import Job, Schedule
from clbackend.ir.values import FLOAT32, Value, dense_strides
from clbackend.kernels.attention import Attention
from clbackend.kernels.copy import View
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import Expression, Result, fits_a_kernel, operands_of, substitute
from clbackend.kernels.matmul import MatMul
from clbackend.kernels.reduction import SoftmaxRows
from clbackend.kernels.work import Work


def fuse_attention(schedule: Schedule) -> None:
    usage, jobs = Usage(schedule), dict(enumerate(schedule.jobs))
    for first, job in enumerate(schedule.jobs):
        if _multiplies_floats(job.work):
            chain = _chain_from(schedule, usage, first)
            parts = [schedule.jobs[it].work for it in chain]
            is_unchanged = all(jobs.get(it) is schedule.jobs[it] for it in chain)
            fused = _attention(schedule, parts) if is_unchanged else None
            if fused and all(usage.can_wait(schedule.jobs[it].work, it, chain[-1]) for it in chain):
                labels = dict.fromkeys(label for it in chain for label in jobs.pop(it).labels)
                jobs[chain[-1]] = Job(fused, tuple(labels))
    schedule.jobs = [jobs[it] for it in sorted(jobs)]


def _multiplies_floats(work: Work) -> bool:
    return isinstance(work, MatMul) and not work.is_layer and work.x.dtype == work.weights.dtype == FLOAT32


def _chain_from(schedule: Schedule, usage: Usage, first: int) -> list[int]:
    """The positions of jobs that each alone read all of what the one before has alone written."""
    chain = [first]
    while len(chain) == 1 or isinstance(schedule.jobs[chain[-1]].work, Map | SoftmaxRows):
        (y,) = schedule.jobs[chain[-1]].work.writes
        home = schedule.home(y)[0]
        reader = min(usage.readers[home], default=len(schedule.jobs))
        is_private = usage.writers[home] == chain[-1:] and usage.readers[home] == {reader}
        if not is_private or outlives_the_run(home) or reader == len(schedule.jobs):
            break
        if any(it.size != y.size for it in schedule.jobs[reader].work.reads if schedule.home(it)[0] is home):
            break
        chain.append(reader)
    return chain


def _attention(schedule: Schedule, parts: list[Work]) -> Attention | None:
    match parts:
        case [MatMul() as scoring, *maps, SoftmaxRows() as softmax, MatMul() as mixing]:
            pass
        case _:
            return None
    beta, shape = float(softmax.scalars.get("beta", 0)), (*scoring.batch, scoring.rows, scoring.filters)
    if not (
        _multiplies_floats(mixing)
        and all(isinstance(it.epilogue, Result) for it in (softmax, mixing))
        and 0 < beta < math.inf
        and schedule.home(mixing.weights)[0] is not schedule.home(softmax.y)[0]
        and (*mixing.batch, mixing.rows, mixing.depth) == shape
        and softmax.length == scoring.filters
        and mixing.x_view.is_dense
    ):
        return None
    scores, views = scoring.epilogue, dict[Value, View]()
    if not _add_views(views, operands_of(scores), scoring.y, scoring.filters):
        return None
    before = scoring.y
    for it in maps:
        if not isinstance(it, Map) or it.y.size != before.size:
            return None
        links = [value for value in it.reads if schedule.home(value)[0] is schedule.home(before)[0]]
        others = [value for value in it.reads if value not in links]
        if any(link.dtype != before.dtype for link in links):
            return None
        if not _add_views(views, others, it.y, scoring.filters):
            return None
        replacements: dict[Expression, Expression] = dict.fromkeys(links, scores)
        scores, before = substitute(it.expression, replacements), it.y
    # Even a tensor as large as the scores is read by a length and a stride for each axis.
    if not fits_a_kernel(scores, 1, 2 * len(before.shape)):
        return None
    return Attention(parts, scoring, mixing, scores, views, beta) if before.dtype == FLOAT32 else None


def _add_views(views: dict[Value, View], operands: list[Value], y: Value, keys: int) -> bool:
    """False if the operands of an expression that fills `y` do not broadcast along rows of `keys`."""
    if y.shape[-1:] != (keys,):
        return False
    for it in operands:
        is_whole = it.size == y.size
        view = View(it, y.shape, dense_strides(y.shape)) if is_whole else View.of(it).broadcast_to(y.shape)
        if views.setdefault(it, view) != view:
            return False
    return True
