"""From an operator's padding option to the geometry of its window."""

from __future__ import annotations

from typing import Any

from clbackend import arguments
from clbackend.errors import ShapeError
from clbackend.ir.sizes import Length, larger
from clbackend.ir.values import ceil_div
from clbackend.kernels.window import Window
from clbackend.shapes import PaddingType

# "same", "valid", or ((top, bottom), (left, right)).
Padding = str | tuple[tuple[Length, Length], ...]
Pair = tuple[int, int]
Sides = tuple[Length, Length]  # Of an image.

_FARTHEST_REACH = 2**30  # Kernels compute window positions in 32 bits.


def parse_padding(owner: str, given: Any) -> Padding:
    name = given.value if isinstance(given, PaddingType) else given
    if isinstance(name, str):
        if name.lower() in ("same", "valid"):
            return name.lower()
    elif len(edges := arguments.pairs(owner, "padding", given)) == 2 and min(map(min, edges)) >= 0:
        return edges
    raise ShapeError(
        f"{owner}: padding {given!r} must be 'same', 'valid' or ((top, bottom), (left, right)), not negative"
    )


def slide(
    owner: str, size: Sides, taps: Pair, stride: Pair, padding: Padding, dilation: Pair = (1, 1)
) -> tuple[Window, Window]:
    """The vertical and the horizontal window over an image of `size`. All pairs are (height, width)."""
    for name, numbers in (("kernel size", taps), ("stride", stride), ("dilation", dilation)):
        if min(numbers) < 1:
            raise ShapeError(f"{owner}: {name} {numbers} must be at least 1")
    windows = []
    for axis, length in enumerate(size):
        extent = (taps[axis] - 1) * dilation[axis] + 1
        if isinstance(padding, str):
            missing = (ceil_div(length, stride[axis]) - 1) * stride[axis] + extent - length
            total = larger(missing, 0) if padding == "same" else 0
            before = total // 2
        else:
            before, total = padding[axis][0], sum(padding[axis])
        outputs = (
            ceil_div(length, stride[axis])
            if padding == "same"
            else (length + total - extent) // stride[axis] + 1
        )
        if length and outputs < 1:
            raise ShapeError(f"{owner}: a window of {extent} does not fit the padded length {length + total}")
        if any(it > _FARTHEST_REACH for it in (length + total, stride[axis], dilation[axis])):
            raise ShapeError(
                f"{owner}: padding, stride or dilation reaches beyond {_FARTHEST_REACH:,} positions"
            )
        windows.append(Window(length, max(outputs, 0), taps[axis], stride[axis], dilation[axis], before))
    return windows[0], windows[1]
