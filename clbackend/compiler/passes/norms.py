"""Reductions of rows, and the elementwise work that applies them to those rows, become one task.

It matches work and no operator's name, so layer, RMS and L2 norms are found however they are spelt.
"""

from __future__ import annotations

from collections.abc import Sequence
from heapq import heappop, heappush

from clbackend.compiler.passes.usage import Rewriting
from clbackend.compiler.schedule import Schedule
from clbackend.ir.sizes import known_among, known_equal, typical
from clbackend.ir.values import FLOAT32, Value
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import (
    Expression,
    Primitive,
    Result,
    Variable,
    fits_a_kernel,
    operands_of,
    primitives_of,
    results_of,
    substitute,
)
from clbackend.kernels.reduction import Norm, Reduce, Statistic
from clbackend.kernels.work import Work

# A shorter row has too few vectors, and a longer one is worth sharing among cores.
_ROW_LENGTHS = range(32, 16384 + 1)
_MOST_STATISTICS = 3
_MOST_REPEATED_STEPS = 4  # Of work on whole rows, which each pass then does again.


def fuse_norms(schedule: Schedule) -> None:
    rewriting = Rewriting(schedule)
    for position, job in reversed(rewriting.jobs.copy().items()):
        last = job.work
        if position in rewriting.jobs and isinstance(last, Map) and _has_rows(last):
            members = _members(rewriting, position, last)
            if members and (norm := _norm(rewriting, [rewriting.jobs[it].work for it in members], last)):
                rewriting.put(
                    position, norm, before=[label for it in members for label in rewriting.remove(it)]
                )
    rewriting.finish()


def _has_rows(work: Map) -> bool:
    y = work.y
    return (
        bool(y.shape) and typical(y.shape[-1]) in _ROW_LENGTHS and all(_fits_rows(it, y) for it in work.reads)
    )


def _fits_rows(operand: Value, y: Value) -> bool:
    """Whether it has one element, one for each row or for each column of `y`, or one for each of its own."""
    is_by_column = all(known_equal(it.shape[-1:], [operand.size]) for it in (operand, y))
    return (
        known_among(operand.size, (1, y.size))
        or is_by_column
        or known_equal(operand.shape, (*y.shape[:-1], 1))
    )


def _members(rewriting: Rewriting, position: int, last: Map) -> list[int]:
    """The earlier jobs that serve only `last` and each other, in order, if one of them is a reduction."""
    members, waiting, reductions = {position}, [-position], 0
    while waiting:
        at = -heappop(waiting)
        work = rewriting.jobs[at].work
        if at != position:
            is_private = rewriting.readers[rewriting.home(work.writes[0])] <= members
            if at in members or not (is_private and _can_join(work, last.y)):
                continue
            if not rewriting.can_wait(work, at, position):
                continue
            members.add(at)
            reductions += isinstance(work, Reduce)
        for writer in map(rewriting.only_writer, work.reads):
            if writer is not None and writer < at:
                heappush(waiting, -writer)
    return sorted(members - {position}) if 0 < reductions <= _MOST_STATISTICS else []


def _can_join(work: Work, y: Value) -> bool:
    rows = y.size // y.shape[-1]
    if isinstance(work, Reduce):
        is_float = work.x.dtype == work.y.dtype == work.reducer.result == FLOAT32
        return is_float and known_equal((work.outer, work.length, work.inner), (rows, y.shape[-1], 1))
    if not isinstance(work, Map):
        return False
    if known_equal(work.y.size, rows):
        return all(known_among(it.size, (1, rows)) for it in work.reads)
    is_cheap = len(primitives_of(work.expression)) <= _MOST_REPEATED_STEPS
    return known_equal(work.y.shape, y.shape) and is_cheap and _has_rows(work)


def _norm(rewriting: Rewriting, members: Sequence[Work], last: Map) -> Norm | None:
    y, length = last.y, last.y.shape[-1]
    written = {rewriting.home(work.writes[0]): work.writes[0] for work in members}
    for work in (*members, last):
        if not all(_reads_as_written(work, it, written.get(rewriting.home(it))) for it in work.reads):
            return None
    stand_ins: dict[Value, Expression] = {}  # By home.

    def inlined(expression: Expression) -> Expression:
        homes = {operand: rewriting.home(operand) for operand in operands_of(expression)}
        return substitute(
            expression, {it: stand_ins[home] for it, home in homes.items() if home in stand_ins}
        )

    statistics: list[Statistic] = []
    for home, work in zip(written, members, strict=True):
        if isinstance(work, Reduce):
            term = work.prologue or Result(FLOAT32)
            term = inlined(substitute(term, dict.fromkeys(results_of(term), work.x)))
            stand_ins[home] = variable = Variable(f"statistic{len(statistics)}", FLOAT32)
            statistics.append(Statistic(variable, work.reducer, term, inlined(work.epilogue)))
        elif isinstance(work, Map):
            stand_ins[home] = inlined(work.expression)
    epilogue = inlined(last.expression)
    terms = epilogue, *(it.term for it in statistics)
    operands = [operand for term in terms for operand in operands_of(term)]
    x = next((it for it in operands if known_equal(it.size, y.size) and it.dtype == FLOAT32), None)
    # A tensor is an argument of every pass that reads it.
    everything = Primitive("", FLOAT32, (*terms, *(it.outcome for it in statistics)), ())
    if x is None or not all(_fits_rows(it, y) for it in operands) or not fits_a_kernel(everything, 1, 6):
        return None
    as_result: dict[Expression, Expression] = {x: Result(FLOAT32)}
    stages = tuple(it._replace(term=substitute(it.term, as_result)) for it in statistics)
    return Norm(y, substitute(epilogue, as_result), x, y.size // length, length, 1, stages)


def _reads_as_written(reader: Work, operand: Value, written: Value | None) -> bool:
    """A square tensor, for one, could take the rows' statistics for its columns."""
    if written is None:
        return True
    if not known_equal((operand.size, operand.dtype), (written.size, written.dtype)):
        return False
    is_broadcast = isinstance(reader, Map) and not known_among(operand.size, (1, reader.y.size))
    return not is_broadcast or known_equal(operand.shape[-1:], (1,))
