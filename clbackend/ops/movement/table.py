"""A table that follows from sizes alone, and the zero point of plain integers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from clbackend.ir.quant import Quant
from clbackend.ir.values import Array, Shape, TensorType, Value
from clbackend.kernels.copy import View
from clbackend.kernels.work import Work, tabulated
from clbackend.ops.helpers.moving import copy_into
from clbackend.ops.movement.reshape import Identity
from clbackend.ops.operator import Operator


@dataclass(frozen=True)
class SizeTable(Operator):
    """`function(*sizes)`, which the host works out once for each plan."""

    name = "table"
    type: TensorType
    function: Callable[..., Array]
    sizes: Shape

    def configure(self) -> TensorType:
        return self.type

    def lower(self, y: Value) -> Iterator[Work]:
        yield copy_into(y, View.of(tabulated(self.type, self.function, *self.sizes)))


@dataclass(frozen=True)
class WithZeroPoint(Identity):
    """The same integers, which products then take less `zero_point`."""

    name = "with_zero_point"
    zero_point: int

    def configure(self, x: TensorType) -> TensorType:
        return replace(x, quant=Quant(1, self.zero_point))
