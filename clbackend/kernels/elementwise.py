"""The elementwise family: an expression over broadcast tensors."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from clbackend.ir.sizes import Length, common_divisor, divides, is_free, known_among, known_equal, typical
from clbackend.ir.values import TensorType, Value, ceil_div, round_up
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.copy.view import merged_axes
from clbackend.kernels.cpu.epilogue import for_cpu
from clbackend.kernels.cpu.sizing import cpu_share
from clbackend.kernels.expression import (
    Expression,
    Line,
    flatten,
    operands_of,
    primitives_of,
    substitute,
)
from clbackend.kernels.gpu.epilogue import for_gpu
from clbackend.kernels.gpu.grid import bounded_launches, divisors
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Task, Variant, on_cpu, on_gpu, register
from clbackend.kernels.work import Number, Pointer, Work, launch

_SHORTEST_FAST_ROW = 512
_MOST_WIDE_STEPS = 8


@dataclass(frozen=True, eq=False)
class Map(Task):
    """Store `expression` of each element in `y`. A tensor with the size of `y` may have any shape."""

    family = "elementwise"
    y: Value
    expression: Expression

    @property
    def reads(self) -> Sequence[Value]:
        return operands_of(self.expression)

    @property
    def writes(self) -> Sequence[Value]:
        return [self.y]

    @property
    def signature(self) -> str:
        return self._signature(self.reads, len(primitives_of(self.expression)))

    def former_keys(self) -> Iterator[str]:
        """An instance norm's steps each did one thing less: it stored its input less the mean."""
        reads, steps = self.reads, len(primitives_of(self.expression))
        if len(reads) > 1 and len(reads[1].shape) == len(self.y.shape) and known_among(1, reads[1].shape[2:]):
            earlier = reads if len(reads) == 2 else [reads[0], *reads[2:]]
            yield f"{self.family} {self._signature(earlier, steps - 1)}"

    def _signature(self, reads: Sequence[Value], steps: int) -> str:
        return f"{' '.join(str(value.type) for value in reads)} -> {self.y.type} steps={steps}"


def _repeated(operand: Value, times: int) -> tuple[Value, list[Work]]:
    if operand.is_constant:
        return Value.constant(np.tile(operand.data.ravel(), times)), []
    repeated = Value(TensorType((times, operand.size), operand.dtype))
    row = View.of(operand).reshape((operand.size,))
    return repeated, [Copy(row.broadcast_to(repeated.shape), View.of(repeated))]


