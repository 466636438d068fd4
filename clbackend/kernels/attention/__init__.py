"""The attention family: a product of floats, a softmax along its rows, and the product of that with values.

Every variant but the last goes through the keys a chunk at a time, and never stores the scores.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np

from clbackend.ir.values import FLOAT32, INT32, Array, TensorType, Value
from clbackend.kernels.attention import cpu, gpu
from clbackend.kernels.attention.task import Attention
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import Expression, Result, primitive, results_of, substitute
from clbackend.kernels.halves import stored_in
from clbackend.kernels.matmul import MatMul
from clbackend.kernels.reduction import SoftmaxRows
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Preference, Variant, register
from clbackend.kernels.work import Work, tabulated
from clbackend.storable import storable

__all__ = ["Attention"]


def _apart(task: Attention, target: Target) -> Iterator[Work]:
    products, scores = (Value(TensorType(task.scores_shape, FLOAT32)) for _ in range(2))
    result, length = Result(FLOAT32), task.length + bool(task.sinks)
    scaled = primitive("basic.multiply", FLOAT32, result, task.scale)
    yield MatMul.of_floats(products, scaled, task.queries, task.keys)
    score = substitute(task.scores, dict.fromkeys(results_of(task.scores), products))
    yield Map(scores, (yield from _within_sight(task, task.ends, score)) if task.ends else score)
    shares = Value(TensorType((*task.queries.shape[:-1], length), FLOAT32))
    if task.sinks:
        plain, scores = View.of(scores), Value(shares.type)
        columns, axis = View.of(scores), len(scores.shape) - 1
        yield Copy(plain, replace(columns, shape=plain.shape))
        yield Copy(task.sinks, columns.slice(axis, task.length, None))
    defined = primitive("logic.if_less", FLOAT32, 0.0, result, result, 0.0)
    yield SoftmaxRows(
        shares,
        defined if task.zeroes_undefined else result,
        x=scores,
        outer=task.all_rows,
        length=length,
        inner=1,
        result=FLOAT32,
        tables={},
        scalars={"beta": task.beta},
    )
    by_row = replace(View.of(shares), shape=(*shares.shape[:-1], task.length))
    mixed = Value(TensorType(task.result.shape, task.result.value.dtype))
    yield MatMul.of_floats(mixed, stored_in(mixed, result), by_row, task.values.swapped)
    yield Copy(View.of(mixed), task.result)


def _within_sight(task: Attention, ends: View, score: Expression) -> Generator[Work, None, Expression]:
    own_ends = Value(TensorType(ends.shape, INT32))
    yield Copy(ends, View.of(own_ends))
    keys = tabulated(TensorType((task.length,), INT32), _numbered, task.length)
    distance = primitive("basic.subtract", INT32, own_ends, keys)
    if task.window:
        score = primitive("logic.if_less", FLOAT32, np.int32(task.window), distance, -math.inf, score)
    return primitive("logic.if_less", FLOAT32, np.int32(0), distance, score, -math.inf)


@storable
def _numbered(count: int) -> Array:
    return np.arange(count, dtype=INT32)


def _preferences(task: Attention, target: Target) -> list[Preference]:
    return cpu.preferences(task, target) if target.is_cpu else gpu.preferences(task, target)


register(
    Attention, cpu.ONLINE, cpu.FEW_QUERIES, *gpu.VARIANTS, Variant("apart", _apart), preferences=_preferences
)
