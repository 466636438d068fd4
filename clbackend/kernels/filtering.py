"""What the convolution and depthwise families have in common."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from clbackend.ir.sizes import Length
from clbackend.ir.values import (
    FLOAT32,
    INT8,
    INT16,
    INT32,
    INT64,
    UINT8,
    Array,
    DType,
    TensorType,
    Value,
    ceil_div,
)
from clbackend.kernels.cpu.narrow_floats import narrowest_form
from clbackend.kernels.gpu.grid import bounded_launches
from clbackend.kernels.products import Products
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Variant
from clbackend.kernels.window import Window, window_scalars
from clbackend.kernels.work import Pointer, Work, launch
from clbackend.threads import cached_property

# Weights of so many elements are held in their own width, and in one layout for any number of pixels.
LARGE_WEIGHTS = 2**18
_ELEMENTS_AT_ONCE = 2**21  # That the host works on, which bounds its temporary arrays.


@dataclass(frozen=True)
class Layout:
    """`arrange` takes `weights - weights_zero`, flat, and gives `size` elements that fit `dtype`.

    For weights that are not constant it may only move them and add zeros.
    """

    name: Hashable  # All that decides what `arrange` does, beyond the numbers of filters and taps.
    arrange: Callable[[Array], Array]
    size: int
    dtype: DType
    period: int = 0  # If not 0, any run of so many weights can be arranged apart from the others.


@dataclass(frozen=True, eq=False, kw_only=True)
class Filtering(Products):
    """Sums over a window of an NHWC image; padding adds nothing."""

    filters: int
    batch: Length
    rows: Window
    columns: Window

    @property
    def has_large_weights(self) -> bool:
        return self.weights.is_constant and self.weights.size >= LARGE_WEIGHTS

    @property
    def destination(self) -> Pointer:
        return Pointer(self.y, self.y.dtype)

    @property
    def pixels(self) -> Length:
        return self.batch * self.rows.outputs * self.columns.outputs

    @property
    def taps(self) -> int:
        return self.rows.taps * self.columns.taps

    @property
    def stored_zero(self) -> int:
        """The zero point of 8-bit weights, once they are made signed."""
        return self.weights_zero - (128 if self.weights.dtype == UINT8 else 0)

    @cached_property
    def largest_weight(self) -> float:
        """The magnitude, for constant float weights; NaN if one of them is."""
        data = self.weights.data
        return float(np.maximum(data.max(initial=0), -data.min(initial=0)))

    @cached_property
    def narrowest_form(self) -> str:
        """Of constant float weights."""
        return narrowest_form(self.weights.data)

    @property
    def reaches_padding(self) -> bool:
        return self.rows.reaches_padding or self.columns.reaches_padding

    @property
    def must_skip_padding(self) -> bool:
        """Whether reading padding as zero is known to go wrong: zero times an infinite weight is NaN."""
        is_known = self.is_float and self.weights.is_constant
        return is_known and self.reaches_padding and not np.isfinite(self.largest_weight)

    @property
    def centered_type(self) -> DType:
        """Holds the weights less their zero point."""
        if self.is_float:
            return FLOAT32
        return INT32 if self.weights.dtype == INT16 and self.weights_zero else INT16

    @property
    def signature(self) -> str:
        return f"{self.types} {self.batch}x{self.rows}x{self.columns}x{self.filters}"

    def portable_launches(
        self, target: Target, depth: int, sizes: Mapping[str, Length], **constants: Hashable
    ) -> Iterator[Work]:
        """The family's portable kernel: one output for each work-item, on weights as they are stored."""
        formula = self.formula()
        shared = {"filters": self.filters, "taps_y": self.rows.taps, "taps_x": self.columns.taps}
        shared |= {"x_zero": self.x_zero, "weights_zero": self.weights_zero}
        return bounded_launches(
            f"{self.family}/portable",
            self.pixels * self.filters,
            self.taps * depth,
            target,
            reads={"x": self.x, "weights": self.weights, **formula.reads},
            writes={"y": self.destination},
            scalars={**window_scalars(self.rows, self.columns), **shared, **sizes, **formula.scalars},
            group=None,
            formula=formula.lines,
            accumulator=self.accumulator,
            **constants,
        )

    def packed_weights(self, layout: Layout) -> tuple[Value, list[Work]]:
        """The weights in that layout, and the work that packs them.

        Constants are packed on the host, and only if the device does not hold them yet. For others the
        layout is applied to their indices, which a kernel then gathers by.
        """
        arrange, dtype, zero = layout.arrange, layout.dtype, self.weights_zero
        if self.weights.is_constant:
            centered_type = self.centered_type if zero or dtype.itemsize > 1 else self.weights.dtype

            def pieces(data: Array) -> Iterator[Array]:
                flat = data.ravel()
                step = (
                    layout.period * max(_ELEMENTS_AT_ONCE // layout.period, 1) if layout.period else flat.size
                )
                for start in range(0, flat.size, step):
                    centered = flat[start : start + step].astype(centered_type, copy=bool(zero))
                    if zero:
                        centered -= zero
                    yield np.ascontiguousarray(arrange(centered), dtype)

            how = layout.name, self.filters, self.rows.taps, self.columns.taps, zero
            return self.weights.derived(TensorType((layout.size,), dtype), how, pieces), []
        indices = np.ascontiguousarray(arrange(np.arange(1, int(self.weights.size) + 1, dtype=INT32)))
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


def largest_magnitude_sum(weights: Array, zero: int, summed_axes: Sequence[int]) -> int:
    """The most that the magnitudes of one filter's centred weights add up to."""
    summed = [axis % weights.ndim for axis in summed_axes]
    by_filter = weights.transpose(*(it for it in range(weights.ndim) if it not in summed), *summed)
    rows = by_filter.reshape(-1, math.prod(by_filter.shape[-len(summed) :]))
    parts = np.array_split(rows, min(ceil_div(rows.size, _ELEMENTS_AT_ONCE), len(rows)))
    return max(int(np.abs(np.subtract(it, zero, dtype=INT32)).sum(1, INT64).max()) for it in parts)


def in_nibbles(weights: Array, run: int) -> Array:
    """Each plus 8, two to a byte: `run` of them in the low halves, and the next `run` in the high."""
    halves = (weights.reshape(-1, 2, run) + 8).astype(UINT8)
    return np.asarray(halves[:, 0] | halves[:, 1] << 4).view(INT8)


def padded(array: Array, axis: int, multiple: int) -> Array:
    """`array` with zeros appended along `axis`, up to a multiple of `multiple`."""
    shape = [-length % multiple if it == axis else length for it, length in enumerate(array.shape)]
    return np.concatenate([array, np.zeros(shape, array.dtype)], axis) if shape[axis] else array
