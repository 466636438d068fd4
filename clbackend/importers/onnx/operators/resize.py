"""Readers of Resize and Upsample. The host tabulates each axis's sources and weights, from lengths alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from clbackend.errors import ShapeError
from clbackend.fixedpoint import round_half_away
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.importers.onnx.operators.windows import as_pair, on_image
from clbackend.ir.dtypes import integer_range, kind_of
from clbackend.ir.sizes import Length, computed, fixed, is_free
from clbackend.ir.values import BOOL, FLOAT32, INT32, Array, DType, Value
from clbackend.ops.builder import as_value
from clbackend.ops.movement.gather import Gather
from clbackend.ops.nn.resize import Resample
from clbackend.ops.nn.resize_axis import COORDINATES, ROUNDINGS, ResizeAxis, scaled_length
from clbackend.ops.reductions.cumsum import Cumsum

# Below the point, in the weights that ONNX Runtime gives bytes.
_ANTIALIAS_BITS = 22
_CHANNELS_LAST_BITS = 10


class _Change(NamedTuple):
    outputs: Length
    rule: ResizeAxis


_Changes = Mapping[int, _Change]  # By axis.


def _targets(node: OnnxNode, x: Value, axes: list[int]) -> tuple[list[Length], list[float | None]]:
    """The new length and the scale of each of `axes`."""
    scales, lengths = node.numbers(1 if node.opset < 11 else 2, "scales"), [x.shape[it] for it in axes]
    if scales:
        if len(scales) != len(axes) or not all(0 < it < math.inf for it in scales):
            raise ShapeError(f"scales {scales} must be {len(axes)} positive numbers")
        outputs = [
            length * int(it) if it % 1 == 0 else computed(scaled_length, it, length, at_least=0)
            for it, length in zip(scales, lengths, strict=True)
        ]
        may_stay = all(1 <= it < 2 for it in scales)
        if may_stay and all(new <= old for new, old in zip(outputs, lengths, strict=True)):
            return lengths, [1] * len(axes)  # As in ONNX Runtime, a tensor that keeps its shape is copied.
        return outputs, list(scales)
    if len(outputs := node.required(3)) != len(axes):
        raise ShapeError(f"sizes {outputs} must be {len(axes)} numbers")
    policy = node.choice("keep_aspect_ratio_policy", ("stretch", "not_larger", "not_smaller"), "stretch")
    if policy == "stretch":
        return outputs, [None] * len(axes)
    old, new = (np.array(fixed(it), FLOAT32) for it in (lengths, outputs))
    scale = (min if policy == "not_larger" else max)(new / old)
    return [int(it) for it in round_half_away(scale * old)], [float(scale)] * len(axes)


def _changes(node: OnnxNode, x: Value, mode: str, coordinates: str) -> _Changes:
    axes = node.axes(node.option("axes") or range(len(x.shape)), len(x.shape))
    region = node.required(1) if coordinates == "tf_crop_and_resize" else [0] * len(axes) + [1] * len(axes)
    rule = partial(
        ResizeAxis,
        mode,
        coordinates,
        node.choice("nearest_mode", (None, *ROUNDINGS)),
        antialias=bool(node.option("antialias")),
        excludes_outside=bool(node.option("exclude_outside")),
        cubic=node.option("cubic_coeff_a", 0),
    )
    each = zip(axes, *_targets(node, x, axes), region[: len(axes)], region[len(axes) :], strict=True)

    def may_change(axis: int, outputs: Length) -> bool:
        """Which axes change decides how integers are blended, and whether an image has its own kernel."""
        is_exact = mode == "nearest" or kind_of(x.dtype) == "f"
        return (is_exact and axis >= 2 and is_free(outputs - x.shape[axis])) or outputs != x.shape[axis]

    return {
        axis: _Change(outputs, rule(scale, (start, end)))
        for axis, outputs, scale, start, end in each
        if scale not in (None, 1) or may_change(axis, outputs)
    }


def _or_unchanged(changes: _Changes, x: Value, axis: int, mode: str) -> _Change:
    return changes.get(axis, _Change(x.shape[axis], ResizeAxis(mode)))


def _is_channels_last(x: Value, changes: _Changes) -> bool:
    """ONNX Runtime has other kernels for such an image."""
    return len(x.shape) == 4 and 1 in changes and 3 not in changes


def _for_each_output(
    node: OnnxNode, x: Value, axis: int, outputs: Length, dtype: DType, function: Callable[[int, int], Array]
) -> Value:
    """A table that broadcasts along that axis of the result."""
    return node.table((outputs, *(1,) * (len(x.shape) - axis - 1)), dtype, function, x.shape[axis], outputs)


def _picked(
    node: OnnxNode, x: Value, axis: int, outputs: Length, sources: Callable[[int, int], Array]
) -> Value:
    return node.apply(Gather(axis), x, node.table((outputs,), INT32, sources, x.shape[axis], outputs))


def _filtered(node: OnnxNode, x: Value, axis: int, outputs: Length, rule: ResizeAxis) -> Value:
    """Along one axis. Antialiased integers are rounded after each."""
    sizes, after = (x.shape[axis], outputs), (1,) * (len(x.shape) - axis - 1)
    taps = computed(rule.taps, *sizes, at_least=2) if rule.antialias else rule.taps(1, 1)
    near = node.apply(Gather(axis), x, node.table((outputs, taps), INT32, rule.sources, *sizes))
    is_bytes = x.dtype.itemsize == 1
    dtype, weights = (
        (INT32, partial(rule.whole_weights, _ANTIALIAS_BITS)) if is_bytes else (FLOAT32, rule.weights)
    )
    terms = node.compute(
        "mul", node.cast(near, dtype), node.table((outputs, taps, *after), dtype, weights, *sizes)
    )
    if is_bytes:
        total = node.compute("add", node.reduce("sum", terms, [axis + 1]), 2 ** (_ANTIALIAS_BITS - 1))
        y = node.clip(node.compute("shift_right", total, _ANTIALIAS_BITS), *integer_range(x.dtype))
    elif x.dtype == FLOAT32:
        y = node.reduce("sum", terms, [axis + 1])
    else:  # The order of the sum decides near ties, which then go away from zero.
        total = node.part(node.apply(Cumsum(axis + 1), terms), axis + 1, taps - 1, 1)
        y = node.scaled(node.compute("sign", total), 0.5 - 2**-25, total)
    return node.reshape(node.cast(y, x.dtype), (*x.shape[:axis], outputs, *x.shape[axis + 1 :]))


def _blended_integers(node: OnnxNode, x: Value, changes: _Changes) -> Value:
    """The result is truncated, so every bit counts: corners are weighed and added in ONNX Runtime's order."""
    rank = len(x.shape)
    is_channels_last = _is_channels_last(x, changes)
    usual = range(1, 3) if is_channels_last else range(2 if rank > 3 else 0, rank)
    axes = sorted({*changes, *usual} if rank <= 5 else changes, reverse=True)
    bits = _CHANNELS_LAST_BITS if is_channels_last and len(axes) == 2 and x.dtype.itemsize == 1 else 0
    dtype, corners = INT32 if bits else FLOAT32, [(x, list[Value]())]
    for axis in axes:
        (outputs, rule), earlier, corners = _or_unchanged(changes, x, axis, "linear"), corners, []
        for is_upper in (False, True):
            side, weigh = partial(rule.side, is_upper), partial(rule.side_weights, is_upper, bits)
            own = _for_each_output(node, x, axis, outputs, dtype, weigh)
            corners += [(_picked(node, it, axis, outputs, side), [*weights, own]) for it, weights in earlier]
    terms = (
        reduce(partial(node.compute, "mul"), [*weights, node.cast(corner, dtype)])
        for corner, weights in corners
    )
    total = reduce(partial(node.compute, "add"), terms)
    return node.compute("div", total, 4**bits) if bits else total


