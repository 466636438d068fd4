"""Padding at the edges and between the elements, where a negative edge crops."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clbackend.ir.sizes import Length, known_equal, larger
from clbackend.ir.values import MAX_TENSOR_BYTES, Shape, Value, ceil_div, dense_strides
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.work import Work
from clbackend.limits import check_indexable
from clbackend.ops.helpers.moving import copy_into


class Spread(NamedTuple):
    """Along one axis, element i goes to `before + i * step`."""

    before: Length = 0
    after: Length = 0
    step: Length = 1


def spread_shape(shape: Shape, spreads: Sequence[Spread]) -> Shape:
    return tuple(
        larger(length + larger(length - 1, 0) * (it.step - 1) + it.before + it.after, 0)
        for length, it in zip(shape, spreads, strict=True)
    )


def spread_into(y: Value, x: Value, spreads: Sequence[Spread], filler: Value | None = None) -> Iterator[Work]:
    """The gaps get the one element of `filler`, or zero."""
    source, strides = View.of(x), []
    offset: Length = 0
    for axis, (it, stride) in enumerate(zip(spreads, dense_strides(y.shape), strict=True)):
        skipped, dropped = (ceil_div(larger(-edge, 0), it.step) for edge in (it.before, it.after))
        if skipped or dropped:
            source = source.slice(axis, skipped, larger(x.shape[axis] - dropped, 0))
        is_indexable = stride * it.step * y.dtype.itemsize <= MAX_TENSOR_BYTES
        strides.append(stride * it.step if is_indexable or source.shape[axis] > 1 else stride)
        offset += stride * (it.before + skipped * it.step)
    if not known_equal(source.size, y.size):
        filler = filler or Value.constant(np.zeros((), y.dtype))
        yield copy_into(y, View.of(filler).reshape(()).broadcast_to(y.shape))
    if source.size:
        yield Copy(source, View(y, source.shape, tuple(strides), offset))


def spread(
    owner: str, x: Value, spreads: Sequence[Spread], filler: Value | None = None
) -> Generator[Work, None, Value]:
    """`spread_into` new memory, unless that would change nothing."""
    if all(known_equal(it, Spread()) for it in spreads):
        return x
    y = Value(replace(x.type, shape=spread_shape(x.shape, spreads)))
    check_indexable(owner, y.type)
    yield from spread_into(y, x, spreads, filler)
    return y
