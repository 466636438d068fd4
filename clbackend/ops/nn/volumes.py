"""CONV_3D and CONV_3D_TRANSPOSE, as two-dimensional convolutions.

A volume is [batch, depth, height, width, channels], and a *plane* is its image at one depth. The planes that
the depth taps read are gathered into the channels of one image, a few taps at a time.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from clbackend.errors import ShapeError, UnsupportedError
from clbackend.ir.sizes import Interval, Length, fixed, known_equal, larger, smaller
from clbackend.ir.values import FLOAT32, Shape, TensorType, Value, ceil_div
from clbackend.kernels.convolution import Convolution
from clbackend.kernels.copy import Copy, View, fill
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import Expression, Result, Scalar, primitive
from clbackend.kernels.window import Window
from clbackend.kernels.work import Work, as_scalar
from clbackend.limits import check_indexable
from clbackend.ops.helpers import checks
from clbackend.ops.helpers.accumulation import add_bias
from clbackend.ops.helpers.operands import made_dense
from clbackend.ops.helpers.requantize import activate_finitely, check_activation
from clbackend.ops.helpers.spreading import Spread, spread
from clbackend.ops.helpers.weighted import Geometry, sum_products
from clbackend.ops.helpers.windows import slide
from clbackend.ops.operator import Operator

Triple = tuple[int, int, int]  # For the depth, the height and the width.

# Gathering multiplies the input's memory by the number of taps, so both are bounded.
_MOST_TAPS_AT_ONCE = 5
_MOST_GATHERED_BYTES = 2**28
_LARGEST_TRANSPOSED_STRIDE = 2**15 - 1  # As for TRANSPOSE_CONV.


@dataclass(frozen=True)
class _DepthTaps:
    """For output plane o, the n-th of `taps` reads input plane `o * stride + first + n * spacing`."""

    taps: range
    outputs: Length
    first: Length
    stride: int
    spacing: int

    def in_runs(self, length: int) -> list[_DepthTaps]:
        return [
            replace(self, taps=self.taps[start : start + length], first=self.first + start * self.spacing)
            for start in range(0, len(self.taps), length)
        ]

    def within_input(self, planes: Length) -> Interval:
        """The outputs for which the first tap reads one of the input's `planes`, and not padding."""
        edges = (ceil_div(it - self.first, self.stride) for it in (0, planes))
        return Interval(*(smaller(larger(it, 0), self.outputs) for it in edges))


