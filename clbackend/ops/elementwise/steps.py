"""Step functions: FAKE_QUANT and BUCKETIZE."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from clbackend.errors import QuantizationError, ShapeError
from clbackend.fixedpoint import round_half_away
from clbackend.ir.quant import Quant
from clbackend.ir.values import FLOAT32, FLOAT64, INT32, INT64, Array, DType, TensorType, Value
from clbackend.kernels.copy import View, fill
from clbackend.kernels.expression import Expression, primitive
from clbackend.kernels.work import Work, launch
from clbackend.ops.elementwise.base import Elementwise
from clbackend.ops.elementwise.conversion import as_type
from clbackend.ops.helpers.checks import require_dtype
from clbackend.ops.operator import Operator

_MOST_BITS = 16


@dataclass(frozen=True)
class FakeQuant(Elementwise):
    """Rounds to one of 2^bits even levels from about `low` to about `high`, of which one is zero."""

    name = "fake_quant"
    low: float
    high: float
    bits: int = 8

    def element_type(self, x: TensorType) -> tuple[DType, Quant | None]:
        require_dtype(self.name, "the input", x, (FLOAT32,))
        if not 1 <= self.bits <= _MOST_BITS:
            raise QuantizationError(f"{self.name}: num_bits {self.bits} must be from 1 to {_MOST_BITS}")
        if not np.finfo(FLOAT32).tiny <= self._scale() < np.inf:
            raise QuantizationError(f"{self.name}: min {self.low} must be below max {self.high}, and finite")
        return FLOAT32, None

    def expression(self, y: TensorType, x: Value) -> Expression:
        scale, top = self._scale(), 2.0**self.bits - 1
        zero_point = np.float32(round_half_away(np.clip(-np.float32(self.low) / scale, 0, top)).item())
        least = -zero_point * scale
        steps = primitive(
            "basic.multiply", FLOAT32, primitive("basic.subtract", FLOAT32, x, least), 1 / scale
        )
        level = as_type(primitive("floats.round_within", INT32, steps, 0.0, top), FLOAT32)
        return primitive("basic.add", FLOAT32, primitive("basic.multiply", FLOAT32, level, scale), least)

    def _scale(self) -> np.float32:
        with np.errstate(all="ignore"):
            scale: np.float32 = (np.float32(self.high) - np.float32(self.low)) / np.float32(2**self.bits - 1)
        return scale


@dataclass(frozen=True)
class Bucketize(Operator):
    """The boundaries are float32. As in the reference, an integer is rounded to that type to meet them."""

    name = "bucketize"
    boundaries: tuple[float, ...]

    def configure(self, x: TensorType) -> TensorType:
        require_dtype(self.name, "the input", x, (FLOAT32, FLOAT64, INT32, INT64))
        for earlier, later in pairwise(self.boundaries):
            if not earlier <= later:
                raise ShapeError(f"{self.name}: boundaries must ascend, but {later} follows {earlier}")
        return replace(x, dtype=INT32, quant=None)

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        if not self.boundaries:
            yield fill(View.of(y), 0)
            return
        keys: Array = np.array(self.boundaries, FLOAT32)
        if x.dtype == FLOAT64:
            keys = np.abs(keys).astype(FLOAT64).view(INT64) * np.where(keys < 0, -1, 1)
        reads = {"x": x, "boundaries": Value.constant(keys)}
        yield launch("indexed/bucketize", y.size, reads=reads, writes={"y": y}, scalars={"count": keys.size})
