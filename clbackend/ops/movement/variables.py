"""READ_VARIABLE and ASSIGN_VARIABLE, which move data out of and into a model's state."""

from __future__ import annotations

from collections.abc import Iterator

from clbackend.errors import UnsupportedError
from clbackend.ir.values import TensorType, Value
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.work import Work
from clbackend.ops.operator import Operator


class ReadVariable(Operator):
    name = "read_variable"

    def configure(self, variable: TensorType) -> TensorType:
        return variable

    def lower(self, y: Value, variable: Value) -> Iterator[Work]:
        yield Copy(View.of(variable), View.of(y))


class AssignVariable(Operator):
    name = "assign_variable"

    def configure(self, variable: TensorType, x: TensorType) -> tuple[()]:
        if (x.shape, x.dtype) != (variable.shape, variable.dtype):
            raise UnsupportedError(
                f"{self.name}: a variable keeps its shape and type, so {variable} cannot take {x}"
            )
        return ()

    def lower(self, _: tuple[()], variable: Value, x: Value) -> Iterator[Work]:
        yield Copy(View.of(x), View.of(variable))
