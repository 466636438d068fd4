"""aeq.hadamard_rotation, with which AI Edge Quantizer spreads outliers before a product."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from clbackend.errors import ShapeError
from clbackend.ir.values import FLOAT32, TensorType, Value
from clbackend.kernels.copy import View
from clbackend.kernels.work import Work, launch
from clbackend.ops.helpers.checks import require_dtype
from clbackend.ops.helpers.moving import copy_into
from clbackend.ops.operator import Operator
from clbackend.ops.signal.fourier import is_power_of_two, passes


@dataclass(frozen=True)
class HadamardRotation(Operator):
    """The orthonormal Walsh-Hadamard transform of each run of `size` elements."""

    name = "hadamard_rotation"
    size: int

    def configure(self, x: TensorType) -> TensorType:
        require_dtype(self.name, "the input", x, [FLOAT32])
        if not is_power_of_two(self.size) or not x.shape or x.shape[-1] % self.size:
            raise ShapeError(
                f"{self.name}: size {self.size} must be a power of two that divides the last axis of {x}"
            )
        return x

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        for span, radix in passes(self.size):
            source, x = x, Value(y.type)
            scalars = {"span": span, "factor": self.size**-0.5 if span * radix == self.size else 1.0}
            yield launch(
                "signal/hadamard",
                y.size // radix,
                reads={"x": source},
                writes={"y": x},
                scalars=scalars,
                radix=radix,
            )
        yield copy_into(y, View.of(x))
