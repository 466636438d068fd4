"""STABLEHLO_PAD, and STABLEHLO_REDUCE_WINDOW, which pads in the same way first."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from clbackend.errors import ShapeError
from clbackend.ir.sizes import Length
from clbackend.ir.values import Shape, TensorType, Value
from clbackend.kernels.work import Work
from clbackend.ops.helpers.checks import require_same_dtype
from clbackend.ops.helpers.moving import (
    rearranged,
    require_lengths,
    require_one_per_axis,
    require_same_quant,
    require_single,
)
from clbackend.ops.helpers.spreading import Spread, spread, spread_into, spread_shape
from clbackend.ops.operator import Operator
from clbackend.ops.reductions.reduce_window import ReduceWindow


@dataclass(frozen=True)
class StablehloPad(Operator):
    """`interior` elements go between neighbours. Then each edge is padded, or if negative, cropped."""

    name = "stablehlo_pad"
    free_options = ("low", "high")
    low: Shape
    high: Shape
    interior: Shape
    ignores_quant: bool = False  # A model may mix scales, since the reference lets it.

    def configure(self, x: TensorType, value: TensorType) -> TensorType:
        for role, entries in (("low", self.low), ("high", self.high), ("interior", self.interior)):
            require_one_per_axis(self.name, f"the {role} padding", entries, x)
        require_lengths(self.name, "the interior padding", self.interior)
        require_single(self.name, "the padding value", value)
        require_same_dtype(self.name, x, value)
        if not self.ignores_quant:
            require_same_quant(self.name, x, value)
        return rearranged(self.name, x, spread_shape(x.shape, self._spreads), same_axes=True)

    def lower(self, y: Value, x: Value, value: Value) -> Iterator[Work]:
        return spread_into(y, x, self._spreads, value)

    @property
    def _spreads(self) -> list[Spread]:
        edges = zip(self.low, self.high, self.interior, strict=True)
        return [Spread(low, high, gap + 1) for low, high, gap in edges]


@dataclass(frozen=True)
class StablehloReduceWindow(Operator):
    """Padding, and the gaps that `base_dilations` make, hold the initial value."""

    name = "stablehlo_reduce_window"
    reduction: ReduceWindow
    base_dilations: Shape
    padding: tuple[tuple[Length, Length], ...]

    def configure(self, x: TensorType, initial: TensorType) -> TensorType:
        require_one_per_axis(self.name, "base_dilations", self.base_dilations, x)
        require_one_per_axis(self.name, "padding", self.padding, x)
        if any(it < 1 for it in self.base_dilations):
            raise ShapeError(f"{self.name}: base_dilations {self.base_dilations} must be positive")
        padded = rearranged(self.name, x, spread_shape(x.shape, self._spreads), same_axes=True)
        return self.reduction.configure(padded, initial)

    def lower(self, y: Value, x: Value, initial: Value) -> Iterator[Work]:
        padded = yield from spread(self.name, x, self._spreads, initial)
        yield from self.reduction.lower(y, padded, initial)

    @property
    def _spreads(self) -> list[Spread]:
        return [Spread(*edges, step) for edges, step in zip(self.padding, self.base_dilations, strict=True)]
