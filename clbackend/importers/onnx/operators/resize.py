"""Readers of Resize and Upsample. The host tabulates each axis's sources and weights, from lengths alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

from clbackend.errors import ShapeError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.importers.onnx.operators.windows import as_pair, on_image
from clbackend.ir.dtypes import integer_range, kind_of
from clbackend.ir.sizes import Length, Size, computed, example_of, is_free, larger, reaches, smaller
from clbackend.ir.values import BOOL, FLOAT32, INT32, Array, DType, Shape, Value
from clbackend.ops.builder import as_value
from clbackend.ops.movement.gather import Gather
from clbackend.ops.nn.resize import Resample
from clbackend.ops.nn.resize_axis import (
    COORDINATES,
    ROUNDINGS,
    ResizeAxis,
    bits_of,
    rounded_length,
    scale_of,
    scaled_length,
    stretch,
)
from clbackend.ops.reductions.cumsum import Cumsum

# Below the point, in the weights that ONNX Runtime gives bytes.
_ANTIALIAS_BITS = 22
_CHANNELS_LAST_BITS = 10
_ONE, _INFINITY = bits_of(1), bits_of(math.inf)


class _Change(NamedTuple):
    length: Length
    outputs: Length
    rule: ResizeAxis | Size  # It is free where its scale is.

    def table(
        self, node: OnnxNode, rest: Shape, dtype: DType, method: Callable[..., Array], *options: int
    ) -> Value:
        """By a method of the rule. Its shape is the outputs, and then `rest`."""
        return node.table(
            (self.outputs, *rest), dtype, method, self.rule, self.length, self.outputs, *options
        )


_Changes = Mapping[int, _Change]  # By axis.
_Targets = tuple[Sequence[Length], Sequence[Length | None]]  # Each new length, and the bits of any scale.


def _targets(node: OnnxNode, lengths: Shape) -> _Targets:
    position = 1 if node.opset < 11 else 2
    given = node.optional(position)
    if (
        scales := node.elements(given, keeps_floats_free=True)
        if given and given.size
        else node.numbers(position, "scales")
    ):
        return _by_scales(lengths, scales)
    if len(outputs := node.required(3)) != len(lengths):
        raise ShapeError(f"sizes {outputs} must be {len(lengths)} numbers")
    policy = node.choice("keep_aspect_ratio_policy", ("stretch", "not_larger", "not_smaller"), "stretch")
    if policy == "stretch":
        return outputs, [None] * len(lengths)
    if any(it < 0 for it in outputs):
        raise ShapeError(f"sizes {outputs} must not be negative")
    stretches = [computed(stretch, *it) for it in zip(lengths, outputs, strict=True)]
    scale = reduce(smaller if policy == "not_larger" else larger, stretches)  # Bits order as their floats do.
    return _unless_kept(
        lengths, [computed(rounded_length, scale, it, at_least=0) for it in lengths], [scale] * len(lengths)
    )


def _by_scales(lengths: Shape, scales: Sequence[Any]) -> _Targets:
    all_bits = [it if is_free(it) else bits_of(it) for it in scales]
    if len(scales) != len(lengths) or not all(0 < it < _INFINITY for it in all_bits):
        shown = [float(scale_of(example_of(it))) for it in all_bits]
        raise ShapeError(f"scales {shown} must be {len(lengths)} positive numbers")
    outputs = [
        length * int(scale)
        if not is_free(scale) and scale % 1 == 0
        else computed(scaled_length, bits, length, at_least=0)
        for scale, bits, length in zip(scales, all_bits, lengths, strict=True)
    ]
    may_stay = all(is_free(it) or 1 <= it < 2 for it in scales)
    return _unless_kept(lengths, outputs, all_bits) if may_stay else (outputs, all_bits)


def _unless_kept(lengths: Shape, outputs: Sequence[Length], scales: Sequence[Length]) -> _Targets:
    """As in ONNX Runtime, a tensor that keeps its shape is copied."""
    is_changed = reaches(sum((new - old) * (new - old) for new, old in zip(outputs, lengths, strict=True)), 1)
    return outputs, [_ONE + is_changed * (it - _ONE) for it in scales]


def _changes(node: OnnxNode, x: Value, mode: str, coordinates: str) -> _Changes:
    axes = node.axes(node.option("axes") or range(len(x.shape)), len(x.shape))
    region = node.required(1) if coordinates == "tf_crop_and_resize" else [0] * len(axes) + [1] * len(axes)
    unscaled = ResizeAxis(
        mode,
        coordinates,
        node.choice("nearest_mode", (None, *ROUNDINGS)),
        scale=None,
        antialias=bool(node.option("antialias")),
        excludes_outside=bool(node.option("exclude_outside")),
        cubic=node.option("cubic_coeff_a", 0),
    )
    is_exact, changes = mode == "nearest" or kind_of(x.dtype) == "f", {}
    targets = _targets(node, tuple(x.shape[it] for it in axes))
    each = zip(axes, *targets, region[: len(axes)], region[len(axes) :], strict=True)
    for axis, outputs, scale, start, end in each:
        rule, length = replace(unscaled, region=(start, end)), x.shape[axis]
        difference = outputs - length if scale is None else scale - _ONE
        # Which axes change decides how integers are blended, and whether an image has its own kernel.
        if (is_exact and axis >= 2 and is_free(difference)) or difference:
            scaled = rule if scale is None else computed(ResizeAxis.with_scale, rule, scale)
            changes[axis] = _Change(length, outputs, scaled)
    return changes


def _or_unchanged(changes: _Changes, x: Value, axis: int, mode: str) -> _Change:
    return changes.get(axis, _Change(x.shape[axis], x.shape[axis], ResizeAxis(mode)))


def _is_channels_last(x: Value, changes: _Changes) -> bool:
    """ONNX Runtime has other kernels for such an image."""
    return len(x.shape) == 4 and 1 in changes and 3 not in changes


def _after(x: Value, axis: int) -> Shape:
    """With these last lengths, a table broadcasts along that axis of the result."""
    return (1,) * (len(x.shape) - axis - 1)


def _picked(node: OnnxNode, x: Value, axis: int, change: _Change, is_upper: bool = False) -> Value:
    return node.apply(Gather(axis), x, change.table(node, (), INT32, ResizeAxis.side, int(is_upper)))


def _filtered(node: OnnxNode, x: Value, axis: int, change: _Change, mode: str) -> Value:
    """Along one axis. Antialiased integers are rounded after each."""
    length, outputs, rule = change
    taps: Length = ResizeAxis(mode).taps(1, 1)
    if node.option("antialias"):
        taps = computed(ResizeAxis.taps, rule, length, outputs, at_least=2)
    near = node.apply(Gather(axis), x, change.table(node, (taps,), INT32, ResizeAxis.sources))
    if is_bytes := x.dtype.itemsize == 1:
        weights = change.table(
            node, (taps, *_after(x, axis)), INT32, ResizeAxis.whole_weights, _ANTIALIAS_BITS
        )
    else:
        weights = change.table(node, (taps, *_after(x, axis)), FLOAT32, ResizeAxis.weights)
    terms = node.compute("mul", node.cast(near, weights.dtype), weights)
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
        change, earlier, corners = _or_unchanged(changes, x, axis, "linear"), corners, []
        for is_upper in (False, True):
            own = change.table(node, _after(x, axis), dtype, ResizeAxis.side_weights, int(is_upper), bits)
            corners += [
                (_picked(node, it, axis, change, is_upper), [*weights, own]) for it, weights in earlier
            ]
    terms = (
        reduce(partial(node.compute, "mul"), [*weights, node.cast(corner, dtype)])
        for corner, weights in corners
    )
    total = reduce(partial(node.compute, "add"), terms)
    return node.compute("div", total, 4**bits) if bits else total


def _on_kernel(node: OnnxNode, x: Value, changes: _Changes, mode: str) -> Value:
    spatial = [_or_unchanged(changes, x, axis, mode) for axis in range(2, len(x.shape))]
    rules = [ResizeAxis(mode), *(it.rule for it in spatial)][-2:]
    samplers = tuple(computed(ResizeAxis.sampler, it) for it in rules)
    operator = Resample(as_pair([it.outputs for it in spatial]), rules=samplers)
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
    for axis, change in sorted(changes.items(), reverse=True):
        x = _picked(node, x, axis, change) if mode == "nearest" else _filtered(node, x, axis, change, mode)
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
    for axis, change in changes.items() if coordinates == "tf_crop_and_resize" else ():
        is_outside = change.table(node, _after(x, axis), BOOL, ResizeAxis.is_outside)
        y = node.choose(is_outside, node.option("extrapolation_value"), y)
    return y


READERS: dict[str, Reader] = {"Resize": _resize, "Upsample": _resize}
