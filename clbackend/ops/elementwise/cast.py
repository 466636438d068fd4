"""CAST."""

from __future__ import annotations

from dataclasses import dataclass, replace

from clbackend.ir.free_elements import MOST_DEFERRED, SizeRule, deferred
from clbackend.ir.values import BOOL, Array, DType, TensorType, Value
from clbackend.kernels.expression import Expression
from clbackend.ops.elementwise.base import CONVERTIBLE, Elementwise
from clbackend.ops.elementwise.conversion import as_type, cast_on_host
from clbackend.ops.elementwise.of_sizes import is_unequal
from clbackend.ops.helpers.checks import require_dtype


@dataclass(frozen=True)
class Cast(Elementwise):
    """Converts stored values, whatever they stand for. Integers wrap; floats truncate and saturate."""

    name = "cast"
    dtype: DType

    def element_type(self, x: TensorType) -> tuple[DType, None]:
        require_dtype(self.name, "the input", x, CONVERTIBLE)
        require_dtype(self.name, "the result", replace(x, dtype=self.dtype), CONVERTIBLE)
        return self.dtype, None

    def expression(self, y: TensorType, x: Value) -> Expression:
        return as_type(x, y.dtype)

    def evaluate(self, y: TensorType, x: Value) -> Array | None:
        return cast_on_host(y.dtype, x.data)

    def size_rule(self, y: Value, x: Value) -> SizeRule | None:
        if y.dtype == x.dtype or (y.dtype.kind == "i" and x.dtype.kind != "f"):
            return lambda elements: elements
        if y.size > MOST_DEFERRED:
            return None
        if (x.dtype.kind, y.dtype) == ("i", BOOL):
            return lambda sizes: [is_unequal(size, 0) for size in sizes]
        return lambda elements: [deferred(cast_on_host, y.dtype, (x.dtype, y.dtype), it) for it in elements]
