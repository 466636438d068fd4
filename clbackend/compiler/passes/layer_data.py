"""Which float tensors hold the data of layers, and so may be rounded to halves.

What a layer multiplies is such data. So is what a layer gives, through activations, pools and copies, as long
as nothing could carry it out of a half's range. Masks, statistics, coordinates and the like are not.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from clbackend.compiler.passes.magnitudes import delicate_nodes, magnitude_of
from clbackend.compiler.schedule import Schedule
from clbackend.ir.values import FLOAT16, Value
from clbackend.kernels.attention import Attention
from clbackend.kernels.copy import Copy
from clbackend.kernels.elementwise import Map
from clbackend.kernels.epilogue import Producer
from clbackend.kernels.expression import Expression, Result, operands_of
from clbackend.kernels.gated import Gated
from clbackend.kernels.pool import Pool
from clbackend.kernels.products import Layer, Products
from clbackend.kernels.reduction import Norm, Reduce
from clbackend.kernels.resize import Resize
from clbackend.kernels.strided_map import StridedMap
from clbackend.kernels.work import Work

_GREATEST_HALF = float(np.finfo(FLOAT16).max)
# What a layer's data is taken to reach. A sum of some then fits a half, and a square does not.
_USUAL_MAGNITUDE = 256.0


class Homes(NamedTuple):
    data: set[Value]
    streams: set[Value]  # Residual ones, which are not among the data.


def layer_data(schedule: Schedule) -> Homes:
    tasks = [part for job in schedule.jobs for part in _parts(job.work)]
    multiplied = {schedule.home(value)[0] for work in tasks for value in _multiplied(work)}
    magnitudes = _magnitudes(schedule, tasks, multiplied)
    fitting = {home for home, magnitude in magnitudes.items() if magnitude < _GREATEST_HALF}
    delicate = {schedule.home(value)[0] for work in tasks for value in _delicate(work)}
    streams = _residual_streams(schedule, tasks, multiplied)
    return Homes(fitting - delicate - streams, streams)


def _parts(work: Work) -> Sequence[Work]:
    return (work.gate, work.gated) if isinstance(work, Gated) else (work,)


def _is_layer(work: Work) -> bool:
    return isinstance(work, Products) and (not isinstance(work, Layer) or work.is_layer)


def _multiplied(work: Work) -> Sequence[Value]:
    if isinstance(work, Attention):
        return work.queries.value, work.keys.value, work.values.value
    return (work.x,) if isinstance(work, Products) and _is_layer(work) else ()


def _expression(work: Work) -> Expression | None:
    """Of what it stores."""
    if isinstance(work, Map | StridedMap):
        return work.expression
    if isinstance(work, Attention):
        return Result(work.result.value.dtype)
    if isinstance(work, Copy):
        return work.source.value
    return work.epilogue if isinstance(work, Producer) else None


def _tensor(work: Work, leaf: Expression) -> Value | None:
    """The one whose elements a leaf of the expression stands for, or is a blend of."""
    if isinstance(leaf, Value):
        return work.views[leaf].value if isinstance(work, StridedMap) and leaf in work.views else leaf
    is_blend = isinstance(work, Resize) or (
        isinstance(work, Pool) and (work.average or work.reducer.is_idempotent)
    )
    return work.reads[0] if is_blend and isinstance(leaf, Result) else None


def _magnitudes(schedule: Schedule, tasks: Sequence[Work], multiplied: set[Value]) -> dict[Value, float]:
    """By home, for what layers take and what follows from their results."""
    found = dict.fromkeys(multiplied, _USUAL_MAGNITUDE)
    following = set(multiplied)

    def of_leaf(work: Work, leaf: Expression) -> float:
        if tensor := _tensor(work, leaf):
            return found.get(schedule.home(tensor)[0], math.inf)
        gives_data = isinstance(leaf, Result) and (_is_layer(work) or isinstance(work, Attention))
        return _USUAL_MAGNITUDE if gives_data else math.inf

    for work in tasks:
        expression = _expression(work)
        follows = any(schedule.home(value)[0] in following for value in work.reads)
        for home in {schedule.home(value)[0] for value in work.writes} - multiplied:
            magnitude = magnitude_of(expression, partial(of_leaf, work)) if expression else math.inf
            found[home] = max(magnitude, found.get(home, 0.0))
            if follows:
                following.add(home)
    return {home: found[home] for home in following}


def _delicate(work: Work) -> Iterator[Value]:
    """What it reads in a way that would magnify a rounding."""
    if isinstance(work, Attention):
        yield from operands_of(work.scores)
    elif (expression := _expression(work)) and not isinstance(work, Norm):
        yield from filter(None, (_tensor(work, it) for it in delicate_nodes(expression)))


def _residual_streams(schedule: Schedule, tasks: Sequence[Work], multiplied: set[Value]) -> set[Value]:
    """What only norms bring back into range, and the terms that are added into it.

    A decoder's stream has outliers of tens of thousands and more. An encoder that normalizes each sum has no
    such stream: it adds one layer's result to the data that a layer has read.
    """
    streams: set[Value] = set()
    normalized: set[Value] = set()
    for work in reversed(tasks):
        expression, written = _expression(work), {schedule.home(value)[0] for value in work.writes}
        tensors = (_tensor(work, it) for it in operands_of(expression)) if expression else ()
        terms = {schedule.home(it)[0] for it in tensors if it}
        if written & streams or (written & normalized and not terms & multiplied):
            streams |= (written | terms) - multiplied
        if isinstance(work, Norm) or (isinstance(work, Reduce) and work.is_of_rows):
            normalized |= {schedule.home(value)[0] for value in work.reads} - multiplied
    return streams
