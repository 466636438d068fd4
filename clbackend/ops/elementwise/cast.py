"""CAST."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from clbackend.ir.dtypes import integer_range, kind_of, widened
from clbackend.ir.values import FLOAT32, Array, DType, TensorType, Value
from clbackend.kernels.expression import Expression
from clbackend.ops.elementwise.base import CONVERTIBLE, Elementwise
from clbackend.ops.elementwise.conversion import as_type
from clbackend.ops.elementwise.small_floats import SMALL_FLOATS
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
        if x.dtype == y.dtype:
            return x.data
        stored = widened(x.data).real
        if stored.dtype.kind != "f" or kind_of(y.dtype) not in "iu":
            return stored.astype(FLOAT32) if y.dtype in SMALL_FLOATS else stored
        reals, (least, greatest) = stored.astype(np.float64), integer_range(y.dtype)
        fits = reals < greatest
        whole = np.maximum(np.where(fits, reals, 0), least).astype(f"{kind_of(y.dtype)}8")
        return np.where(fits, whole, greatest)
