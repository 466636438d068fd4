"""REDUCE_WINDOW."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from clbackend.errors import ShapeError
from clbackend.ir.sizes import larger
from clbackend.ir.values import Shape, TensorType, Value
from clbackend.kernels.ordered.windows import FoldWindows
from clbackend.kernels.work import Work
from clbackend.ops.elementwise.base import EVERY_TYPE
from clbackend.ops.helpers.checks import require_axis, require_choice, require_dtype, require_same_dtype
from clbackend.ops.helpers.moving import rearranged, require_one_per_axis, require_single
from clbackend.ops.operator import Operator

# With the name that each has in kernels.
_FUNCTIONS = {"add": "sum", "mul": "product", "min": "lesser", "max": "greater", "all": "all", "any": "any"}


@dataclass(frozen=True)
class ReduceWindow(Operator):
    """It computes on stored values, and pads nothing."""

    name = "reduce_window"
    function: str
    window: Shape
    strides: Shape
    dilations: Shape

    def configure(self, x: TensorType, initial: TensorType) -> TensorType:
        require_choice(self.name, "function", self.function, _FUNCTIONS)
        require_dtype(self.name, "the input", x, EVERY_TYPE)
        require_same_dtype(self.name, x, initial)
        require_single(self.name, "the initial value", initial)
        require_axis(self.name, x)
        geometry = {"window": self.window, "strides": self.strides, "dilations": self.dilations}
        for name, numbers in geometry.items():
            require_one_per_axis(self.name, name, numbers, x)
            if any(it < 1 for it in numbers):
                raise ShapeError(f"{self.name}: {name} {numbers} must be positive")
        shape = [
            larger((length - (taps - 1) * gap - 1) // stride + 1, 0)
            for length, taps, stride, gap in zip(x.shape, *geometry.values(), strict=True)
        ]
        return rearranged(self.name, x, shape, same_axes=True)

    def lower(self, y: Value, x: Value, initial: Value) -> Iterator[Work]:
        yield FoldWindows(y, x, initial, self.window, self.strides, self.dilations, _FUNCTIONS[self.function])