def _on_kernel(node: OnnxNode, x: Value, changes: _Changes, mode: str) -> Value:
    spatial = [_or_unchanged(changes, x, axis, mode) for axis in range(2, len(x.shape))]
    rules = [ResizeAxis(mode), *(it.rule for it in spatial)][-2:]
    operator = Resample(as_pair([it.outputs for it in spatial]), rules=tuple(it.sampling for it in rules))
    return on_image(node, x, partial(node.apply, operator))


def _interpolated(node: OnnxNode, x: Value, changes: _Changes, mode: str) -> Value:
    is_antialiased = bool(node.option("antialias"))
    is_blend = mode == "linear" and not is_antialiased and not node.option("exclude_outside")
    if mode != "nearest":
        x = node.computable(x)
    if is_blend and x.dtype != FLOAT32:
        return _blended_integers(node, x, changes)
    if (is_blend or mode == "nearest") and len(x.shape) in (3, 4) and min(changes) >= 2:
        return _on_kernel(node, x, changes, mode)
    if mode != "nearest" and not is_antialiased:
        x = node.cast(x, FLOAT32)
    if mode == "cubic" and _is_channels_last(x, changes):
        changes = {axis: it for axis, it in changes.items() if it.outputs != x.shape[axis]}
    for axis, (outputs, rule) in sorted(changes.items(), reverse=True):
        if mode == "nearest":
            x = _picked(node, x, axis, outputs, partial(rule.side, False))
        else:
            x = _filtered(node, x, axis, outputs, rule)
    return x


def _resize(node: OnnxNode) -> Value:
    x, mode = node.input(0), node.choice("mode", ("nearest", "linear", "cubic"))
    coordinates = node.choice("coordinate_transformation_mode", COORDINATES, "asymmetric")
    if not (changes := _changes(node, x, mode, coordinates)):
        return x
    shape = tuple(_or_unchanged(changes, x, axis, mode).outputs for axis in range(len(x.shape)))
    if any(it < 0 for it in shape) or (not x.size and all(shape)):
        raise ShapeError(f"{x.type} cannot be resized to {list(shape)}")
    if not all(shape):
        return node.broadcast(as_value(0, x.dtype), shape)
    y = _interpolated(node, x, changes, mode)
    for axis, (outputs, rule) in changes.items() if coordinates == "tf_crop_and_resize" else ():
        is_outside = _for_each_output(node, x, axis, outputs, BOOL, rule.is_outside)
        y = node.choose(is_outside, node.option("extrapolation_value"), y)
    return y


READERS: dict[str, Reader] = {"Resize": _resize, "Upsample": _resize}
