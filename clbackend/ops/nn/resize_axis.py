"""Where each output of a resize lies along one axis, and what it takes from the inputs around it.

All is float32, in ONNX Runtime's order of operations: a last bit decides which pixel is the nearest.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from clbackend.fixedpoint import round_half_away
from clbackend.ir.values import FLOAT32, FLOAT64, INT64, Array
from clbackend.kernels.resize import Sampling
from clbackend.storable import storable

COORDINATES = (
    *("align_corners", "asymmetric", "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel"),
    *("tf_crop_and_resize", "tf_half_pixel_for_nn"),
)
_NEAR_TIE = np.float32(1e-6)


def bits_of(scale: float) -> int:
    """A scale goes by the bits of its float32, which may be a free size."""
    return int(np.float32(scale).view(np.uint32))


def scale_of(bits: int) -> np.float32:
    return np.uint32(bits).view(np.float32)


@storable
def scaled_length(bits: int, length: int) -> int:
    return int(scale_of(bits) * np.float32(length))


@storable
def rounded_length(bits: int, length: int) -> int:
    return int(round_half_away(np.asarray(scale_of(bits) * np.float32(length))))


@storable
def stretch(length: int, outputs: int) -> int:
    """The bits of that scale."""
    return bits_of(float(np.float32(outputs) / np.float32(length)))


def _nearest(at_tie: Callable[[Array], Array], centers: Array) -> Array:
    is_tie = np.abs(centers - np.floor(centers) - 0.5) <= _NEAR_TIE
    return np.where(is_tie, at_tie(centers), np.rint(centers))


ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": partial(_nearest, np.floor),
    "round_prefer_ceil": partial(_nearest, np.ceil),
    "floor": np.floor,
    "ceil": np.ceil,
}


@storable
@dataclass(frozen=True)
class ResizeAxis:
    """The methods take the axis's length and its number of outputs. A scale of 1 leaves it as it is."""

    mode: str
    coordinates: str = "asymmetric"
    rounding: str | None = None  # None before opset 11.
    scale: float | None = 1  # None where it follows from the lengths.
    region: tuple[float, float] = (0, 1)
    antialias: bool = False
    excludes_outside: bool = False
    cubic: float = 0

    @storable
    def with_scale(self, bits: int) -> ResizeAxis:
        return replace(self, scale=float(scale_of(bits)))

    @storable
    def sampler(self) -> Callable[[int, int], Sampling]:
        return self.sampling

    def ratio(self, length: int, outputs: int) -> np.float32:
        return np.float32(outputs) / np.float32(length) if self.scale is None else np.float32(self.scale)

    def centers(self, length: int, outputs: int) -> Any:
        at, scale = np.arange(outputs, dtype=FLOAT32), self.ratio(length, outputs)
        start, end, whole, last = np.array([*self.region, length, length - 1], FLOAT32)
        if scale == 1:
            return at
        match self.coordinates:
            case "asymmetric":
                return at / scale
            case "align_corners":
                return at * last / np.float32(max(outputs - 1, 1))
            case "tf_half_pixel_for_nn":
                return (at + 0.5) / scale
            case "half_pixel_symmetric":
                offset = whole / np.float32(2) * (np.float32(1) - np.float32(outputs) / (scale * whole))
                return (offset + (at.astype(FLOAT64) + 0.5) / scale - 0.5).astype(FLOAT32)
            case "tf_crop_and_resize" if outputs > 1:
                return start * last + at * (end - start) * last / np.float32(outputs - 1)
            case "tf_crop_and_resize":
                return at + (start + end) / np.float32(2) * last
            case "pytorch_half_pixel" if outputs == 1:
                return at
        return (at + 0.5) / scale - 0.5

    def sampling(self, length: int, outputs: int) -> Sampling:
        centers = self.centers(length, outputs)
        if self.mode == "nearest":
            rounding = self.rounding or ("ceil" if self.ratio(length, outputs) < 1 else "floor")
            nearest = np.clip(ROUNDINGS[rounding](centers), 0, length - 1).astype(INT64)
            return Sampling(nearest, nearest)
        centers = np.clip(centers, 0, length - 1)
        lower = centers.astype(INT64)
        return Sampling(lower, lower + (centers > lower), (centers - lower).astype(FLOAT32))

    @storable
    def side(self, length: int, outputs: int, is_upper: bool) -> Array:
        """The input that `sampling` starts each output from, or the next one."""
        return np.asarray(np.minimum(self.sampling(length, outputs).lower + is_upper, length - 1))

    @storable
    def side_weights(self, length: int, outputs: int, is_upper: bool, bits: int) -> Array:
        """Floats, or with `bits` integers that have so many of them below the point."""
        centers = np.clip(self.centers(length, outputs), 0, length - 1)
        own, other = (self.side(length, outputs, it) for it in (is_upper, not is_upper))
        if bits:
            centers, own, other = (centers * 2**bits).astype(INT64), own << bits, other << bits
        return np.asarray(np.where(own == other, 2**bits / 2, np.abs(centers - other.astype(centers.dtype))))

    @storable
    def taps(self, length: int, outputs: int) -> int:
        return 2 * math.ceil(self._reach(length, outputs))

    @storable
    def sources(self, length: int, outputs: int) -> Array:
        return np.clip(self._neighbours(length, outputs), 0, length - 1)

    @storable
    def weights(self, length: int, outputs: int) -> Array:
        """Of `sources`. Those beyond an edge count for the input at the edge, unless they are excluded."""
        neighbours, a = self._neighbours(length, outputs), np.float32(self.cubic)
        offsets = neighbours.astype(FLOAT32) - self._middles(length, outputs)[:, None] + 0.5
        gap = np.abs(offsets * (np.float32(1) / self._widening(length, outputs)))
        near, far = ((a + 2) * gap - (a + 3)) * gap * gap + 1, (((gap - 5) * gap + 8) * gap - 4) * a
        weights = (
            np.maximum(1 - gap, 0) if self.mode == "linear" else np.where(gap < 1, near, far * (gap < 2))
        )
        if self.antialias:  # The window's ends are rounded by themselves, and may cut off a tiny weight.
            middles, reach = self._middles(length, outputs)[:, None], self._reach(length, outputs)
            first, end = np.floor(middles - reach + 0.5), np.floor(middles + reach + 0.5)
            weights *= (neighbours >= first) & (neighbours < end)
        if self.excludes_outside:
            weights *= (neighbours >= 0) & (neighbours < length)
        totals = np.cumsum(weights, axis=1)[:, -1:]  # In order, as a plain sum is not.
        sources = self.sources(length, outputs)
        folded, (rows, taps) = weights * (sources == neighbours), np.nonzero(sources != neighbours)
        places = np.clip(sources - neighbours[:, :1], 0, weights.shape[1] - 1)
        np.add.at(folded, (rows, places[rows, taps]), weights[rows, taps])
        return np.asarray(folded * (1 / np.where(totals, totals, 1)))

    @storable
    def whole_weights(self, length: int, outputs: int, bits: int) -> Array:
        """With so many bits below the point."""
        return round_half_away(self.weights(length, outputs) * 2**bits)

    @storable
    def is_outside(self, length: int, outputs: int) -> Array:
        centers = self.centers(length, outputs)
        return np.asarray((centers < 0) | (centers > length - 1))

    def _widening(self, length: int, outputs: int) -> np.float32:
        one, is_narrowed = np.float32(1), self.antialias and outputs < length
        return max(one / self.ratio(length, outputs), one) if is_narrowed else one

    def _reach(self, length: int, outputs: int) -> np.float32:
        return np.float32(1 if self.mode == "linear" else 2) * self._widening(length, outputs)

    def _middles(self, length: int, outputs: int) -> Any:
        """Centers, from the first input's edge. An antialiased axis that keeps its length is copied."""
        is_copied = self.antialias and length == outputs
        return (np.arange(outputs, dtype=FLOAT32) if is_copied else self.centers(length, outputs)) + 0.5

    def _neighbours(self, length: int, outputs: int) -> Array:
        taps = self.taps(length, outputs)
        below = np.floor(self._middles(length, outputs) - 0.5).astype(INT64)
        return np.asarray(below[:, None] + np.arange(taps) - taps // 2 + 1)
