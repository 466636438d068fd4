"""DEPTH_TO_SPACE and SPACE_TO_DEPTH: the same copy, in opposite directions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from clbackend.errors import ShapeError
from clbackend.ir.sizes import Length
from clbackend.ir.values import Shape, TensorType, Value
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.work import Work
from clbackend.ops.helpers.checks import require_rank
from clbackend.ops.helpers.moving import rearranged
from clbackend.ops.operator import Operator


@dataclass(frozen=True)
class _DepthMove(Operator):
    block: int

    def _lengths(self, x: TensorType) -> Shape:
        """Batch, height, width and channels, whatever the layout."""
        require_rank(self.name, "the input", x, 4)
        if self.block < 1:
            raise ShapeError(f"{self.name}: block_size {self.block} must be at least 1")
        return _as_nhwc(Value(x), x.layout).shape

    def _result(
        self, x: TensorType, batch: Length, height: Length, width: Length, channels: Length
    ) -> TensorType:
        shape = (batch, channels, height, width) if x.layout == "NCHW" else (batch, height, width, channels)
        return rearranged(self.name, x, shape, same_axes=True)

    def _matching_views(self, deep: Value, spatial: Value, layout: str | None) -> tuple[View, View]:
        block, cells, pixels = self.block, _as_nhwc(deep, layout), _as_nhwc(spatial, layout)
        _, height, width, _ = cells.shape
        cells = cells.split(3, (block, block, pixels.shape[3])).transpose((0, 1, 3, 2, 4, 5))
        return cells, pixels.split(2, (width, block)).split(1, (height, block))


class DepthToSpace(_DepthMove):
    name = "depth_to_space"

    def configure(self, x: TensorType) -> TensorType:
        batch, height, width, channels = self._lengths(x)
        if channels % self.block**2:
            raise ShapeError(
                f"{self.name}: {channels} channels must be divisible by the square of block_size {self.block}"
            )
        return self._result(x, batch, height * self.block, width * self.block, channels // self.block**2)

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        yield Copy(*self._matching_views(x, y, x.type.layout))


class SpaceToDepth(_DepthMove):
    name = "space_to_depth"

    def configure(self, x: TensorType) -> TensorType:
        batch, height, width, channels = self._lengths(x)
        if height % self.block or width % self.block:
            raise ShapeError(
                f"{self.name}: height {height} and width {width} must be divisible by block_size {self.block}"
            )
        return self._result(x, batch, height // self.block, width // self.block, channels * self.block**2)

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        cells, pixels = self._matching_views(y, x, x.type.layout)
        yield Copy(pixels, cells)


def _as_nhwc(value: Value, layout: str | None) -> View:
    return View.of(value).transpose((0, 2, 3, 1)) if layout == "NCHW" else View.of(value)
