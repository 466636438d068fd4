"""CAST."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from clbackend.errors import UnsupportedError
from clbackend.kernels.expression import Expression, step
from clbackend.ops.checks import require_dtype
from clbackend.ops.elementwise.base import CONVERTIBLE, Elementwise
from clbackend.values import BOOL, FLOAT16, FLOAT32, Array, DType, TensorType, Value


@dataclass(frozen=True)
class Cast(Elementwise):
    """Converts stored values, whatever they stand for. Integers wrap; floats truncate and saturate."""

    name = "cast"
    dtype: DType

    def element_type(self, x: TensorType) -> tuple[DType, None]:
        require_dtype(self.name, "the input", x, (*CONVERTIBLE, FLOAT16))
        require_dtype(self.name, "the result", replace(x, dtype=self.dtype), CONVERTIBLE)
        return self.dtype, None

    def expression(self, y: TensorType, x: Value) -> Expression:
        if x.dtype == FLOAT16:
            raise UnsupportedError(f"{self.name}: float16 is supported only for a model's constants")
        if x.dtype == y.dtype:
            return x
        if y.dtype == BOOL:
            return step("logic.is_nonzero", BOOL, x)
        if y.dtype == FLOAT32:
            return step("basic.convert", FLOAT32, x, to="float")
        return step(
            "floats.truncate" if x.dtype == FLOAT32 else "integer.narrow", y.dtype, x, element=y.dtype
        )

    def evaluate(self, y: TensorType, x: Value) -> Array | None:
        if x.dtype.kind != "f" or y.dtype.kind not in "iu":
            return x.data
        reals, limits = np.asarray(x.data, np.float64), np.iinfo(y.dtype)
        fits = reals < limits.max
        return np.where(fits, np.maximum(np.where(fits, reals, 0), limits.min).astype(y.dtype), limits.max)
