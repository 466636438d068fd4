"""TRANSPOSE, and conversion between layouts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from clbackend import arguments, shapes
from clbackend.ir.quant import along_axis
from clbackend.ir.values import TensorType, Value
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.work import Work
from clbackend.ops.helpers.checks import require_rank
from clbackend.ops.operator import Operator


@dataclass(frozen=True)
class Transpose(Operator):
    name = "transpose"
    only_moves = True
    perm: tuple[int, ...] | None = None

    def axes(self, rank: int) -> tuple[int, ...]:
        return arguments.permutation(self.name, self.perm, rank)

    def configure(self, x: TensorType) -> TensorType:
        perm, quant = self.axes(len(x.shape)), x.quant
        if quant is not None and quant.axis is not None:
            quant = along_axis(quant, perm.index(quant.axis))
        return TensorType(tuple(x.shape[axis] for axis in perm), x.dtype, quant)

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        yield Copy(View.of(x).transpose(self.axes(len(x.shape))), View.of(y))


@dataclass(frozen=True)
class ToLayout(Operator):
    name = "to_layout"
    layout: str

    def configure(self, x: TensorType) -> TensorType:
        require_rank(self.name, "the input", x, 4)
        return replace(self._transpose(x).configure(x), layout=self.layout)

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        return self._transpose(x.type).lower(y, x)

    def _transpose(self, x: TensorType) -> Transpose:
        return Transpose(shapes.layout_permutation(self.name, x.layout, self.layout))
