"""SLICE, STRIDED_SLICE and REVERSE_V2."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from clbackend.arguments import axis_index
from clbackend.errors import ShapeError
from clbackend.ir.sizes import Length
from clbackend.ir.values import MAX_RANK, Shape, TensorType, Value
from clbackend.kernels.copy import View, slice_bounds
from clbackend.kernels.work import Work
from clbackend.ops.helpers.moving import copy_into, rearranged, require_one_per_axis, untransposed
from clbackend.ops.operator import Operator, Order


@dataclass(frozen=True)
class Slice(Operator):
    name = "slice"
    only_moves = True
    free_options = ("begin", "size")
    begin: Shape
    size: Shape  # -1 takes the rest of the axis.

    def configure(self, x: TensorType) -> TensorType:
        require_one_per_axis(self.name, "begin", self.begin, x)
        require_one_per_axis(self.name, "size", self.size, x)
        shape = []
        for length, begin, size in zip(x.shape, self.begin, self.size, strict=True):
            shape.append(length - begin if size == -1 else size)
            if not 0 <= begin <= begin + shape[-1] <= length:
                raise ShapeError(
                    f"{self.name}: begin {self.begin} and size {self.size} leave shape {x.shape}"
                )
        return rearranged(self.name, x, shape, same_axes=True)

    def before_transpose(self, order: Order) -> Operator | None:
        return Slice(untransposed(self.begin, order), untransposed(self.size, order))

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        view = View.of(x)
        for axis, (begin, size) in enumerate(zip(self.begin, y.shape, strict=True)):
            view = view.slice(axis, begin, begin + size)
        yield copy_into(y, view)


@dataclass(frozen=True)
class StridedSlice(Operator):
    """NumPy's basic indexing. Bit i of each mask speaks of entry i of `begin`, `end` and `strides`."""

    name = "strided_slice"
    only_moves = True
    free_options = ("begin", "end")
    begin: Shape
    end: Shape
    strides: Shape
    begin_mask: int = 0
    end_mask: int = 0
    ellipsis_mask: int = 0
    new_axis_mask: int = 0
    shrink_axis_mask: int = 0
    offset: bool = False  # Whether `end` counts from `begin`.

    def configure(self, x: TensorType) -> TensorType:
        counts = len(self.begin), len(self.end), len(self.strides)
        if len(set(counts)) > 1 or counts[0] > 2 * MAX_RANK + 1:
            raise ShapeError(
                f"{self.name}: begin, end and strides must have one entry for each axis, not {counts}"
            )
        same_axes = not (self.new_axis_mask or self.shrink_axis_mask)
        return rearranged(self.name, x, self._select(Value(x))[1], same_axes=same_axes)

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        yield copy_into(y, self._select(x)[0])

    def _select(self, x: Value) -> tuple[View, Shape]:
        """The elements that are kept, and the shape that they take."""
        entries = range(len(self.begin))
        ellipses = sum(self.ellipsis_mask >> entry & 1 for entry in entries)
        indexed = sum(~(self.ellipsis_mask | self.new_axis_mask) >> entry & 1 for entry in entries)
        if ellipses > 1:
            raise ShapeError(f"{self.name}: ellipsis_mask {self.ellipsis_mask} may mark only one entry")
        if indexed > len(x.shape):
            raise ShapeError(f"{self.name}: {indexed} axes are indexed, but the shape is {x.shape}")
        view, axis = View.of(x), 0
        shape: list[Length] = []
        for entry in entries:
            if self.ellipsis_mask >> entry & 1:
                skipped = x.shape[axis : axis + len(x.shape) - indexed]
                shape += skipped
                axis += len(skipped)
            elif self.new_axis_mask >> entry & 1:
                shape.append(1)
            else:
                view = view.slice(axis, *self._bounds(entry, x.shape[axis]))
                if not self.shrink_axis_mask >> entry & 1:
                    shape.append(view.shape[axis])
                axis += 1
        return view, (*shape, *x.shape[axis:])

    def _bounds(self, entry: int, length: Length) -> tuple[Length | None, Length | None, Length]:
        stride = self.strides[entry]
        if not stride:
            raise ShapeError(f"{self.name}: strides {self.strides} must not hold 0")
        begin = None if self.begin_mask >> entry & 1 else self.begin[entry]
        start = slice_bounds(length, begin, None, stride)[0]
        if self.shrink_axis_mask >> entry & 1:
            if not -length <= (begin or 0) < length:
                raise ShapeError(f"{self.name}: index {begin or 0} is out of range for length {length}")
            return start, start + 1, 1
        if self.end_mask >> entry & 1:
            return begin, None, stride
        if not self.offset:
            return begin, self.end[entry], stride
        end = start + self.end[entry]
        return begin, end if end >= 0 else None if stride < 0 else 0, stride


@dataclass(frozen=True)
class Reverse(Operator):
    name = "reverse_v2"
    only_moves = True
    axes: tuple[int, ...]

    def configure(self, x: TensorType) -> TensorType:
        if len({axis_index(self.name, axis, len(x.shape)) for axis in self.axes}) != len(self.axes):
            raise ShapeError(f"{self.name}: axes {self.axes} name an axis twice")
        return rearranged(self.name, x, x.shape, same_axes=True)

    def before_transpose(self, order: Order) -> Operator | None:
        return Reverse(tuple(order[axis] for axis in self.axes))

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        view = View.of(x)
        for axis in self.axes:
            view = view.slice(axis % len(x.shape), None, None, -1)
        yield copy_into(y, view)
