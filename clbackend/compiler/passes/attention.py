"""A product, elementwise work, a softmax and another product become one task."""

from __future__ import annotations

import math
from collections.abc import Sequence

from clbackend.compiler.passes.usage import Rewriting
from clbackend.compiler.schedule import Schedule
from clbackend.ir.sizes import known_among, known_equal
from clbackend.ir.values import FLOAT32, Shape
from clbackend.kernels.attention import Attention
from clbackend.kernels.copy import View
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import (
    Expression,
    Primitive,
    Result,
    fits_a_kernel,
    number_of,
    operands_of,
    substitute,
)
from clbackend.kernels.matmul import MatMul
from clbackend.kernels.reduction import SoftmaxRows
from clbackend.kernels.work import Work


def fuse_attention(schedule: Schedule) -> None:
    rewriting = Rewriting(schedule)
    for first, job in enumerate(schedule.jobs):
        if rewriting.jobs.get(first) is job and _multiplies_floats(job.work):
            chain = _chain_from(rewriting, first)
            parts = [rewriting.jobs[it].work for it in chain]
            can_wait = all(
                rewriting.can_wait(part, at, chain[-1]) for part, at in zip(parts, chain, strict=True)
            )
            if can_wait and (fused := _attention(schedule, parts)):
                labels = [label for it in chain[:-1] for label in rewriting.remove(it)]
                rewriting.put(chain[-1], fused, before=labels)
    rewriting.finish()


def _multiplies_floats(work: Work) -> bool:
    return isinstance(work, MatMul) and not work.is_layer and work.x.dtype == work.weights.dtype == FLOAT32


def _chain_from(rewriting: Rewriting, first: int) -> list[int]:
    """The positions of jobs that each alone read all of what the one before has alone written."""
    chain = [first]
    while len(chain) == 1 or isinstance(rewriting.jobs[chain[-1]].work, Map | SoftmaxRows):
        (y,) = rewriting.jobs[chain[-1]].work.writes
        home = rewriting.home(y)
        if rewriting.only_writer(y) is None or len(rewriting.readers[home]) != 1:
            break
        (reader,) = rewriting.readers[home]
        links = (it for it in rewriting.jobs[reader].work.reads if rewriting.home(it) is home)
        if not all(known_equal(it.size, y.size) for it in links):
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
    zeroes_undefined = _zeroes_nan(softmax.epilogue)
    if not (
        _multiplies_floats(mixing)
        and isinstance(mixing.epilogue, Result)
        and (zeroes_undefined or isinstance(softmax.epilogue, Result))
        and not softmax.logarithmic
        and 0 < beta < math.inf
        and schedule.home(mixing.weights)[0] is not schedule.home(softmax.y)[0]
        and known_equal((*mixing.batch, mixing.rows, mixing.depth), shape)
        and known_equal(softmax.length, scoring.filters)
        and mixing.x_view.is_dense
        and (scored := _scores(schedule, scoring, maps))
    ):
        return None
    result = View.of(mixing.y).reshape((*shape[:-1], mixing.filters))
    return Attention(
        queries=scoring.x_view,
        keys=scoring.weight_view,
        values=mixing.weight_view.swapped,
        result=result,
        scores=scored[0],
        scores_shape=scored[1],
        beta=beta,
        zeroes_undefined=zeroes_undefined,
    )


def _zeroes_nan(epilogue: Expression) -> bool:
    """Whether it is `where(isnan(x), 0, x)`, which PyTorch writes after a softmax."""
    match epilogue:
        case Primitive("logic.choose", _, (Primitive("logic.compare") as test, zero, Result() as share)):
            return (
                test.operands == (share, share)
                and test.options == (("symbol", "!="),)
                and number_of(zero) == 0
            )
    return False


def _scores(schedule: Schedule, scoring: MatMul, maps: Sequence[Work]) -> tuple[Expression, Shape] | None:
    """What the softmax is given, and the one shape in which all the broadcasts on the way to it happen."""
    scores, before, shapes = scoring.epilogue, scoring.y, []
    if any(not known_among(it.size, (1, before.size)) for it in operands_of(scores)):
        shapes.append(before.shape)
    for step in maps:
        if not isinstance(step, Map) or not known_equal(step.y.size, before.size):
            return None
        links = [value for value in step.reads if schedule.home(value)[0] is schedule.home(before)[0]]
        if any(link.dtype != before.dtype for link in links):
            return None
        if any(not known_among(value.size, (1, before.size)) for value in step.reads):
            shapes.append(step.y.shape)
        replacements: dict[Expression, Expression] = dict.fromkeys(links, scores)
        scores, before = substitute(step.expression, replacements), step.y
    shape = shapes[0] if shapes else (before.size // scoring.filters, scoring.filters)
    is_by_key = known_equal(shape[-1:], (scoring.filters,)) and all(known_equal(it, shape) for it in shapes)
    # Even a tensor as large as the scores is read by a length, its inverse and a stride for each axis.
    fits = fits_a_kernel(scores, 1, 3 * len(shape))
    return (scores, shape) if is_by_key and fits and before.dtype == FLOAT32 else None
