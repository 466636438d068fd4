"""RESIZE_BILINEAR and RESIZE_NEAREST_NEIGHBOR. Coordinates follow the reference's own arithmetic."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from clbackend.errors import ShapeError
from clbackend.fixedpoint import round_half_away
from clbackend.ir.values import FLOAT32, INT32, INT64, Array, DType, Shape, TensorType, Value
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.expression import Result
from clbackend.kernels.resize import FRACTION_BITS, Resize, ResizedAxis, Sampler, Sampling
from clbackend.kernels.work import Work
from clbackend.ops.elementwise.base import CONVERTIBLE
from clbackend.ops.helpers.images import ImageOperator
from clbackend.ops.helpers.windows import Pair, Sides
from clbackend.storable import storable

_LONGEST_SIDE = 2**20  # The host tabulates each output row and column.


def check_sides(owner: str, name: str, size: Shape) -> None:
    if len(size) != 2 or not all(1 <= side <= _LONGEST_SIDE for side in size):
        raise ShapeError(
            f"{owner}: {name} {size[:8]} must be (height, width), each from 1 to {_LONGEST_SIDE:,}"
        )


@dataclass(frozen=True)
class Resizing(ImageOperator):
    free_options = ("size",)
    size: Shape
    align_corners: bool = False
    half_pixel_centers: bool = False

    @abstractmethod
    def sampler(self, dtype: DType, axis: int) -> Sampler: ...

    def out_size(self, x: TensorType) -> Sides:
        check_sides(self.name, "size", self.size)
        if 0 in x.shape[1:3]:
            raise ShapeError(f"{self.name}: an image of shape {x.shape} has no pixel to sample")
        return self.size[0], self.size[1]

    def axes(self, source: Sides, dtype: DType) -> tuple[ResizedAxis, ResizedAxis]:
        """For an image of that height and width."""
        rows, columns = (ResizedAxis(source[it], self.size[it], self.sampler(dtype, it)) for it in (0, 1))
        return rows, columns

    def lower_nhwc(self, y: Value, x: Value) -> Iterator[Work]:
        rows, columns = self.axes((x.shape[1], x.shape[2]), x.dtype)
        if rows.is_identity and columns.is_identity:
            yield Copy(View.of(x), View.of(y))
        else:
            yield Resize(y, Result(x.dtype), x, x.shape[0], x.shape[3], rows, columns)

    def _ratio(self, length: int, outputs: int) -> Pair:
        return (length - 1, outputs - 1) if self.align_corners and outputs > 1 else (length, outputs)

    def _centers(self, length: int, outputs: int) -> Array:
        numerator, denominator = np.array(self._ratio(length, outputs), FLOAT32)
        positions = np.arange(outputs, dtype=FLOAT32) + np.float32(self.half_pixel_centers / 2)
        return np.asarray(positions * (numerator / denominator))


@dataclass(frozen=True, kw_only=True)
class Resample(Resizing):
    """With the caller's own rule for each axis, a function of its length and its number of outputs."""

    name = "resize"
    dtypes = CONVERTIBLE
    rules: tuple[Sampler, ...]

    def sampler(self, dtype: DType, axis: int) -> Sampler:
        return self.rules[axis]


@storable
class ResizeNearestNeighbor(Resizing):
    name = "resize_nearest_neighbor"
    dtypes = CONVERTIBLE

    def sampler(self, dtype: DType, axis: int) -> Sampler:
        return replace(self, size=()).sampling

    def sampling(self, length: int, outputs: int) -> Sampling:
        centers = self._centers(length, outputs)
        nearest = round_half_away(centers) if self.align_corners else np.floor(centers)
        inputs = np.minimum(nearest.astype(INT64), length - 1)
        return Sampling(inputs, inputs)


@storable
class ResizeBilinear(Resizing):
    name = "resize_bilinear"

    def out_size(self, x: TensorType) -> Sides:
        if self.align_corners and self.half_pixel_centers:
            raise ShapeError(f"{self.name}: align_corners and half_pixel_centers exclude each other")
        return super().out_size(x)

    def sampler(self, dtype: DType, axis: int) -> Sampler:
        return partial(replace(self, size=()).sampling, dtype=dtype)

    def sampling(self, length: int, outputs: int, dtype: DType) -> Sampling:
        # Signed integers are interpolated in fixed point, but uint8 in float32.
        if dtype.kind == "i":
            (numerator, denominator), one = self._ratio(length, outputs), 1 << FRACTION_BITS
            scale = (one * numerator + denominator // 2) // denominator
            positions = (
                np.arange(outputs, dtype=INT64) * scale + (scale // 2 - one // 2) * self.half_pixel_centers
            )
            # The rounded scale can carry a position past the last input, where the reference reads astray.
            lower, fraction = np.divmod(np.clip(positions, 0, (length - 1) * one), one)
            fraction = fraction.astype(INT32)
        else:
            positions = self._centers(length, outputs) - np.float32(self.half_pixel_centers / 2)
            lower = np.clip(np.floor(positions).astype(INT64), 0, length - 1)
            fraction = positions - lower.astype(FLOAT32)
            if (
                dtype == FLOAT32
            ):  # Before the first input, a weight above 1 would overflow the largest floats.
                fraction = np.maximum(fraction, 0, dtype=FLOAT32)
        # Giving the next input a weight of 0 makes for longer runs, but a float could be infinite.
        reaches_next = fraction > 0 if dtype == FLOAT32 else fraction >= 0
        return Sampling(lower, np.minimum(lower + reaches_next, length - 1), fraction)