@dataclass(frozen=True, eq=False)
class Rows:
    """A task's fewest axes, and its formula along them."""

    y: Pointer
    size: Length
    lengths: Sequence[Length]
    formula: tuple[Line, ...]
    reads: Mapping[str, Value | Pointer]
    scalars: Mapping[str, Number]  # The formula's, and the strides of the tensors that are not dense.

    def in_spans(self, target: Target, lanes: int) -> Iterator[Work]:
        span = round_up(cpu_share(self.size, target, least=4096), 64) if lanes > 1 else 1
        lengths = {f"length{axis}": length for axis, length in enumerate(self.lengths) if axis}
        yield launch(
            "elementwise/map",
            ceil_div(self.size, span),
            reads=self.reads,
            writes={"y": self.y},
            scalars={"span": span, "size": self.size, **lengths, **self.scalars},
            group=1 if lanes > 1 else None,
            formula=self.formula,
            lanes=lanes,
            rank=len(self.lengths),
            ragged=not (divides(lanes, self.lengths[-1]) and divides(lanes, self.size)),
        )

    def in_vectors(self, target: Target, lanes: int) -> Iterator[Work]:
        *outer, row = self.lengths
        lanes = common_divisor(lanes, row) if outer else lanes
        items, is_ragged = ceil_div(self.size, lanes), not divides(lanes, self.size)
        lengths = {f"length{axis}": length for axis, length in enumerate(outer) if axis}
        grid = divisors(items, row_vectors=row // lanes, **lengths) if outer else {}
        return bounded_launches(
            "elementwise/vectors",
            items,
            lanes * len(self.formula),
            target,
            reads=self.reads,
            writes={"y": self.y},
            scalars={**grid, **self.scalars, **({"size": self.size} if is_ragged else {})},
            formula=self.formula,
            lanes=lanes,
            rank=len(self.lengths),
            ragged=is_ragged,
        )


def _rows(task: Map, target: Target, lanes: int) -> Generator[Work, None, Rows]:
    expression, size = task.expression, task.y.size
    broadcast = [operand for operand in task.reads if not known_among(operand.size, (1, size))]
    lengths, *each = merged_axes(
        task.y.shape, [View.of(it).broadcast_to(task.y.shape).strides for it in broadcast]
    )
    strides = dict(zip(broadcast, each, strict=True))
    row = _SHORTEST_FAST_ROW * lanes if is_free(lengths[-1]) else lengths[-1]  # A free one is left as it is.
    is_per_channel = len(lengths) == 2 and all(known_equal(it, [0, 1]) for it in strides.values())
    times = round_up(_SHORTEST_FAST_ROW, math.lcm(row, lanes)) // row
    needs_long_rows = lanes > 1 and (target.is_cpu or row % lanes)
    if needs_long_rows and is_per_channel and 1 < times <= typical(lengths[0]) // 4:
        # Repeat short per-channel operands until a row is many whole vectors long.
        strides, lengths = {}, [ceil_div(lengths[0], times), lengths[1] * times]
        for operand in broadcast:
            repeated, work = _repeated(operand, times)
            yield from work
            expression, strides[repeated] = substitute(expression, {operand: repeated}), [0, 1]
    elif target.is_cpu and row < lanes and typical(size) >= _SHORTEST_FAST_ROW:
        # Rows shorter than a vector would run lane by lane. Writing the broadcast out is far cheaper.
        strides, lengths = {}, [size]
        for operand in broadcast:
            whole = Value(TensorType(task.y.shape, operand.dtype))
            yield Copy(View.of(operand).broadcast_to(whole.shape), View.of(whole))
            expression = substitute(expression, {operand: whole})

    def access(operand: Value) -> str:
        if operand in strides:
            return "column" if strides[operand][-1] == 0 else "row"
        return "flat" if known_equal(operand.size, size) else "single"

    formula = flatten(expression, access)
    scalars = dict(formula.scalars)
    for name, operand in formula.reads.items():
        scalars |= {f"{name}_stride{axis}": it for axis, it in enumerate(strides.get(operand, ())[:-1])}
    return Rows(Pointer(task.y, task.y.dtype), size, lengths, formula.lines, formula.reads, scalars)


def _emit_spans(task: Map, target: Target, lanes: int = 1) -> Iterator[Work]:
    if lanes > 1:
        task = replace(task, expression=for_cpu(task.expression))
    rows = yield from _rows(task, target, lanes)
    yield from rows.in_spans(target, lanes)


def _emit_vectors(task: Map, target: Target, lanes: int) -> Iterator[Work]:
    rows = yield from _rows(replace(task, expression=for_gpu(task.expression, target)), target, lanes)
    yield from rows.in_vectors(target, lanes)


def _cpu_settings(task: Map, target: Target) -> list[Settings]:
    return [{"lanes": 16}, {"lanes": 8}]


def _gpu_settings(task: Map, target: Target) -> list[Settings]:
    widest = max(
        value.dtype.itemsize for value in (task.y, *task.reads) if known_equal(value.size, task.y.size)
    )
    # 128-bit accesses, unless that leaves too few work-items to fill the device, or too few registers.
    is_wide = (
        typical(task.y.size) >= 8 * target.threads and len(primitives_of(task.expression)) <= _MOST_WIDE_STEPS
    )
    default = 16 // widest if is_wide else min(4, 16 // widest)
    return [{"lanes": lanes} for lanes in dict.fromkeys((default, 4, 8))]


register(
    Map,
    Variant("spans", _emit_spans, _cpu_settings, on_cpu),
    Variant("vectors", _emit_vectors, _gpu_settings, on_gpu),
    Variant("portable", _emit_spans),
)
