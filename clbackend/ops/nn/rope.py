"""circle's ROPE: rotary position embedding."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from clbackend.errors import ShapeError
from clbackend.ir.values import FLOAT32, TensorType, Value
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import Expression, primitive
from clbackend.kernels.work import Work
from clbackend.ops.helpers import checks
from clbackend.ops.operator import Operator


class RoPE(Operator):
    """With a and b the halves of the last axis, `x * cos + concatenate(-b, a) * sin`, as in GPT-NeoX."""

    name = "rope"

    def configure(self, x: TensorType, sin: TensorType, cos: TensorType) -> TensorType:
        checks.require_dtype(self.name, "the input", x, [FLOAT32])
        if not x.shape or int(x.shape[-1]) % 2:
            raise ShapeError(f"{self.name}: the input, {x}, must end in an axis of even length")
        for role, table in (("the sines", sin), ("the cosines", cos)):
            checks.require_dtype(self.name, role, table, [FLOAT32])
            if checks.broadcast_shape(self.name, x, table) != x.shape:
                raise ShapeError(f"{self.name}: {role}, {table}, must broadcast to the input, {x}")
        return TensorType(x.shape, FLOAT32)

    def lower(self, y: Value, x: Value, sin: Value, cos: Value) -> Iterator[Work]:
        half, swapped = int(x.shape[-1]) // 2, Value(y.type)
        halves = x.size // (2 * half), 2, half
        yield Copy(View.of(x).reshape(halves).slice(1, None, None, -1), View.of(swapped).reshape(halves))
        signs = Value.constant(np.repeat(np.array([-1, 1], FLOAT32), half))
        yield Map(y, primitive("basic.add", FLOAT32, _times(x, cos), _times(_times(swapped, signs), sin)))


def _times(a: Expression, b: Expression) -> Expression:
    return primitive("basic.multiply", FLOAT32, a, b)
