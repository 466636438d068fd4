"""Strided views of a tensor, with which operators state how data moves."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from clbackend.ir.sizes import Length, known_among, known_equal, least, volume
from clbackend.ir.values import Array, Shape, Value, ceil_div, dense_strides
from clbackend.kernels.variants import Task
from clbackend.kernels.work import Pointer


@dataclass(frozen=True)
class View:
    """Element `index` of the view is element `offset + dot(index, strides)` of `value`."""

    value: Value
    shape: Shape
    strides: Shape
    offset: Length = 0

    @staticmethod
    def of(value: Value) -> View:
        return View(value, value.shape, dense_strides(value.shape))

    @property
    def size(self) -> Length:
        return volume(self.shape)

    @property
    def distinct_bytes(self) -> Length:
        axes = zip(self.shape, self.strides, strict=True)
        lengths = (length for length, stride in axes if not known_equal(stride, 0))
        return volume(lengths) * self.value.dtype.itemsize

    @property
    def is_dense(self) -> bool:
        axes = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return all(known_equal(length, 1) or known_equal(stride, dense) for length, stride, dense in axes)

    @property
    def start(self) -> Pointer:
        return Pointer(self.value, self.value.dtype, self.offset)

    @property
    def swapped(self) -> View:
        """With its last two axes exchanged."""
        return self.transpose((*range(len(self.shape) - 2), -1, -2))

    @property
    def has_adjacent_elements(self) -> bool:
        """Whether its matrices are computed, lie in order, and have contiguous rows or columns."""
        is_forward = all(least(it) >= 0 for it in self.strides)
        return is_forward and known_among(1, self.strides[-2:]) and not self.value.is_constant

    @property
    def merged(self) -> View:
        """The same elements in the same order, in the fewest axes, and at least one."""
        shape, strides = merged_axes(self.shape, [self.strides])
        return replace(self, shape=tuple(shape), strides=tuple(strides))

    def is_same_as(self, other: View) -> bool:
        """In every call."""
        places = [(it.shape, it.strides, it.offset) for it in (self, other)]
        return self.value is other.value and known_equal(*places)

    def first_axes(self, count: int) -> View:
        return replace(self, shape=self.shape[:count], strides=self.strides[:count])

    def reshape(self, shape: Shape) -> View:
        assert self.is_dense and volume(shape) == self.size
        return replace(self, shape=shape, strides=dense_strides(shape))

    def transpose(self, perm: Sequence[int]) -> View:
        shape, strides = (tuple(per_axis[axis] for axis in perm) for per_axis in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def slice(self, axis: int, start: Length | None, stop: Length | None, step: Length = 1) -> View:
        """What Python's `start:stop:step` keeps of one axis."""
        (first, end), stride = slice_bounds(self.shape[axis], start, stop, step), self.strides[axis]
        count = max(ceil_div(end - first, step) if step > 0 else ceil_div(first - end, -step), 0)
        return self._with_axes(axis, (count,), (stride * step,), first * stride if count else 0)

    def part(self, axis: int, start: Length, count: Length) -> View:
        """It asks nothing of them, so some calls may find it empty."""
        return self._with_axes(axis, (count,), (self.strides[axis],), start * self.strides[axis])

    def split(self, axis: int, lengths: Shape) -> View:
        """One axis as several, whose lengths multiply to its own."""
        assert volume(lengths) == self.shape[axis]
        return self._with_axes(axis, lengths, tuple(self.strides[axis] * it for it in dense_strides(lengths)))

    def broadcast_to(self, shape: Shape) -> View:
        axes = zip(self.shape, self.strides, strict=True)
        kept = tuple(0 if known_equal(length, 1) else stride for length, stride in axes)
        return replace(self, shape=shape, strides=(0,) * (len(shape) - len(kept)) + kept)

    def within(self, contents: Array) -> Array:
        """This view of a host array, which is dense and holds the tensor's contents."""
        size = contents.itemsize
        return np.ndarray(
            self.shape, contents.dtype, contents, self.offset * size, [size * it for it in self.strides]
        )

    def _with_axes(self, axis: int, lengths: Shape, strides: Shape, advance: Length = 0) -> View:
        return View(
            self.value,
            (*self.shape[:axis], *lengths, *self.shape[axis + 1 :]),
            (*self.strides[:axis], *strides, *self.strides[axis + 1 :]),
            self.offset + advance,
        )


class Strided(Task):
    """A task that reaches tensors through views, its `sides`, and so can do without a copy beside it.

    They share all axes but the last `own_axes`. A side that it writes comes last.
    """

    own_axes: ClassVar[int] = 0

    @property
    @abstractmethod
    def sides(self) -> Sequence[View]: ...

    @abstractmethod
    def with_sides(self, sides: Sequence[View]) -> Strided | None:
        """None if its kernels cannot take those, or would be slow."""


def merged_axes(shape: Shape, strides: Sequence[Shape]) -> list[list[Length]]:
    """The fewest axes that suit several views of one shape, and at least one: lengths, then their strides."""
    axes: list[list[Length]] = []
    for length, *here in zip(shape, *strides, strict=True):
        if known_equal(length, 1):
            continue
        if axes and known_equal(axes[-1][1:], [stride * length for stride in here]):
            length *= axes.pop()[0]
        axes.append([length, *here])
    return [list(it) for it in zip(*axes or [[1, *(0 for _ in strides)]], strict=True)]


def slice_bounds(
    length: Length, start: Length | None, stop: Length | None, step: Length
) -> tuple[Length, Length]:
    """What `slice.indices` gives, for lengths and positions that may be free."""
    low, high = (0, length) if step > 0 else (-1, length - 1)

    def clipped(position: Length | None, default: Length) -> Length:
        if position is None:
            return default
        return max(position + length, low) if position < 0 else min(position, high)

    return clipped(start, low if step > 0 else high), clipped(stop, high if step > 0 else low)
