"""DENSIFY."""

from __future__ import annotations

from collections.abc import Iterator

from clbackend.families.copy import Copy, View
from clbackend.kernels.steps import Work
from clbackend.ops.operator import Operator
from clbackend.values import Array, TensorType, Value


class Densify(Operator):
    """The identity, since sparse constants are made dense as their file is read."""

    name = "densify"

    def configure(self, x: TensorType) -> TensorType:
        return x

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        yield Copy(View.of(x), View.of(y))

    def fold(self, y: Value, x: Value) -> Array | None:
        return x.data
