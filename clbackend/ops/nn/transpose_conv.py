"""TRANSPOSE_CONV."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from clbackend import shapes
from clbackend.errors import ShapeError
from clbackend.ir.sizes import Length, fixed
from clbackend.ir.values import Shape, TensorType, Value
from clbackend.kernels.convolution import Convolution
from clbackend.kernels.window import Window
from clbackend.kernels.work import Work
from clbackend.ops.nn.convolution import ImageFilter, nhwc_shape

_LARGEST_STRIDE = 2**15 - 1  # As in the reference.
_AXES = ("height", "width")


@dataclass(frozen=True)
class TransposeConv(ImageFilter):
    """Weights are OHWI. `output_shape` is (height, width) or the whole shape."""

    name = "transpose_conv"
    free_options = ("output_shape",)
    output_shape: Shape | None = None

    def windows(self, x: TensorType, weights: TensorType) -> tuple[Window, Window]:
        batch, *size, channels = nhwc_shape(x)
        filters, *taps, depth = fixed(weights.shape)
        if channels != depth:
            raise ShapeError(f"{self.name}: the input has {channels} channels, but the weights {depth}")
        if not all(1 <= it <= _LARGEST_STRIDE for it in self.stride):
            raise ShapeError(f"{self.name}: stride {self.stride} must be from 1 to {_LARGEST_STRIDE}")
        if any(it < 1 for it in (*size, *taps)):
            raise ShapeError(f"{self.name}: input size {size} and kernel size {taps} must be at least 1")
        wanted = self._wanted_size(batch, filters, x.layout)
        windows = []
        for axis, (length, count, stride) in enumerate(zip(size, taps, self.stride, strict=True)):
            before, after, invalid = self._edges(axis, length, count, wanted[axis] if wanted else None)
            outputs = shapes.transposed_length(_AXES[axis], length, count, stride, before + after, invalid)
            windows.append(Window(length, outputs, count, stride, before=before))
        return windows[0], windows[1]

    def lower_nhwc(
        self, y: Value, x: Value, weights: Value, bias: Value | None, rows: Window, columns: Window
    ) -> Iterator[Work]:
        filters, _, _, depth = fixed(weights.shape)
        geometry = partial(Convolution, batch=x.shape[0], rows=rows, columns=columns, filters=filters)
        return self.multiply(partial(geometry, depth=depth, transposed=True), y, x, weights, bias)

    def _wanted_size(self, batch: Length, filters: Length, layout: str | None) -> Shape | None:
        given = self.output_shape
        if given is None or len(given) == 2:
            return given
        if len(given) != 4:
            raise ShapeError(f"{self.name}: output_shape {given} must be (height, width) or the whole shape")
        shape = shapes.convert_coordinates(given, layout, "NHWC")
        if (shape[0], shape[3]) != (batch, filters):
            raise ShapeError(
                f"{self.name}: output_shape {given} must have a batch of {batch} and {filters} channels"
            )
        return shape[1:3]

    def _edges(
        self, axis: int, length: Length, taps: Length, wanted: Length | None
    ) -> tuple[Length, Length, Length]:
        """The padding before and after, and the invalid length, that give the wanted size."""
        stride = self.stride[axis]
        full = stride * (length - 1) + taps
        before, after = (0, 0) if isinstance(self.padding, str) else self.padding[axis]
        least = stride * (length - 1) + 1 if self.padding == "same" else full - before - after
        most = least + stride - 1
        if wanted is None:
            wanted = most if self.padding == "same" else least
        if not least <= wanted <= most:
            raise ShapeError(
                f"{self.name}: output {_AXES[axis]} {wanted} must be from {least} to {most}, "
                f"for input {length}, kernel {taps}, stride {stride} and padding {self.padding!r}"
            )
        if self.padding != "same":
            return before, after, wanted - least
        total = max(full - wanted, 0)
        return total // 2, total - total // 2, max(wanted - full, 0)