@dataclass(frozen=True)
class _VolumeFilter(Operator):
    first_parameter = 1
    weight_axes: ClassVar[Shape]  # They bring the weights to [filters, height, width, depth, channels].

    stride: Triple = (1, 1, 1)
    padding: str = "same"
    dilation: Triple = (1, 1, 1)
    activation: str | None = None

    def check_operands(self, x: TensorType, weights: TensorType, bias: TensorType | None) -> Length:
        """Returns the number of filters."""
        check_activation(self.name, self.activation)
        for role, tensor in (("the input", x), ("the weights", weights)):
            checks.require_dtype(self.name, role, tensor, [FLOAT32])
            checks.require_rank(self.name, role, tensor, 5)
        filters, *_, channels = (weights.shape[axis] for axis in self.weight_axes)
        if fixed(x.shape[-1:]) != (channels,) or not channels:
            raise ShapeError(
                f"{self.name}: the input has {x.shape[-1]} channels and the weights {channels}; "
                "they must be equal and positive"
            )
        if bias is not None:
            checks.require_dtype(self.name, "the bias", bias, [FLOAT32])
            if bias.size != filters or bias.shape[-1:] not in ((), (filters,)):
                raise ShapeError(f"{self.name}: the bias has shape {bias.shape}, for {filters} filters")
        sizes = {"kernel size": weights.shape[:3], "stride": self.stride, "dilation": self.dilation}
        for name, numbers in sizes.items():
            if min(numbers) < 1:
                raise ShapeError(f"{self.name}: {name} {numbers} must be at least 1")
        return filters

    def windows(self, size: Shape, taps: Shape) -> list[Window]:
        """Those of an ordinary convolution over a volume of `size`."""
        return [
            slide(self.name, (length, 1), (count, 1), (stride, 1), self.padding, (dilation, 1))[0]
            for length, count, stride, dilation in zip(
                size, fixed(taps), self.stride, self.dilation, strict=True
            )
        ]

    def finished(self, total: Expression, y: Value, bias: Value | None) -> Expression:
        return activate_finitely(add_bias(total, bias), y.type, self.activation)

    def along_depth(
        self, geometry: Geometry, y: Value, x: Value, weights: View, bias: Value | None, depth: Window
    ) -> Iterator[Work]:
        """Where only the depth has a window, a volume is an image with a plane in each row."""
        pixels, result = math.prod(x.shape[2:4]), Result(FLOAT32)
        geometry = partial(
            geometry, batch=x.shape[0], rows=depth, columns=Window(pixels, pixels), depth=x.shape[4]
        )
        dense = yield from made_dense(weights)
        yield sum_products(geometry, y, x, dense, result, self.finished(result, y, bias))

    def plane_by_plane(
        self, geometry: Geometry, y: Value, x: Value, weights: View, bias: Value | None, depth: _DepthTaps
    ) -> Iterator[Work]:
        """`geometry` has the windows within a plane. Each run of taps adds to the sums of those before."""
        batch, planes, *_, channels = x.shape
        # Zero padding times an infinite weight is NaN. Such sums are cleared, tap by tap.
        clears_padding = weights.value.is_constant and not np.isfinite(weights.value.data).all()
        runs = depth.in_runs(1 if clears_padding else _taps_at_once(x, depth))
        earlier = None
        for run in runs:
            images = yield from self._gathered(x, run)
            dense = yield from made_dense(weights.slice(3, run.taps.start, run.taps.stop, run.taps.step))
            complete = partial(geometry, batch=batch * run.outputs, depth=len(run.taps) * channels)
            result, share, sums = Result(FLOAT32), Value(y.type), y if run is runs[-1] else Value(y.type)
            total: Expression = share if clears_padding else result
            if earlier is not None:
                total = primitive("basic.add", FLOAT32, total, earlier)
            if sums is y:
                total = self.finished(total, y, bias)
            if clears_padding:
                yield sum_products(complete, share, images, dense, result, result)
                yield from _zeros_outside(View.of(share), run.within_input(planes))
                yield Map(sums, total)
            else:
                yield sum_products(complete, sums, images, dense, result, total)
            earlier = sums

    def _gathered(self, x: Value, depth: _DepthTaps) -> Generator[Work, None, Value]:
        batch, planes, height, width, channels = x.shape
        if known_equal((len(depth.taps), depth.stride, depth.first, depth.outputs), (1, 1, 0, planes)):
            return x
        images = Value(TensorType((batch, depth.outputs, height, width, len(depth.taps), channels), FLOAT32))
        check_indexable(self.name, images.type)
        for index, tap in enumerate(depth.in_runs(1)):
            target, inside = View.of(images).slice(4, index, index + 1), tap.within_input(planes)
            yield from _zeros_outside(target, inside)
            if inside.size:
                source = View.of(x).split(4, (1, channels))
                source = source.slice(1, tap.first + inside.start * tap.stride, None, tap.stride)
                yield Copy(source.slice(1, 0, inside.size), target.slice(1, *inside))
        return images


def _taps_at_once(x: Value, depth: _DepthTaps) -> int:
    tap_bytes = x.shape[0] * depth.outputs * math.prod(x.shape[2:]) * FLOAT32.itemsize
    counts = range(min(len(depth.taps), _MOST_TAPS_AT_ONCE), 1, -1)
    return next((it for it in counts if it * tap_bytes <= _MOST_GATHERED_BYTES), 1)


def _zeros_outside(volume: View, planes: Interval) -> list[Work]:
    return [fill(volume.slice(1, 0, planes.start), 0), fill(volume.slice(1, planes.stop, None), 0)]


@dataclass(frozen=True)
class Conv3D(_VolumeFilter):
    """Weights are [depth, height, width, channels, filters]."""

    name = "conv_3d"
    weight_axes = (4, 1, 2, 0, 3)

    def configure(self, x: TensorType, weights: TensorType, bias: TensorType | None = None) -> TensorType:
        filters = self.check_operands(x, weights, bias)
        windows = self.windows(x.shape[1:4], weights.shape[:3])
        return TensorType((x.shape[0], *(it.outputs for it in windows), filters), FLOAT32)

    def lower(self, y: Value, x: Value, weights: Value, bias: Value | None = None) -> Iterator[Work]:
        depth, rows, columns = self.windows(x.shape[1:4], weights.shape[:3])
        view = View.of(weights).transpose(self.weight_axes)
        geometry = partial(Convolution, filters=int(y.shape[4]))
        if _are_single_pixels(rows, columns):
            return self.along_depth(geometry, y, x, view, bias, depth)
        taps = _DepthTaps(range(depth.taps), depth.outputs, -depth.before, depth.stride, depth.dilation)
        return self.plane_by_plane(partial(geometry, rows=rows, columns=columns), y, x, view, bias, taps)


