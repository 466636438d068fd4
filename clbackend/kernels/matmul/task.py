"""The matrix-product family's task."""

from __future__ import annotations

import math
from dataclasses import dataclass

from clbackend.ir.values import Shape
from clbackend.kernels.copy import View
from clbackend.kernels.products import Products


@dataclass(frozen=True, eq=False, kw_only=True)
class MatMul(Products):
    """y[*batch, row, filter] sums x[*batch, row, k] * weights[*batch, filter, k] over `depth`.

    `y` is dense. The operands have a stride, in elements, for each of those indices; 0 broadcasts.
    """

    family = "matmul"

    batch: Shape = ()
    rows: int
    depth: int
    x_strides: Shape
    weight_strides: Shape

    @property
    def matrices(self) -> int:
        return math.prod(self.batch)

    @property
    def x_view(self) -> View:
        return View(self.x, (*self.batch, self.rows, self.depth), self.x_strides)

    @property
    def weight_view(self) -> View:
        return View(self.weights, (*self.batch, self.filters, self.depth), self.weight_strides)

    @property
    def is_layer(self) -> bool:
        """Whether it is dense rows times one constant matrix."""
        return self.weights.is_constant and not self.batch and self.x_strides == (self.depth, 1)

    @property
    def multiply_adds(self) -> int:
        return self.matrices * self.rows * self.filters * self.depth

    @property
    def signature(self) -> str:
        order = "".join("k" if it[-1] == 1 else "n" for it in (self.x_strides, self.weight_strides))
        return f"{self.types} {self.matrices}x{self.rows}x{self.filters}x{self.depth} {order}"

    def batch_scalars(self, **strides: Shape) -> dict[str, int]:
        """For `locate` in matmul/batch.cl.mako."""
        scalars = {f"length{axis}": length for axis, length in enumerate(self.batch)}
        for name, each in strides.items():
            scalars |= {f"{name}_stride{axis}": it for axis, it in enumerate(each[:-2])}
        return scalars
