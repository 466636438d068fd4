"""CONV_2D and DEPTHWISE_CONV_2D, and the handling of layouts that TRANSPOSE_CONV shares with them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from clbackend import shapes
from clbackend.errors import ShapeError
from clbackend.ir.quant import scales_of
from clbackend.ir.sizes import fixed
from clbackend.ir.values import Shape, TensorType, Value
from clbackend.kernels.convolution import Convolution
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.depthwise import Depthwise
from clbackend.kernels.window import Window
from clbackend.kernels.work import Work
from clbackend.limits import check_indexable
from clbackend.ops.helpers.checks import require_rank
from clbackend.ops.helpers.images import through_nhwc
from clbackend.ops.helpers.operands import made_dense
from clbackend.ops.helpers.weighted import WITH_LEGACY_HYBRID, Weighted, is_hybrid
from clbackend.ops.helpers.windows import Padding, Pair, slide

_FEWEST_GROUP_FILTERS = (
    8  # To fill a vector. With fewer for each channel, a convolution runs as a depthwise one.
)


@dataclass(frozen=True)
class ImageFilter(Weighted):
    """Weights that slide over an image. Kernels see NHWC, so NCHW is transposed on the way in and out."""

    stride: Pair = (1, 1)
    padding: Padding = "same"

    @abstractmethod
    def windows(self, x: TensorType, weights: TensorType) -> tuple[Window, Window]:
        """Check the operands' shapes against each other, and give the vertical and the horizontal window."""

    @abstractmethod
    def lower_nhwc(
        self, y: Value, x: Value, weights: Value, bias: Value | None, rows: Window, columns: Window
    ) -> Iterator[Work]: ...

    def configure(self, x: TensorType, weights: TensorType, bias: TensorType | None = None) -> TensorType:
        require_rank(self.name, "the input", x, 4)
        require_rank(self.name, "the weights", weights, 4)
        rows, columns = self.windows(x, weights)
        shape = (x.shape[0], rows.outputs, columns.outputs, weights.shape[self.filter_axis(weights)])
        y = self.result_type(shapes.convert_coordinates(shape, "NHWC", x.layout), x, weights, bias)
        return replace(y, layout=x.layout)

    def lower(self, y: Value, x: Value, weights: Value, bias: Value | None = None) -> Iterator[Work]:
        windows = self.windows(x.type, weights.type)
        return through_nhwc(y, x, lambda y, x: self.lower_nhwc(y, x, weights, bias, *windows))

    def summed_axes(self) -> tuple[int, ...]:
        return 1, 2, 3

    def hybrid_rows(self, y: Value, x: Value, weights: Value) -> tuple[Shape, bool]:
        return (y.shape[0], 1, 1, 1), True


def nhwc_shape(x: TensorType) -> Shape:
    """The channels decide kernels, so they are never free."""
    *others, channels = shapes.convert_coordinates(x.shape, x.layout, "NHWC")
    return *others, int(channels)


@dataclass(frozen=True)
class Conv2D(ImageFilter):
    """Weights are [filters, height, width, depth]. A deeper input is split into groups."""

    name = "conv_2d"
    weight_types = WITH_LEGACY_HYBRID
    dilation: Pair = (1, 1)

    def windows(self, x: TensorType, weights: TensorType) -> tuple[Window, Window]:
        _, height, width, channels = nhwc_shape(x)
        filters, taps_y, taps_x, depth = fixed(weights.shape)
        if not depth or not channels or channels % depth:
            raise ShapeError(
                f"{self.name}: {channels} channels must be a positive multiple of the weights' {depth}"
            )
        if filters % (groups := channels // depth):
            raise ShapeError(f"{self.name}: {filters} filters do not divide into {groups} groups")
        return slide(self.name, (height, width), (taps_y, taps_x), self.stride, self.padding, self.dilation)

    def lower_nhwc(
        self, y: Value, x: Value, weights: Value, bias: Value | None, rows: Window, columns: Window
    ) -> Iterator[Work]:
        filters, _, _, depth = fixed(weights.shape)
        groups = x.shape[3] // depth
        if depth == 1 < groups and filters < _FEWEST_GROUP_FILTERS * groups:
            weights = yield from made_dense(View.of(weights).transpose((3, 1, 2, 0)))
            same = DepthwiseConv2D(out_quant=self.out_quant, activation=self.activation, is_bare=self.is_bare)
            yield from same.lower_nhwc(y, x, weights, bias, rows, columns)
            return
        geometry = partial(Convolution, batch=x.shape[0], rows=rows, columns=columns, filters=filters)
        yield from self.multiply(partial(geometry, depth=depth, groups=groups), y, x, weights, bias)

    def hybrid_rows(self, y: Value, x: Value, weights: Value) -> tuple[Shape, bool]:
        assert weights.quant
        is_plain = x.shape[3] == weights.shape[3] and np.ptp(scales_of(weights.quant)) == 0
        return super().hybrid_rows(y, x, weights)[0], not is_plain


@dataclass(frozen=True)
class DepthwiseConv2D(ImageFilter):
    """Weights are [1, height, width, filters], with a whole number of adjacent filters for each channel."""

    name = "depthwise_conv_2d"
    dilation: Pair = (1, 1)

    def summed_axes(self) -> tuple[int, ...]:
        return 0, 1, 2

    def filter_axis(self, weights: TensorType) -> int:
        return 3

    def windows(self, x: TensorType, weights: TensorType) -> tuple[Window, Window]:
        batch, height, width, channels = nhwc_shape(x)
        one, taps_y, taps_x, filters = fixed(weights.shape)
        if one != 1 or not channels or filters % channels:
            raise ShapeError(
                f"{self.name}: the weights have shape {weights.shape}, "
                f"and must be [1, height, width, a multiple of the input's {channels} channels]"
            )
        check_indexable(self.name, TensorType((batch, height, width, filters), x.dtype))
        return slide(self.name, (height, width), (taps_y, taps_x), self.stride, self.padding, self.dilation)

    def lower_nhwc(
        self, y: Value, x: Value, weights: Value, bias: Value | None, rows: Window, columns: Window
    ) -> Iterator[Work]:
        channels, filters = x.shape[3], weights.shape[3]
        if channels == 1 < filters and not is_hybrid(x, weights):
            weights = yield from made_dense(View.of(weights).transpose((3, 1, 2, 0)))
            ordinary = Conv2D(out_quant=self.out_quant, activation=self.activation, is_bare=self.is_bare)
            yield from ordinary.lower_nhwc(y, x, weights, bias, rows, columns)
            return
        if channels < filters:
            repeated = Value(replace(x.type, shape=(*x.shape[:3], filters)))
            shape = (x.size, filters // channels)
            yield Copy(View.of(x).reshape((x.size, 1)).broadcast_to(shape), View.of(repeated).reshape(shape))
            x = repeated
        geometry = partial(Depthwise, batch=x.shape[0], rows=rows, columns=columns, filters=int(filters))
        yield from self.multiply(geometry, y, x, weights, bias)
