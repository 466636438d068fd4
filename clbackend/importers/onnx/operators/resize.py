"""Readers of Resize and Upsample. The host tabulates each axis's sources and weights, from lengths alone."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from clbackend.errors import ShapeError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.importers.onnx.operators.windows import as_pair, on_image
from clbackend.ir.sizes import computed, is_free
from clbackend.ir.values import BOOL, FLOAT32, INT32, INT64, Array, Value
from clbackend.kernels.resize import Sampling
from clbackend.ops.movement.gather import Gather
from clbackend.ops.nn.resize import Resample

_COORDINATES = (
    *("align_corners", "asymmetric", "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel"),
    *("tf_crop_and_resize", "tf_half_pixel_for_nn"),
)
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda it: np.ceil(it - 0.5),
    "round_prefer_ceil": lambda it: np.floor(it + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


@dataclass(frozen=True)
class _Axis:
    """How one axis is resized. Each method takes its length and its number of outputs."""

    mode: str
    coordinates: str
    rounding: str | None  # None before opset 11.
    scale: float | None  # None where it follows from the lengths.
    region: tuple[float, float]
    antialias: bool
    excludes_outside: bool
    cubic: float

    def ratio(self, length: int, outputs: int) -> np.float32:
        return np.float32(outputs) / np.float32(length) if self.scale is None else np.float32(self.scale)

    def centers(self, length: int, outputs: int) -> Any:
        at, scale, last = (
            np.arange(outputs, dtype=FLOAT32),
            self.ratio(length, outputs),
            np.float32(length - 1),
        )
        start, end = np.float32(self.region[0]), np.float32(self.region[1])
        centered = (at + 0.5) / scale - 0.5
        match self.coordinates:
            case "asymmetric":
                return at / scale
            case "align_corners":
                return at * last / np.float32(max(outputs - 1, 1))
            case "tf_half_pixel_for_nn":
                return (at + 0.5) / scale
            case "half_pixel_symmetric":
                return centered + np.float32(length / 2 * (1 - outputs / (scale * length)))
            case "tf_crop_and_resize" if outputs > 1:
                return start * last + at * (end - start) * last / np.float32(outputs - 1)
            case "tf_crop_and_resize":
                return at + (start + end) / 2 * last
        return at if self.coordinates == "pytorch_half_pixel" and outputs == 1 else centered

    def sampling(self, length: int, outputs: int) -> Sampling:
        centers = self.centers(length, outputs)
        if self.mode == "nearest":
            rounding = self.rounding or ("ceil" if self.ratio(length, outputs) < 1 else "floor")
            nearest = np.clip(_ROUNDINGS[rounding](centers), 0, length - 1).astype(INT64)
            return Sampling(nearest, nearest)
        centers = np.clip(centers, 0, length - 1)
        lower = centers.astype(INT64)
        return Sampling(lower, lower + (centers > lower), (centers - lower).astype(FLOAT32))

    def taps(self, length: int, outputs: int) -> int:
        reach = (1 if self.mode == "linear" else 2) / self._narrowing(length, outputs)
        return 2 * math.ceil(reach)

    def sources(self, length: int, outputs: int) -> Array:
        return np.clip(self._neighbours(length, outputs), 0, length - 1)

    def weights(self, length: int, outputs: int) -> Array:
        neighbours, a = self._neighbours(length, outputs), self.cubic
        gap = np.abs(neighbours - self.centers(length, outputs)[:, None]) * self._narrowing(length, outputs)
        near, far = ((a + 2) * gap - (a + 3)) * gap**2 + 1, a * (((gap - 5) * gap + 8) * gap - 4)
        weights = (
            np.maximum(1 - gap, 0) if self.mode == "linear" else np.where(gap <= 1, near, far * (gap < 2))
        )
        if self.excludes_outside:
            weights *= (neighbours >= 0) & (neighbours < length)
        totals = weights.sum(axis=1, keepdims=True)
        return np.asarray(weights / np.where(totals, totals, 1))

    def is_outside(self, length: int, outputs: int) -> Array:
        centers = self.centers(length, outputs)
        return np.asarray((centers < 0) | (centers > length - 1))

    def _narrowing(self, length: int, outputs: int) -> float:
        return min(float(self.ratio(length, outputs)), 1) if self.antialias else 1

    def _neighbours(self, length: int, outputs: int) -> Array:
        taps = self.taps(length, outputs)
        return np.asarray(np.floor(self.centers(length, outputs))[:, None] + np.arange(taps) - taps // 2 + 1)


def _scaled_length(scale: float, length: int) -> int:
    return int(np.float32(scale) * np.float32(length))


def _targets(node: OnnxNode, x: Value, axes: list[int]) -> tuple[list[int], list[float | None]]:
    """The new length and the scale of each of `axes`."""
    scales, lengths = node.numbers(1 if node.opset < 11 else 2, "scales"), [x.shape[it] for it in axes]
    if scales:
        if len(scales) != len(axes) or not all(0 < it < math.inf for it in scales):
            raise ShapeError(f"scales {scales} must be {len(axes)} positive numbers")
        outputs = [
            length * int(it) if it % 1 == 0 else computed(partial(_scaled_length, it), length, at_least=0)
            for it, length in zip(scales, lengths, strict=True)
        ]
        return outputs, list(scales)
    if len(outputs := node.required(3)) != len(axes):
        raise ShapeError(f"sizes {outputs} must be {len(axes)} numbers")
    policy = node.choice("keep_aspect_ratio_policy", ("stretch", "not_larger", "not_smaller"), "stretch")
    if policy == "stretch":
        return outputs, [None] * len(axes)
    scale = (min if policy == "not_larger" else max)(a / b for a, b in zip(outputs, lengths, strict=True))
    return [int(scale * int(it) + 0.5) for it in lengths], [scale] * len(axes)


def _along_axis(node: OnnxNode, x: Value, axis: int, outputs: int, rule: _Axis) -> Value:
    sizes, after = (x.shape[axis], outputs), (1,) * (len(x.shape) - axis - 1)
    if rule.mode == "nearest":
        return node.apply(
            Gather(axis), x, node.table((outputs,), INT32, lambda *it: rule.sampling(*it).lower, *sizes)
        )
    shape = outputs, computed(rule.taps, *sizes, at_least=2) if rule.antialias else rule.taps(1, 1)
    near = node.apply(Gather(axis), x, node.table(shape, INT32, rule.sources, *sizes))
    terms = node.compute("mul", near, node.table((*shape, *after), FLOAT32, rule.weights, *sizes))
    return node.reshape(
        node.reduce("sum", terms, [axis + 1]), (*x.shape[:axis], outputs, *x.shape[axis + 1 :])
    )


def _resize(node: OnnxNode) -> Value:
    x = node.input(0)
    axes = node.axes(node.option("axes") or range(len(x.shape)), len(x.shape))
    mode = node.choice("mode", ("nearest", "linear", "cubic"))
    coordinates = node.choice("coordinate_transformation_mode", _COORDINATES, "asymmetric")
    is_cropped = coordinates == "tf_crop_and_resize"
    region = node.required(1) if is_cropped else [0] * len(axes) + [1] * len(axes)
    rule = partial(_Axis, mode, coordinates, node.choice("nearest_mode", (None, *_ROUNDINGS)))
    options = (
        bool(node.option("antialias")),
        bool(node.option("exclude_outside")),
        node.option("cubic_coeff_a", 0),
    )
    changed = {
        axis: (outputs, rule(scale, (start, end), *options))
        for axis, outputs, scale, start, end in zip(
            axes, *_targets(node, x, axes), region[: len(axes)], region[len(axes) :], strict=True
        )
        if is_free(outputs - x.shape[axis])
        or outputs != x.shape[axis]
        or scale not in (None, 1)
        or (start, end) != (0, 1)
    }
    y = x if mode == "nearest" else node.cast(node.computable(x), FLOAT32)
    is_plain = not is_cropped and (mode == "nearest" or (mode == "linear" and not any(options[:2])))
    if changed and is_plain and len(x.shape) in (3, 4) and min(changed) >= 2 and x.size:
        same = _Axis(mode, "asymmetric", "floor", 1, (0, 1), False, False, 0)
        size, rules = zip(
            *(changed.get(it, (x.shape[it], same)) for it in range(2, len(x.shape))), strict=True
        )
        operator = Resample(as_pair(size), rules=tuple(it.sampling for it in (same, *rules)[-2:]))
        y = on_image(node, y, partial(node.apply, operator))
    else:
        for axis, (outputs, how) in changed.items():
            y = _along_axis(node, y, axis, outputs, how)
    for axis, (outputs, how) in changed.items() if is_cropped else ():
        shape = outputs, *(1,) * (len(x.shape) - axis - 1)
        y = node.choose(
            node.table(shape, BOOL, how.is_outside, x.shape[axis], outputs),
            node.option("extrapolation_value"),
            y,
        )
    return y


READERS: dict[str, Reader] = {"Resize": _resize, "Upsample": _resize}
