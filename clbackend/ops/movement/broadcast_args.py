"""BROADCAST_ARGS."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from clbackend.ir.free_elements import SizeRule
from clbackend.ir.sizes import larger
from clbackend.ir.values import INT32, INT64, Array, Shape, TensorType, Value
from clbackend.kernels.work import Fault, Work, launch
from clbackend.ops.helpers.checks import broadcast_shape, require_dtype, require_rank, require_same_dtype
from clbackend.ops.operator import Operator


class BroadcastArgs(Operator):
    name = "broadcast_args"

    def configure(self, a: TensorType, b: TensorType) -> TensorType:
        require_same_dtype(self.name, a, b)
        require_dtype(self.name, "a shape", a, (INT32, INT64))
        for it in (a, b):
            require_rank(self.name, "a shape", it, 1)
        return TensorType((larger(a.size, b.size),), a.dtype)

    def lower(self, y: Value, a: Value, b: Value) -> Iterator[Work]:
        fault = Fault(message=f"{self.name}: the shapes do not broadcast in axis {{}}")
        yield launch(
            "indexed/broadcast_args",
            y.size,
            reads={"a": a, "b": b},
            writes={"y": y, "fault": fault},
            scalars={"a_missing": y.size - a.size, "b_missing": y.size - b.size},
        )

    def fold(self, y: Value, a: Value, b: Value) -> Array:
        return np.array(self.of_shapes(tuple(a.data.tolist()), tuple(b.data.tolist())), y.dtype)

    def size_rule(self, y: Value, a: Value, b: Value) -> SizeRule:
        return lambda *shapes: self.of_shapes(*map(tuple, shapes))

    def of_shapes(self, *shapes: Shape) -> Shape:
        return broadcast_shape(self.name, *(TensorType(it, INT32) for it in shapes))
