"""TILE, BROADCAST_TO and FILL."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from clbackend.errors import ShapeError
from clbackend.ir.sizes import is_free
from clbackend.ir.values import Array, Shape, TensorType, Value
from clbackend.kernels.copy import View
from clbackend.kernels.work import Work
from clbackend.ops.helpers.moving import (
    copy_into,
    is_worth_folding,
    rearranged,
    require_lengths,
    require_one_per_axis,
    require_single,
)
from clbackend.ops.operator import Operator


class _Repeat(Operator):
    only_moves = True

    def fold(self, y: Value, x: Value) -> Array | tuple[Array, ...] | None:
        return super().fold(y, x) if is_worth_folding(y, x) else None


@dataclass(frozen=True)
class Tile(_Repeat):
    name = "tile"
    free_options = ("multiples",)
    multiples: Shape

    def configure(self, x: TensorType) -> TensorType:
        require_one_per_axis(self.name, "multiples", self.multiples, x)
        require_lengths(self.name, "multiples", self.multiples)
        shape = [length * times for length, times in zip(x.shape, self.multiples, strict=True)]
        return rearranged(self.name, x, shape, same_axes=True)

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        once = tuple(it for length in x.shape for it in (1, length))
        repeated = tuple(it for pair in zip(self.multiples, x.shape, strict=True) for it in pair)
        yield copy_into(y, View.of(x).reshape(once).broadcast_to(repeated))


@dataclass(frozen=True)
class BroadcastTo(_Repeat):
    name = "broadcast_to"
    free_options = ("shape",)
    shape: Shape

    def configure(self, x: TensorType) -> TensorType:
        require_lengths(self.name, "shape", self.shape)
        aligned = zip(reversed(x.shape), reversed(self.shape), strict=False)
        # A static 1 fits anything, so the length that it is to have need not be asked whether it is 1 too.
        asked = ((length, wanted) for length, wanted in aligned if is_free(length) or length != 1)
        if len(x.shape) > len(self.shape) or any(length not in (wanted, 1) for length, wanted in asked):
            raise ShapeError(f"{self.name}: shape {x.shape} does not broadcast to {self.shape}")
        return rearranged(self.name, x, self.shape, same_axes=len(x.shape) == len(self.shape))

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        yield copy_into(y, View.of(x).broadcast_to(y.shape))


@dataclass(frozen=True)
class Fill(_Repeat):
    name = "fill"
    free_options = ("shape",)
    shape: Shape

    def configure(self, value: TensorType) -> TensorType:
        require_lengths(self.name, "shape", self.shape)
        require_single(self.name, "the value", value)
        return rearranged(self.name, value, self.shape)

    def lower(self, y: Value, value: Value) -> Iterator[Work]:
        yield copy_into(y, View.of(value).reshape(()).broadcast_to(y.shape))
