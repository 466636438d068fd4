"""DENSIFY."""

from __future__ import annotations

from collections.abc import Iterator

from clbackend.ir.values import Array, TensorType, Value
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.work import Work
from clbackend.ops.operator import Operator


class Densify(Operator):
    """The identity, since sparse constants are made dense as their file is read."""

    name = "densify"

    def configure(self, x: TensorType) -> TensorType:
        return x

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        yield Copy(View.of(x), View.of(y))

    def fold(self, y: Value, x: Value) -> Array | None:
        return x.data
