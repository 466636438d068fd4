"""The attention family: a product of floats, a softmax along its rows, and the product of that with values.

Every variant but the last goes through the keys a chunk at a time, and never stores the scores.
"""

from __future__ import annotations

from collections.abc import Iterator

from clbackend.ir.values import FLOAT32, TensorType, Value
from clbackend.kernels.attention import cpu, gpu
from clbackend.kernels.attention.task import Attention
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import Result, primitive, results_of, substitute
from clbackend.kernels.halves import stored_in
from clbackend.kernels.matmul import MatMul
from clbackend.kernels.reduction import SoftmaxRows
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Preference, Variant, register
from clbackend.kernels.work import Work

__all__ = ["Attention"]


def _apart(task: Attention, target: Target) -> Iterator[Work]:
    products, scores, shares = (Value(TensorType(task.scores_shape, FLOAT32)) for _ in range(3))
    result = Result(FLOAT32)
    scaled = primitive("basic.multiply", FLOAT32, result, task.scale)
    yield MatMul.of_floats(products, scaled, task.queries, task.keys)
    yield Map(scores, substitute(task.scores, dict.fromkeys(results_of(task.scores), products)))
    defined = primitive("logic.if_less", FLOAT32, 0.0, result, result, 0.0)
    yield SoftmaxRows(
        shares,
        defined if task.zeroes_undefined else result,
        x=scores,
        outer=task.all_rows,
        length=task.length,
        inner=1,
        result=FLOAT32,
        tables={},
        scalars={"beta": task.beta},
    )
    by_row = View.of(shares).reshape((*task.queries.shape[:-1], task.length))
    mixed = Value(TensorType(task.result.shape, task.result.value.dtype))
    yield MatMul.of_floats(mixed, stored_in(mixed, result), by_row, task.values.swapped)
    yield Copy(View.of(mixed), task.result)


def _preferences(task: Attention, target: Target) -> list[Preference]:
    return cpu.preferences(task, target) if target.is_cpu else gpu.preferences(task, target)


register(Attention, cpu.ONLINE, *gpu.VARIANTS, Variant("apart", _apart), preferences=_preferences)
