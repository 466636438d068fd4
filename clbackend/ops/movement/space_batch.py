"""BATCH_TO_SPACE_ND and SPACE_TO_BATCH_ND: the same copies, in opposite directions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

from clbackend.errors import QuantizationError, ShapeError
from clbackend.ir.quant import zero_points_of
from clbackend.ir.sizes import Interval, Length
from clbackend.ir.values import TensorType, Value, ceil_div
from clbackend.kernels.copy import Copy, View, fill
from clbackend.kernels.work import Work
from clbackend.ops.operator import Operator

Edges = tuple[tuple[Length, Length], ...]


@dataclass(frozen=True)
class _BlockMove(Operator):
    only_moves = True
    free_options = ("given_edges",)
    edges_name: ClassVar[str]
    block: tuple[int, ...]
    given_edges: Edges | None = None

    @property
    def edges(self) -> Edges:
        return ((0, 0),) * len(self.block) if self.given_edges is None else self.given_edges

    def spatial_axes(self, x: TensorType) -> range:
        first = 2 if x.layout == "NCHW" else 1
        return range(first, first + len(self.block))

    def _check(self, x: TensorType) -> None:
        if not self.block or min(self.block) < 1:
            raise ShapeError(f"{self.name}: block_shape {self.block} must hold lengths of at least 1")
        if self.spatial_axes(x).stop > len(x.shape):
            raise ShapeError(
                f"{self.name}: shape {x.shape} has too few spatial axes for block_shape {self.block}"
            )
        if len(self.edges) != len(self.block) or any(it < 0 for pair in self.edges for it in pair):
            raise ShapeError(
                f"{self.name}: {self.edges_name} {self.edges} must be one pair for each of the "
                f"{len(self.block)} block axes, and not negative"
            )
        if x.quant is not None and x.quant.axis in (0, *self.spatial_axes(x)):
            raise QuantizationError(
                f"{self.name}: axis {x.quant.axis} is rearranged, so it must have one scale"
            )

    def _blocks(self, batched: Value, axes: range) -> View:
        """`batched` with each spatial axis followed by the block axis that interleaves into it."""
        count = len(self.block)
        view = View.of(batched).split(0, (*self.block, batched.shape[0] // math.prod(self.block)))
        order: list[int] = []
        for axis in range(len(batched.shape)):
            order += [count + axis, axis - axes.start] if axis in axes else [count + axis]
        return view.transpose(order)

    def _matching_views(self, batched: Value, spatial: Value) -> Iterator[tuple[View, View]]:
        axes = self.spatial_axes(spatial.type)
        per_axis = [
            list(_runs(before, before + spatial.shape[axis], block))
            for axis, block, (before, _) in zip(axes, self.block, self.edges, strict=True)
        ]
        for runs in itertools.product(*per_axis):
            blocks, plain = self._blocks(batched, axes), View.of(spatial)
            for index, (cells, phases) in enumerate(runs):
                axis = axes.start + 2 * index
                start = cells.start * self.block[index] + phases.start - self.edges[index][0]
                blocks = _select(blocks, axis, cells, phases)
                plain = plain.slice(axis, start, start + cells.size * phases.size)
                plain = plain.split(axis, (cells.size, phases.size))
            yield blocks, plain


class BatchToSpaceND(_BlockMove):
    name = "batch_to_space_nd"
    edges_name = "crops"

    def configure(self, x: TensorType) -> TensorType:
        self._check(x)
        shape = list(x.shape)
        shape[0], remainder = divmod(x.shape[0], math.prod(self.block))
        if remainder:
            raise ShapeError(
                f"{self.name}: batch {x.shape[0]} must be divisible by the product of the block {self.block}"
            )
        for axis, block, crops in zip(self.spatial_axes(x), self.block, self.edges, strict=True):
            shape[axis] = x.shape[axis] * block - sum(crops)
            if shape[axis] < 0:
                raise ShapeError(
                    f"{self.name}: crops {crops} exceed the length {x.shape[axis] * block} of axis {axis}"
                )
        return replace(x, shape=tuple(shape))

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        for blocks, plain in self._matching_views(x, y):
            yield Copy(blocks, plain)


class SpaceToBatchND(_BlockMove):
    name = "space_to_batch_nd"
    edges_name = "paddings"

    def configure(self, x: TensorType) -> TensorType:
        self._check(x)
        if x.quant is not None and x.quant.axis is not None and len(set(x.quant.zero_point)) > 1:
            raise QuantizationError(f"{self.name}: padding needs one zero point, not {x.quant.zero_point}")
        shape = [x.shape[0] * math.prod(self.block), *x.shape[1:]]
        for axis, block, paddings in zip(self.spatial_axes(x), self.block, self.edges, strict=True):
            shape[axis], remainder = divmod(x.shape[axis] + sum(paddings), block)
            if remainder:
                raise ShapeError(
                    f"{self.name}: axis {axis} has length {x.shape[axis]}, and with paddings {paddings} "
                    f"must be divisible by its block {block}"
                )
        return replace(x, shape=tuple(shape))

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        axes = self.spatial_axes(x.type)
        zero_point = 0 if x.quant is None else int(zero_points_of(x.quant)[0])
        for index, (axis, block, (before, after)) in enumerate(
            zip(axes, self.block, self.edges, strict=True)
        ):
            end = before + x.shape[axis]
            for cells, phases in (*_runs(0, before, block), *_runs(end, end + after, block)):
                yield fill(_select(self._blocks(y, axes), axis + index, cells, phases), zero_point)
        for blocks, plain in self._matching_views(y, x):
            yield Copy(plain, blocks)


def _runs(start: Length, stop: Length, block: int) -> Iterator[tuple[Interval, Interval]]:
    """Positions [start, stop) as at most three rectangles of (cells, phases): head, whole cells and tail."""
    head_end = min(ceil_div(start, block) * block, stop)
    tail_start = max(stop // block * block, head_end)
    for low, high in ((start, head_end), (head_end, tail_start), (tail_start, stop)):
        if low < high:
            yield (
                Interval(low // block, ceil_div(high, block)),
                Interval(int(low % block), int((high - 1) % block) + 1),
            )


def _select(blocks: View, axis: int, cells: Interval, phases: Interval) -> View:
    return blocks.slice(axis, cells.start, cells.stop).slice(axis + 1, phases.start, phases.stop)
