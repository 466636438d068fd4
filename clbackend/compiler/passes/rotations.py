"""A concatenation of two like parts of one tensor, each perhaps times a number, becomes one copy and a map.

That is how exports spell the half turn of a rotary position embedding: `concatenate(-x[32:], x[:32])`. The
map then joins the work that follows it, which reads through the copy.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clbackend.compiler.passes.usage import Rewriting, outlives_the_run
from clbackend.compiler.schedule import Schedule
from clbackend.ir.sizes import is_free, known_equal
from clbackend.ir.values import FLOAT32, Value
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.copy.composition import composed, in_order_of
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import as_multiple, primitive


class _Part(NamedTuple):
    source: View
    factor: float
    jobs: list[int]  # That bring it to the whole.


def swap_halves(schedule: Schedule) -> None:
    rewriting = Rewriting(schedule)
    for whole, writers in list(rewriting.writers.items()):
        copies = [it for at in writers if isinstance(it := rewriting.jobs[at].work, Copy)]
        if len(writers) == len(copies) == 2 and whole.dtype == FLOAT32 and not outlives_the_run(whole):
            _swap(schedule, rewriting, whole, copies)
    rewriting.finish()


def _swap(schedule: Schedule, rewriting: Rewriting, whole: Value, copies: list[Copy]) -> None:
    view, (first, last) = View.of(whole), rewriting.writers[whole]
    axes = (axis for axis, length in enumerate(whole.shape) if not is_free(length) and length % 2 == 0)
    targets = [copy.target for copy in copies]
    axis = next((axis for axis in axes if all(map(View.is_same_as, targets, _halves(view, axis)))), None)
    if axis is None or whole in schedule.inputs or min(rewriting.readers[whole], default=0) < last:
        return
    low, high = (_traced(rewriting, at, copy.source) for at, copy in zip((first, last), copies, strict=True))
    are_alike = low.source.is_same_as(replace(high.source, offset=low.source.offset))
    if low.factor == high.factor == 1 or not are_alike:
        return
    source = low.source.split(axis, (1, low.source.shape[axis]))
    shape, strides = list(source.shape), list(source.strides)
    shape[axis], strides[axis] = 2, high.source.offset - low.source.offset
    swapped = Value(whole.type)
    copy = Copy(
        replace(source, shape=tuple(shape), strides=tuple(strides)), View.of(swapped).reshape(tuple(shape))
    )
    if not rewriting.can_wait(copy, min(low.jobs + high.jobs), last):
        return
    factors = np.repeat(np.array([low.factor, high.factor], FLOAT32), whole.shape[axis] // 2)
    along_axis = Value.constant(factors.reshape(-1, *(1 for _ in whole.shape[axis + 1 :])))
    labels = [label for at in sorted(low.jobs + high.jobs) for label in rewriting.remove(at)]
    rewriting.put(first, copy, before=labels)
    rewriting.put(last, Map(whole, primitive("basic.multiply", FLOAT32, swapped, along_axis)), before=labels)


def _halves(view: View, axis: int) -> list[View]:
    half = view.shape[axis] // 2
    return [view.slice(axis, 0, half), view.slice(axis, half, None)]


def _traced(rewriting: Rewriting, position: int, source: View) -> _Part:
    """Back through the copies and the one multiplication that serve only this part."""
    part = _Part(source, 1.0, [position])
    while (writer := rewriting.only_writer(part.source.value)) is not None:
        if rewriting.readers[rewriting.home(part.source.value)] != {part.jobs[-1]}:
            break
        work, earlier, factor = rewriting.jobs[writer].work, None, 1.0
        if isinstance(work, Copy):
            earlier = in_order_of(work.target, work.source)
        elif isinstance(work, Map) and part.factor == 1:
            x, factor = as_multiple(work.expression)
            earlier = View.of(x) if isinstance(x, Value) and known_equal(x.size, work.y.size) else None
        found = earlier and earlier.value.dtype == FLOAT32 and composed(part.source, earlier)
        if not found or len(found[0].shape) != len(source.shape):
            break
        part = _Part(found[0], part.factor * factor, [*part.jobs, writer])
    return part
