"""SPLIT, SPLIT_V and UNPACK."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from clbackend.arguments import axis_index
from clbackend.errors import ShapeError
from clbackend.ir.sizes import Length
from clbackend.ir.values import Shape, TensorType, Value
from clbackend.kernels.copy import View
from clbackend.kernels.work import Work
from clbackend.ops.helpers.moving import copy_into, rearranged
from clbackend.ops.operator import Operator, Order


@dataclass(frozen=True)
class _Cut(Operator):
    """Cuts a tensor into consecutive parts along one axis."""

    only_moves = True
    axis: int

    def _length(self, x: TensorType) -> Length:
        return x.shape[axis_index(self.name, self.axis, len(x.shape))]

    def _part(self, x: TensorType, lengths: Shape) -> TensorType:
        axis = self.axis % len(x.shape)
        shape = (*x.shape[:axis], *lengths, *x.shape[axis + 1 :])
        return rearranged(self.name, x, shape, same_axes=bool(lengths))

    def lower(self, parts: tuple[Value, ...], x: Value) -> Iterator[Work]:
        axis = self.axis % len(x.shape)
        start: Length = 0
        for part in parts:
            length = part.shape[axis] if len(part.shape) == len(x.shape) else 1
            yield copy_into(part, View.of(x).slice(axis, start, start + length))
            start += length


@dataclass(frozen=True)
class Split(_Cut):
    name = "split"
    count: int

    def before_transpose(self, order: Order) -> Operator | None:
        return replace(self, axis=order[self.axis])

    def configure(self, x: TensorType) -> tuple[TensorType, ...]:
        length = self._length(x)
        if self.count < 1 or length % self.count:
            raise ShapeError(
                f"{self.name}: axis {self.axis} of {x.shape} does not divide into {self.count} equal parts"
            )
        return (self._part(x, (length // self.count,)),) * self.count


@dataclass(frozen=True)
class SplitV(_Cut):
    name = "split_v"
    free_options = ("sizes",)
    sizes: Shape

    def before_transpose(self, order: Order) -> Operator | None:
        return replace(self, axis=order[self.axis])

    def configure(self, x: TensorType) -> tuple[TensorType, ...]:
        length = self._length(x)
        rest = length - sum(size for size in self.sizes if size != -1)
        sizes = [rest if size == -1 else size for size in self.sizes]
        if not sizes or any(it < 0 for it in sizes) or self.sizes.count(-1) > 1 or sum(sizes) != length:
            raise ShapeError(
                f"{self.name}: sizes {self.sizes} must add up to {length}, the length of axis {self.axis}; "
                "one may be -1, for the rest"
            )
        return tuple(self._part(x, (size,)) for size in sizes)


@dataclass(frozen=True)
class Unpack(_Cut):
    name = "unpack"
    count: int | None = None  # What the length of the axis is known to be.

    def configure(self, x: TensorType) -> tuple[TensorType, ...]:
        length = self._length(x)
        if self.count not in (None, length):
            raise ShapeError(f"{self.name}: axis {self.axis} of {x.shape} must have length {self.count}")
        return (self._part(x, ()),) * length
