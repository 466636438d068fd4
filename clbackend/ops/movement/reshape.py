"""RESHAPE, SQUEEZE and EXPAND_DIMS, which keep the order of elements, and SHAPE."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clbackend.arguments import axis_index
from clbackend.errors import ShapeError
from clbackend.ir.free_elements import SizeRule
from clbackend.ir.quant import Quant
from clbackend.ir.sizes import is_free
from clbackend.ir.values import INT32, INT64, MAX_RANK, Array, DType, Shape, TensorType, Value
from clbackend.kernels.copy import View
from clbackend.kernels.work import Work, tabulated
from clbackend.ops.helpers.checks import require_dtype
from clbackend.ops.helpers.moving import copy_into, rearranged
from clbackend.ops.operator import Operator, Order
from clbackend.storable import storable


class _Relabel(Operator):
    only_moves = True
    takes_scores = True

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        yield copy_into(y, View.of(x))

    def fold(self, y: Value, x: Value) -> Array:
        return np.require(x.data, None, "C").reshape(y.shape)


class Identity(_Relabel):
    name = "identity"

    def configure(self, x: TensorType) -> TensorType:
        return x

    def before_transpose(self, order: Order) -> Operator | None:
        return self


@dataclass(frozen=True)
class Retag(_Relabel):
    """The same elements, with another quantization and layout."""

    name = "tensor"
    takes_blocks = True
    quant: Quant | None
    layout: str | None = None

    def configure(self, x: TensorType) -> TensorType:
        return TensorType(x.shape, x.dtype, self.quant, self.layout)


@dataclass(frozen=True)
class Reshape(_Relabel):
    name = "reshape"
    free_options = ("shape",)
    shape: Shape

    def configure(self, x: TensorType) -> TensorType:
        shape = self.shape
        if len(shape) > MAX_RANK:
            raise ShapeError(f"{self.name}: the shape has rank {len(shape)}, and the limit is {MAX_RANK}")
        if shape.count(-1) > 1 or any(it < -1 for it in shape):
            raise ShapeError(f"{self.name}: shape {shape} may hold one -1, and no other negative length")
        if -1 in shape:
            # Where both sides are empty, the lengths that are not 0 decide, as in the reference.
            known = math.prod(length for length in shape if length > 0)
            total = math.prod(filter(None, x.shape)) if 0 in shape else x.size
            shape = tuple(total // known if length == -1 else length for length in shape)
        if math.prod(shape) != x.size:
            raise ShapeError(f"{self.name}: the {x.size} elements of {x} do not fill shape {self.shape}")
        return rearranged(self.name, x, shape)


@dataclass(frozen=True)
class Squeeze(_Relabel):
    name = "squeeze"
    axes: tuple[int, ...] | None = None  # None drops every axis of length 1.

    def configure(self, x: TensorType) -> TensorType:
        dropped = {axis for axis, length in enumerate(x.shape) if length == 1}
        if self.axes is not None:
            named = {axis_index(self.name, axis, len(x.shape)) for axis in self.axes}
            if named - dropped:
                raise ShapeError(f"{self.name}: axis {min(named - dropped)} of {x.shape} must have length 1")
            dropped = named
        return rearranged(self.name, x, [it for axis, it in enumerate(x.shape) if axis not in dropped])


@dataclass(frozen=True)
class ExpandDims(_Relabel):
    name = "expand_dims"
    axis: int

    def configure(self, x: TensorType) -> TensorType:
        axis = axis_index(self.name, self.axis, len(x.shape) + 1)
        return rearranged(self.name, x, (*x.shape[:axis], 1, *x.shape[axis:]))


@dataclass(frozen=True)
class ShapeOf(Operator):
    """Holds the shape itself and reads no tensor, so that it folds. An input only says where it runs."""

    name = "shape"
    free_options = ("lengths",)
    takes_scores = True
    has_free_options = False  # Its own folding leaves them free.
    lengths: Shape
    dtype: DType = INT32

    def configure(self, *_: TensorType) -> TensorType:
        result = TensorType((len(self.lengths),), self.dtype)
        require_dtype(self.name, "the result", result, (INT32, INT64))
        return result

    def fold(self, y: Value, *_: Value) -> Array | None:
        return None if any(map(is_free, self.lengths)) else np.array(self.lengths, self.dtype)

    def size_rule(self, y: Value, *_: Value) -> SizeRule:
        return lambda *_: self.lengths

    def lower(self, y: Value, *_: Value) -> Iterator[Work]:
        yield copy_into(y, View.of(tabulated(y.type, _as_array, self.dtype, *self.lengths)))


@storable
def _as_array(dtype: DType, *lengths: int) -> Array:
    return np.array(lengths, dtype)
