"""The attention family: a product of floats, a softmax along its rows, and the product of that with values.

A CPU never stores the scores. A GPU runs the parts one by one, since its tiles need all their registers.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from clbackend.ir.sizes import is_free
from clbackend.ir.values import FLOAT32, TensorType, Value, ceil_div, round_up
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.cpu.scratch import launch_with_scratch
from clbackend.kernels.expression import Expression, flatten
from clbackend.kernels.matmul import MatMul
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Task, Variant, on_cpu, register
from clbackend.kernels.work import Work

_CHUNK = 96  # Keys whose scores and values stay in the first cache. Every tile's height divides it.
_MOST_DEPTH = 1024
_MOST_ROWS_IN_PLACE = 256


@dataclass(frozen=True, eq=False)
class Attention(Task):
    """Does what `parts` do, of which the first and the last are products with the same batch and rows.

    `scores` is what the softmax is given, in terms of the first product's `Result`. Each tensor that it reads
    has one of the `views`, whose last axis is the keys, and whose others count the batch's rows.
    """

    family = "attention"
    parts: Sequence[Work]
    scoring: MatMul
    mixing: MatMul
    scores: Expression
    views: Mapping[Value, View]
    beta: float

    @property
    def reads(self) -> Sequence[Value]:
        return [*self.scoring.sources, self.mixing.weights, *self.views]

    @property
    def writes(self) -> Sequence[Value]:
        return self.mixing.writes

    @property
    def multiply_adds(self) -> int:
        return self.scoring.multiply_adds + self.mixing.multiply_adds

    @property
    def signature(self) -> str:
        return f"{self.scoring.signature} width={self.mixing.filters}"


def _access(task: Attention, operand: Value) -> str:
    if operand.size == 1:
        return "single"
    view = task.views[operand]
    is_shared = len(view.shape) > 1 and view.shape[-2] == task.scoring.rows and view.strides[-2] == 0
    return "by_key" if is_shared else "by_query"


def _heights(lanes: int, target: Target) -> tuple[int, int]:
    """A tile's keys in the first product, and its columns in the second, as far as the registers allow."""
    return (6, 4) if target.vector_lanes < lanes <= 16 else (8, 8)


def _compacted(product: MatMul) -> Generator[Work, None, MatMul]:
    """Keys or values that lie among other heads' fill few sets of a cache. Many queries repay a copy."""
    *batch, filter_stride, step = product.weight_strides
    is_compact = (filter_stride, step) in ((product.depth, 1), (1, product.filters))
    if is_compact or (not is_free(product.rows) and product.rows <= _MOST_ROWS_IN_PLACE):
        return product
    own_batch = (1 if stride == 0 else length for length, stride in zip(product.batch, batch, strict=True))
    source = View(product.weights, (*own_batch, product.filters, product.depth), product.weight_strides)
    order = (*range(len(batch)), *((-2, -1) if step == 1 else (-1, -2)))
    source = source.transpose(order)
    target = View.of(Value(TensorType(source.shape, FLOAT32)))
    yield Copy(source, target)
    compact = target.transpose(order).broadcast_to(product.weight_view.shape)
    return replace(product, weights=compact.value, weight_strides=compact.strides)


def _emit_cpu(task: Attention, target: Target, lanes: int) -> Iterator[Work]:
    scoring, mixing = (yield from _compacted(task.scoring)), (yield from _compacted(task.mixing))
    formula = flatten(task.scores, lambda it: _access(task, it))
    strides = {"q": scoring.x_strides, "k": scoring.weight_strides, "v": mixing.weight_strides}
    sizes = {"rows": scoring.rows, "row_blocks": ceil_div(scoring.rows, lanes), "length": scoring.filters}
    sizes |= {"depth": scoring.depth, "width": mixing.filters, "padded_width": round_up(mixing.filters, 8)}
    sizes |= scoring.batch_scalars(**strides)
    for name, each in strides.items():
        sizes |= {f"{name}_row": each[-2], f"{name}_step": each[-1]}
    for name in (line.name for line in formula.lines if line.kind.startswith("by_")):
        view = task.views[formula.reads[f"{name}_in"]]
        sizes[f"{name}_step"] = view.strides[-1]
        for axis, length in enumerate(view.shape[:-1]):
            sizes |= {f"{name}_length{axis}": length, f"{name}_stride{axis}": view.strides[axis]}
    yield launch_with_scratch(
        "attention/cpu",
        scoring.matrices * sizes["row_blocks"],
        (_CHUNK + scoring.depth + sizes["padded_width"]) * lanes * FLOAT32.itemsize,
        target,
        reads={"queries": scoring.x, "keys": scoring.weights, "values": mixing.weights, **formula.reads},
        writes={"y": mixing.y},
        scalars={**sizes, "beta": task.beta, **formula.scalars},
        formula=formula.lines,
        lanes=lanes,
        heights=_heights(lanes, target),
        chunk=_CHUNK,
        rank=len(scoring.batch),
    )


def _cpu_settings(task: Attention, target: Target) -> list[Settings]:
    if any(is_free(it) or it > _MOST_DEPTH for it in (task.scoring.depth, task.mixing.filters)):
        return []
    rows = math.inf if is_free(task.scoring.rows) else task.scoring.rows
    return [
        {"lanes": it} for it in (32, 16, 8) if it <= 2 * target.vector_lanes and (it == 8 or rows > it // 2)
    ]


register(
    Attention,
    Variant("online", _emit_cpu, _cpu_settings, on_cpu),
    Variant("apart", lambda task, target: task.parts),
)
