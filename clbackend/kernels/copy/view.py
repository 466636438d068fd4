"""Strided views of a tensor, with which operators state how data moves."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clbackend.ir.values import Array, Shape, Value, ceil_div, dense_strides
from clbackend.kernels.work import Pointer


@dataclass(frozen=True)
class View:
    """Element `index` of the view is element `offset + dot(index, strides)` of `value`."""

    value: Value
    shape: Shape
    strides: Shape
    offset: int = 0

    @staticmethod
    def of(value: Value) -> View:
        return View(value, value.shape, dense_strides(value.shape))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        axes = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return all(length == 1 or stride == dense for length, stride, dense in axes)

    @property
    def start(self) -> Pointer:
        return Pointer(self.value, self.value.dtype, self.offset)

    def reshape(self, shape: Shape) -> View:
        assert self.is_dense and math.prod(shape) == self.size
        return replace(self, shape=shape, strides=dense_strides(shape))

    def transpose(self, perm: Sequence[int]) -> View:
        shape, strides = (tuple(per_axis[axis] for axis in perm) for per_axis in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def slice(self, axis: int, start: int | None, stop: int | None, step: int = 1) -> View:
        """What Python's `start:stop:step` keeps of one axis."""
        (first, end), stride = slice_bounds(self.shape[axis], start, stop, step), self.strides[axis]
        count = max(ceil_div(end - first, step) if step > 0 else ceil_div(first - end, -step), 0)
        return self._with_axes(axis, (count,), (stride * step,), first * stride if count else 0)

    def split(self, axis: int, lengths: Shape) -> View:
        """One axis as several, whose lengths multiply to its own."""
        assert math.prod(lengths) == self.shape[axis]
        return self._with_axes(axis, lengths, tuple(self.strides[axis] * it for it in dense_strides(lengths)))

    def broadcast_to(self, shape: Shape) -> View:
        kept = tuple(stride * (length != 1) for length, stride in zip(self.shape, self.strides, strict=True))
        return replace(self, shape=shape, strides=(0,) * (len(shape) - len(kept)) + kept)

    def within(self, contents: Array) -> Array:
        """This view of a host array, which is dense and holds the tensor's contents."""
        size = contents.itemsize
        return np.ndarray(
            self.shape, contents.dtype, contents, self.offset * size, [size * it for it in self.strides]
        )

    def _with_axes(self, axis: int, lengths: Shape, strides: Shape, advance: int = 0) -> View:
        return View(
            self.value,
            (*self.shape[:axis], *lengths, *self.shape[axis + 1 :]),
            (*self.strides[:axis], *strides, *self.strides[axis + 1 :]),
            self.offset + advance,
        )


def slice_bounds(length: int, start: int | None, stop: int | None, step: int) -> tuple[int, int]:
    """What `slice.indices` gives, for lengths and positions that may be free."""
    low, high = (0, length) if step > 0 else (-1, length - 1)

    def clipped(position: int | None, default: int) -> int:
        if position is None:
            return default
        return max(position + length, low) if position < 0 else min(position, high)

    return clipped(start, low if step > 0 else high), clipped(stop, high if step > 0 else low)
