"""Copies that need not happen, because the jobs on one side of them can take the strides of the other.

So a product reads its heads where they lie, attention reads a cache without repeating it for each group of
heads, and a rotation is stored straight into that cache.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from clbackend.compiler.passes.usage import Rewriting, outlives_the_run
from clbackend.compiler.schedule import Schedule
from clbackend.ir.sizes import Length, known_among, known_equal
from clbackend.ir.values import Value
from clbackend.kernels.attention import Attention
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.copy.composition import composed, in_order_of
from clbackend.kernels.copy.view import Strided
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import as_multiple
from clbackend.kernels.strided_map import StridedMap
from clbackend.kernels.work import Work

# Within these, a factor's move from the keys to the queries cannot overflow ordinary ones.
_LEAST_SCALE, _GREATEST_SCALE = 2.0**-16, 1.0


def skip_copies(schedule: Schedule) -> None:
    rewriting = Rewriting(schedule)
    for position in reversed(range(len(schedule.jobs))):
        work = rewriting.jobs[position].work if position in rewriting.jobs else None
        if isinstance(work, Copy):
            if not _read_through(schedule, rewriting, position, work):
                _write_through(schedule, rewriting, position, work)
        elif isinstance(work, Map):
            _scale_in_attention(schedule, rewriting, position, work)
    rewriting.finish()


def redirected(schedule: Schedule, work: Work, home: Value, elsewhere: View) -> Strided | None:
    """The same work with no access to `home`, whose elements, in order, are those of `elsewhere`."""
    strided = StridedMap.of(work) if isinstance(work, Map) else work
    if not isinstance(strided, Strided) or not (sides := list(strided.sides)):
        return None
    for index in range(len(sides)):
        side, (owner, start) = sides[index], schedule.home(sides[index].value)
        if owner is not home:
            continue
        if side.value.dtype != elsewhere.value.dtype:
            return None
        found = composed(replace(side, offset=side.offset + start // side.value.dtype.itemsize), elsewhere)
        if found is None:
            return None
        moved, splits = found
        if any(len(it) > 1 for it in splits[len(splits) - strided.own_axes :]):
            return None
        sides = [_split(it, splits[: len(splits) - strided.own_axes]) for it in sides]
        sides[index] = moved
    changed = strided.with_sides(sides)
    touched = () if changed is None else (*changed.reads, *changed.writes)
    return None if any(schedule.home(it)[0] is home for it in touched) else changed


def _redirected_readers(
    schedule: Schedule, rewriting: Rewriting, value: Value, elsewhere: View
) -> dict[int, Strided] | None:
    """By position, if every job that reads the tensor can do without it."""
    if rewriting.only_writer(value) is None:
        return None
    home, readers = rewriting.home(value), {}
    for position in rewriting.readers[home]:
        if (work := redirected(schedule, rewriting.jobs[position].work, home, elsewhere)) is None:
            return None
        readers[position] = work
    return readers or None


def _split(view: View, splits: Sequence[Sequence[Length]]) -> View:
    for axis in reversed(range(len(splits))):
        view = view.split(axis, tuple(splits[axis])) if len(splits[axis]) > 1 else view
    return view


def _read_through(schedule: Schedule, rewriting: Rewriting, position: int, copy: Copy) -> bool:
    source = in_order_of(copy.target, copy.source)
    if source is None or source.value.dtype != copy.target.value.dtype:
        return False
    readers = _redirected_readers(schedule, rewriting, copy.target.value, source)
    if not readers or not rewriting.can_wait(copy, position, max(readers)):
        return False
    if not known_among(source.merged.strides[-1], (0, 1)) and _copied(readers.values()) > 1:
        return False  # Gathering scattered elements once is enough.
    labels = rewriting.remove(position)
    for at, work in readers.items():
        rewriting.put(at, work, before=labels)
    return True


def _copied(readers: Iterable[Work]) -> int:
    """How often copies read a tensor, where a broadcast counts as twice."""
    return sum(1 + (0 in it.source.merged.strides) for it in readers if isinstance(it, Copy))


def _write_through(schedule: Schedule, rewriting: Rewriting, position: int, copy: Copy) -> None:
    made, target = copy.source.value, in_order_of(copy.source, copy.target)
    writer = rewriting.only_writer(made)
    if writer is None or target is None or rewriting.readers[rewriting.home(made)] != {position}:
        return
    work = rewriting.jobs[writer].work
    if outlives_the_run(rewriting.home(target.value)) or not rewriting.can_wait(work, writer, position):
        return
    if direct := redirected(schedule, work, rewriting.home(made), target):
        rewriting.put(position, direct, before=rewriting.remove(writer))
        if isinstance(direct, Copy):
            _write_through(schedule, rewriting, position, direct)


def _scale_in_attention(schedule: Schedule, rewriting: Rewriting, position: int, scaling: Map) -> None:
    """PyTorch multiplies both the queries and the keys by the root of the scores' scale."""
    x, factor = as_multiple(scaling.expression)
    if not (
        isinstance(x, Value)
        and known_equal(x.size, scaling.y.size)
        and _LEAST_SCALE <= factor <= _GREATEST_SCALE
    ):
        return
    readers = _redirected_readers(schedule, rewriting, scaling.y, View.of(x)) or {}
    if len(readers) != 1 or not rewriting.can_wait(scaling, position, max(readers)):
        return
    ((at, direct),) = readers.items()
    before, home = rewriting.jobs[at].work, rewriting.home(scaling.y)
    if isinstance(before, Attention) and isinstance(direct, Attention):
        is_scaled = [rewriting.home(it.value) is home for it in before.sides]
        if not any(is_scaled[2:]):
            scaled = replace(direct, scale=direct.scale * factor ** sum(is_scaled))
            rewriting.put(at, scaled, before=rewriting.remove(position))
