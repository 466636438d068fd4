"""What the convolution and depthwise families have in common."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clbackend.ir.values import FLOAT32, INT16, INT32, Array, DType, TensorType, Value, ceil_div
from clbackend.kernels.epilogue import Producer
from clbackend.kernels.variants import Variant
from clbackend.kernels.window import Window, window_scalars
from clbackend.kernels.work import Pointer, Work, launch


@dataclass(frozen=True, eq=False)
class Filtering(Producer):
    """Sums `(x - x_zero) * (weights - weights_zero)` over a window of an NHWC image; padding adds nothing.

    The sum is the epilogue's `Result`, of type `accumulator`: float32, int32 or int64. The bias is in the
    epilogue. Only the order of elements in `x`, `weights` and `y` matters, not their shapes.
    """

    x: Value
    weights: Value
    batch: int
    rows: Window
    columns: Window
    filters: int  # Output channels.
    accumulator: DType
    x_zero: int
    weights_zero: int

    @property
    def channels(self) -> int:
        return self.filters

    @property
    def sources(self) -> Sequence[Value]:
        return [self.x, self.weights]

    @property
    def destination(self) -> Pointer:
        return Pointer(self.y, self.y.dtype)

    @property
    def pixels(self) -> int:
        return self.batch * self.rows.outputs * self.columns.outputs

    @property
    def taps(self) -> int:
        return self.rows.taps * self.columns.taps

    @property
    def is_float(self) -> bool:
        return self.accumulator == FLOAT32

    @property
    def fits_16_bit_pairs(self) -> bool:
        """Whether centred inputs and weights fit 16 bits, and their sums 32."""
        fits_x = self.x.dtype.itemsize == 1 or (self.x.dtype == INT16 and self.x_zero == 0)
        return self.accumulator == INT32 and fits_x and self.weights.dtype.itemsize == 1

    @cached_property
    def largest_weight(self) -> float:
        """The magnitude, for constant float weights; NaN if one of them is."""
        assert self.weights.data is not None
        return float(np.maximum(self.weights.data.max(initial=0), -self.weights.data.min(initial=0)))

    @property
    def reaches_padding(self) -> bool:
        return self.rows.reaches_padding or self.columns.reaches_padding

    @property
    def must_skip_padding(self) -> bool:
        """Whether reading padding as zero is known to go wrong: zero times an infinite weight is NaN."""
        is_known = self.is_float and self.weights.data is not None
        return is_known and self.reaches_padding and not np.isfinite(self.largest_weight)

    @property
    def centered_type(self) -> DType:
        """Holds the weights less their zero point."""
        if self.is_float:
            return FLOAT32
        return INT32 if self.weights.dtype == INT16 and self.weights_zero else INT16

    @property
    def signature(self) -> str:
        types = f"{self.x.dtype}*{self.weights.dtype}>{self.accumulator}"
        return f"{types} {self.batch}x{self.rows}x{self.columns}x{self.filters}"

    def portable_launch(self, sizes: Mapping[str, int], **constants: Hashable) -> Work:
        """The family's portable kernel: one output for each work-item, on weights as they are stored."""
        formula = self.formula()
        shared = {"filters": self.filters, "taps_y": self.rows.taps, "taps_x": self.columns.taps}
        shared |= {"x_zero": self.x_zero, "weights_zero": self.weights_zero}
        return launch(
            f"{self.family}/portable",
            self.pixels * self.filters,
            reads={"x": self.x, "weights": self.weights, **formula.reads},
            writes={"y": self.destination},
            scalars={**window_scalars(self.rows, self.columns), **shared, **sizes, **formula.scalars},
            group=None,
            formula=formula.lines,
            accumulator=self.accumulator,
            **constants,
        )

    def packed_weights(self, arrange: Callable[[Array], Array], dtype: DType) -> tuple[Value, list[Work]]:
        """`arrange(weights - weights_zero)` as `dtype`, and the work that computes it.

        `arrange` takes a flat array, and may only move its elements and add zeros. Constants are packed
        on the host. For others it is applied to their indices, which a kernel then gathers by.
        """
        if self.weights.data is not None:
            centered = self.weights.data.ravel().astype(self.centered_type)
            if self.weights_zero:
                centered -= self.weights_zero
            return Value.constant(np.ascontiguousarray(arrange(centered), dtype)), []
        indices = np.ascontiguousarray(arrange(np.arange(1, self.weights.size + 1, dtype=INT32)))
        packed, span = Value(TensorType(indices.shape, dtype)), 16
        gather = launch(
            "convolution/pack",
            ceil_div(indices.size, span),
            reads={"weights": self.weights, "indices": Value.constant(indices)},
            writes={"packed": packed},
            scalars={"size": indices.size, "weights_zero": self.weights_zero},
            span=span,
        )
        return packed, [gather]


def reading_padding(*variants: Variant) -> list[Variant]:
    """The variants, which read padding as zero, less the tasks that this would spoil."""

    def limited(variant: Variant) -> Variant:
        return replace(
            variant,
            settings=lambda task, target: [] if task.must_skip_padding else variant.settings(task, target),
        )

    return [limited(it) for it in variants]


def padded(array: Array, axis: int, multiple: int) -> Array:
    """`array` with zeros appended along `axis`, up to a multiple of `multiple`."""
    shape = [-length % multiple if it == axis else length for it, length in enumerate(array.shape)]
    return np.concatenate([array, np.zeros(shape, array.dtype)], axis) if shape[axis] else array
