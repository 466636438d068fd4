"""The matrix-product family's task."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clbackend.ir.sizes import Length, known_equal, volume
from clbackend.ir.values import FLOAT32, Shape, TensorType, Value
from clbackend.kernels.convolution import Convolution
from clbackend.kernels.copy.view import Strided, View
from clbackend.kernels.expression import Expression
from clbackend.kernels.products import Layer, stacked
from clbackend.kernels.window import Window
from clbackend.kernels.work import Work


@dataclass(frozen=True, eq=False, kw_only=True)
class MatMul(Layer, Strided):
    """y[*batch, row, filter] sums x[*batch, row, k] * weights[*batch, filter, k] over `depth`.

    `y` is dense. The operands have a stride, in elements, for each of those indices; 0 broadcasts.
    """

    family = "matmul"
    own_axes = 2

    batch: Shape = ()
    x_strides: Shape
    weight_strides: Shape
    x_offset: Length = 0
    weight_offset: Length = 0

    @staticmethod
    def of_floats(y: Value, epilogue: Expression, x: View, weights: View) -> MatMul:
        return MatMul(
            y,
            epilogue,
            x=x.value,
            weights=weights.value,
            filters=weights.shape[-2],
            accumulator=FLOAT32,
            rows=x.shape[-2],
            depth=x.shape[-1],
            x_strides=(),
            weight_strides=(),
        ).of_views(x, weights)

    @property
    def sides(self) -> Sequence[View]:
        """A layer has none, since its kernels need dense rows."""
        return () if self.is_layer else (self.x_view, self.weight_view)

    def with_sides(self, sides: Sequence[View]) -> MatMul | None:
        changed = (new for new, old in zip(sides, self.sides, strict=True) if new.value is not old.value)
        return self.of_views(*sides) if all(it.has_adjacent_elements for it in changed) else None

    @property
    def matrices(self) -> Length:
        return volume(self.batch)

    @property
    def x_view(self) -> View:
        return View(self.x, (*self.batch, self.rows, self.depth), self.x_strides, self.x_offset)

    @property
    def weight_view(self) -> View:
        return View(
            self.weights, (*self.batch, self.filters, self.depth), self.weight_strides, self.weight_offset
        )

    @property
    def is_layer(self) -> bool:
        is_dense = (
            not self.batch and known_equal(self.x_strides, (self.depth, 1)) and known_equal(self.x_offset, 0)
        )
        return self.weights.is_constant and is_dense

    @property
    def multiply_adds(self) -> Length:
        return self.matrices * self.rows * self.filters * self.depth

    @property
    def signature(self) -> str:
        order = "".join("k" if it[-1] == 1 else "n" for it in (self.x_strides, self.weight_strides))
        return f"{self.types} {self.matrices}x{self.rows}x{self.filters}x{self.depth} {order}"

    def of_views(self, x: View, weights: View) -> MatMul:
        """The same product, of operands that lie elsewhere. They may have the batch in more axes."""
        return replace(
            self,
            batch=x.shape[:-2],
            x=x.value,
            x_strides=x.strides,
            x_offset=x.offset,
            weights=weights.value,
            weight_strides=weights.strides,
            weight_offset=weights.offset,
        )

    def with_filters_of(self, layers: Sequence[Layer], run: int = 0) -> MatMul:
        weights = stacked([it.dense_weights() for it in layers if isinstance(it, MatMul)], run)
        return replace(self, filters=weights.shape[0]).of_views(self.x_view, View.of(weights))

    def dense_weights(self) -> Value:
        """[filters, depth], of a layer."""
        view = self.weight_view
        described = TensorType(view.shape, self.weights.dtype)
        if view.is_dense and known_equal(view.offset, 0):
            return Value(described, self.weights.contents)
        how = view.strides, view.offset
        return self.weights.derived(described, how, lambda it: [view.within(np.ascontiguousarray(it))])

    def as_convolution(self) -> list[Work]:
        """A constant matrix is packed once, for the convolution's kernels."""
        convolution = Convolution(
            self.y,
            self.epilogue,
            x=self.x,
            weights=self.dense_weights(),
            filters=int(self.filters),
            accumulator=self.accumulator,
            x_zero=self.x_zero,
            weights_zero=self.weights_zero,
            has_nibbles=self.has_nibbles,
            is_paired=self.is_paired,
            joins=self.joins,
            may_exceed_halves=self.may_exceed_halves,
            batch=self.rows,
            rows=Window(1, 1),
            columns=Window(1, 1),
            depth=int(self.depth),
        )
        return [convolution]

    def batch_scalars(self, **strides: Shape) -> dict[str, Length]:
        """For `locate` in matmul/batch.cl.mako."""
        scalars = {f"length{axis}": length for axis, length in enumerate(self.batch)}
        for name, each in strides.items():
            scalars |= {f"{name}_stride{axis}": it for axis, it in enumerate(each[:-2])}
        return scalars