@dataclass(frozen=True)
class Conv3DTranspose(_VolumeFilter):
    """Weights are [depth, height, width, filters, channels].

    `output_shape` is (depth, height, width) or the whole shape.
    """

    name = "conv_3d_transpose"
    free_options = ("output_shape",)
    weight_axes = (3, 1, 2, 0, 4)
    output_shape: Shape | None = None

    def configure(self, x: TensorType, weights: TensorType, bias: TensorType | None = None) -> TensorType:
        filters = self.check_operands(x, weights, bias)
        if max(self.stride) > _LARGEST_TRANSPOSED_STRIDE:
            raise UnsupportedError(
                f"{self.name}: stride {self.stride} must be at most {_LARGEST_TRANSPOSED_STRIDE}"
            )
        size = self._output_size(x, weights.shape[:3], filters)
        if any(it < 1 for it in (*size, *x.shape[1:4])):
            raise ShapeError(
                f"{self.name}: input size {x.shape[1:4]} and output size {size} must be positive"
            )
        if (back := tuple(it.outputs for it in self.windows(size, weights.shape[:3]))) != x.shape[1:4]:
            raise ShapeError(
                f"{self.name}: with this kernel, stride and padding, output size {size} "
                f"belongs to an input of size {back}, not {x.shape[1:4]}"
            )
        return TensorType((x.shape[0], *size, filters), FLOAT32)

    def _output_size(self, x: TensorType, taps: Shape, filters: Length) -> Shape:
        given = self.output_shape
        if given is None:
            return tuple(
                length * stride if self.padding == "same" else (length - 1) * stride + (count - 1) * gap + 1
                for length, count, stride, gap in zip(
                    x.shape[1:], taps, self.stride, self.dilation, strict=False
                )
            )
        if len(given) == 3:
            return given
        if len(given) != 5 or (given[0], given[4]) != (x.shape[0], filters):
            raise ShapeError(
                f"{self.name}: output_shape {given} must be (depth, height, width), "
                f"or the whole shape with a batch of {x.shape[0]} and {filters} channels"
            )
        return given[1:4]

    def lower(self, y: Value, x: Value, weights: Value, bias: Value | None = None) -> Iterator[Work]:
        depth, rows, columns = (
            replace(it, length=it.outputs, outputs=it.length, dilation=it.dilation if it.taps > 1 else 1)
            for it in self.windows(y.shape[1:4], weights.shape[:3])
        )
        view = View.of(weights).transpose(self.weight_axes)
        geometry = partial(Convolution, filters=int(y.shape[4]), transposed=True)
        if _are_single_pixels(rows, columns) and depth.dilation == 1:
            yield from self.along_depth(geometry, y, x, view, bias, depth)
            return
        if max(rows.dilation, columns.dilation) > 1:
            # The family does not dilate a transposed window. It equals a mirrored one over a spread input.
            steps = 1, 1, rows.stride, columns.stride, 1
            x = yield from spread(self.name, x, [Spread(step=step) for step in steps])
            rows, columns = _mirrored(rows, x.shape[2]), _mirrored(columns, x.shape[3])
            view = view.slice(1, None, None, -1).slice(2, None, None, -1)
            geometry = partial(geometry, transposed=False)
        geometry = partial(geometry, rows=rows, columns=columns)
        phases = _phases(depth)
        if len(phases) < depth.stride:
            yield Map(y, self.finished(Scalar(as_scalar(0.0)), y, bias))  # No tap reaches some planes.
        for first_plane, taps in phases:
            if depth.stride == 1:
                yield from self.plane_by_plane(geometry, y, x, view, bias, taps)
            elif taps.outputs:
                planes = Value(TensorType((y.shape[0], taps.outputs, *y.shape[2:]), FLOAT32))
                yield from self.plane_by_plane(geometry, planes, x, view, bias, taps)
                yield Copy(View.of(planes), View.of(y).slice(1, first_plane, None, depth.stride))


def _are_single_pixels(*windows: Window) -> bool:
    return all(it.taps == it.stride == 1 for it in windows)


def _mirrored(transposed: Window, length: Length) -> Window:
    reach = (transposed.taps - 1) * transposed.dilation
    return replace(transposed, length=length, stride=1, before=reach - transposed.before)


def _phases(depth: Window) -> Sequence[tuple[Length, _DepthTaps]]:
    """Output planes that lie a stride apart share their taps. For each such set: its first, and those."""
    period = depth.stride // math.gcd(depth.stride, depth.dilation)
    phases = []
    for tap in range(min(period, depth.taps)):
        # Input plane i adds into output plane `i * stride + tap * dilation - before`.
        skipped, plane = divmod(tap * depth.dilation - depth.before, depth.stride)
        outputs = ceil_div(depth.outputs - plane, depth.stride)
        spacing = -period * depth.dilation // depth.stride
        phases.append((plane, _DepthTaps(range(tap, depth.taps, period), outputs, -skipped, 1, spacing)))
    return phases
