"""Reducing windows of any rank."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from clbackend.ir.sizes import Length, smaller
from clbackend.ir.values import Shape, Value, dense_strides
from clbackend.kernels.gpu.grid import bounded_launches
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Task, Variant, register
from clbackend.kernels.work import Work


@dataclass(frozen=True, eq=False)
class FoldWindows(Task):
    """Each result starts as `initial`, and takes in its window in row-major order. Windows lie within `x`."""

    family = "window_fold"
    y: Value
    x: Value
    initial: Value
    window: Shape
    strides: Shape
    dilations: Shape
    operation: str  # One of `ordered/combine.cl.mako`.

    @property
    def reads(self) -> Sequence[Value]:
        return [self.x, self.initial]

    @property
    def writes(self) -> Sequence[Value]:
        return [self.y]

    @property
    def signature(self) -> str:
        return f"{self.operation} {self.x.dtype} {self.y.size}x{math.prod(self.window)}"


def _by_result(task: FoldWindows, target: Target) -> Iterator[Work]:
    scalars: dict[str, Length] = {}
    for axis, pitch in enumerate(dense_strides(task.x.shape)):
        scalars |= {f"length{axis}": task.y.shape[axis], f"taps{axis}": task.window[axis]}
        # A step that is never taken may be too long for an int.
        scalars[f"stride{axis}"] = pitch * smaller(task.strides[axis], task.x.shape[axis])
        scalars[f"gap{axis}"] = pitch * smaller(task.dilations[axis], task.x.shape[axis])
    return bounded_launches(
        "ordered/windows",
        task.y.size,
        math.prod(task.window),
        target,
        reads={"x": task.x, "initial": task.initial},
        writes={"y": task.y},
        scalars=scalars,
        rank=len(task.window),
        operation=task.operation,
    )


register(FoldWindows, Variant("portable", _by_result))
