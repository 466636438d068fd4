"""Copying the rows that indices name."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from clbackend.ir.sizes import Length, common_divisor, divides
from clbackend.ir.values import Array, Shape, Value, ceil_div
from clbackend.kernels.cpu.sizing import cpu_share
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Task, Variant, on_cpu, on_gpu, register
from clbackend.kernels.work import Fault, Launch, Pointer, Work, launch

_LEAST_BYTES_PER_CPU_ITEM = 8192


@dataclass(frozen=True, eq=False)
class GatherRows(Task):
    """y[batch, table, i, :] = x[batch, table, *indices[batch, i], :], whatever shapes the values have.

    A row whose index is out of range is zero, and the index is reported in `fault` if there is one.
    """

    family = "gather"
    y: Value
    x: Value
    indices: Value
    lengths: Shape  # Of the indexed axes. Each row has one index for each.
    count: Length  # Rows taken from each table.
    batches: Length = 1
    tables: Length = 1  # In each batch.
    fault: Fault | None = None

    @property
    def reads(self) -> Sequence[Value]:
        return [self.x, self.indices]

    @property
    def writes(self) -> Sequence[Value]:
        return [self.y] if self.fault is None else [self.y, self.fault]

    @property
    def signature(self) -> str:
        return f"{self.rows} rows of {self.row_bytes} bytes by {len(self.lengths)} {self.indices.dtype}"

    @property
    def rows(self) -> Length:
        return self.batches * self.tables * self.count

    @property
    def row_bytes(self) -> Length:
        return self.y.type.nbytes // self.rows

    def bytes_used(self, value: Value) -> Length:
        return (self.y if value is self.x else value).type.nbytes

    def fold(self) -> Array:
        """The result for constant inputs."""
        assert self.fault is not None
        indices = self.indices.data.reshape(self.batches, 1, self.count, len(self.lengths)).astype(np.int64)
        outside = indices[(indices < 0) | (indices >= np.array(self.lengths, np.int64))]
        if outside.size:
            raise self.fault.error(outside[0])
        strides = np.array(
            [math.prod(self.lengths[axis + 1 :]) for axis in range(len(self.lengths))], np.int64
        )
        tables = self.x.data.reshape(self.batches, self.tables, math.prod(self.lengths), -1)
        return np.take_along_axis(tables, (indices @ strides)[..., None], 2).reshape(self.y.shape)

    def launch(
        self,
        template: str,
        items: Length,
        word_bytes: int,
        span: Length,
        group: int | None = None,
        **constants: Hashable,
    ) -> Launch:
        word = np.dtype(f"u{word_bytes}")
        scalars = {"count": self.count, "tables": self.tables, "rows": self.rows, "span": span}
        scalars |= {"width": self.row_bytes // word_bytes, "table_rows": math.prod(self.lengths)}
        scalars |= {f"length{axis}": length for axis, length in enumerate(self.lengths)}
        return launch(
            f"indexed/{template}",
            items,
            reads={"x": Pointer(self.x, word), "indices": self.indices},
            writes={"y": Pointer(self.y, word)}
            | ({"fault": Pointer(self.fault, self.fault.dtype)} if self.fault else {}),
            scalars=scalars,
            group=group,
            depth=len(self.lengths),
            **constants,
        )


def _whole_rows(task: GatherRows, target: Target) -> Iterator[Work]:
    span = cpu_share(task.rows, target, least=ceil_div(_LEAST_BYTES_PER_CPU_ITEM, task.row_bytes))
    word_bytes = common_divisor(4, task.row_bytes)
    yield task.launch("gather_rows", ceil_div(task.rows, span), word_bytes, span, group=1)


def _pieces(task: GatherRows, target: Target, lanes: int = 1) -> Iterator[Work]:
    word_bytes = common_divisor(4, task.row_bytes)
    pieces = task.row_bytes // (word_bytes * lanes)
    yield task.launch("gather_pieces", task.rows * pieces, word_bytes, pieces, lanes=lanes)


def _vector_settings(task: GatherRows, target: Target) -> list[Settings]:
    return [{"lanes": lanes} for lanes in (4, 2) if divides(4 * lanes, task.row_bytes)]


register(
    GatherRows,
    Variant("rows", _whole_rows, applies=on_cpu),
    Variant("vectors", _pieces, _vector_settings, on_gpu),
    Variant("portable", _pieces),
)
