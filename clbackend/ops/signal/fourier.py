"""RFFT2D, as Stockham's passes: each is one launch that joins up to eight shorter transforms."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np

from clbackend.errors import ShapeError
from clbackend.ir.constants import Constant
from clbackend.ir.sizes import Length, volume
from clbackend.ir.values import COMPLEX64, FLOAT32, TensorType, Value
from clbackend.kernels.copy import View
from clbackend.kernels.elementwise import Map
from clbackend.kernels.work import Pointer, Work, launch
from clbackend.ops.elementwise.conversion import as_type
from clbackend.ops.helpers.checks import require_dtype
from clbackend.ops.helpers.moving import copy_into
from clbackend.ops.helpers.spreading import Spread, spread
from clbackend.ops.operator import Operator

_LARGEST_RADIX = 8


def is_power_of_two(number: int) -> bool:
    return number > 0 and not number & (number - 1)


def passes(length: int) -> Iterator[tuple[int, int]]:
    """For each pass, the length of the transforms that it joins, and how many of them it joins."""
    span = 1
    while span < length:
        yield span, (radix := min(length // span, _LARGEST_RADIX))
        span *= radix


@dataclass(frozen=True)
class RFFT2D(Operator):
    """The last two axes are first cropped to `lengths`, or padded with zeros."""

    name = "rfft2d"
    lengths: tuple[int, ...]

    def configure(self, x: TensorType) -> TensorType:
        require_dtype(self.name, "the input", x, [FLOAT32])
        if len(x.shape) < 2:
            raise ShapeError(f"{self.name}: the input must have at least 2 axes, not shape {x.shape}")
        if len(self.lengths) != 2 or not all(map(is_power_of_two, self.lengths)):
            raise ShapeError(f"{self.name}: fft_length {self.lengths} must be two powers of two")
        return TensorType((*x.shape[:-2], self.lengths[0], self.lengths[1] // 2 + 1), COMPLEX64)

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        height, width = self.lengths
        edges = [Spread(0, wanted - given) for wanted, given in zip(self.lengths, x.shape[-2:], strict=True)]
        x = yield from spread(self.name, x, [Spread()] * (len(x.shape) - 2) + edges)
        rows, half = Value(y.type), width // 2
        if half:
            # A real row is transformed as half as many complex numbers, whose parts are then told apart.
            pairs = yield from _transformed(x, volume(y.shape[:-1]), half, 1)
            yield launch(
                "signal/unpair",
                y.size,
                reads={"x": Pointer(pairs, COMPLEX64), "roots": _roots(width)},
                writes={"y": rows},
                scalars={"pairs": half},
            )
        else:
            yield Map(rows, as_type(x, COMPLEX64))
        result = yield from _transformed(rows, volume(y.shape[:-2]), height, half + 1)
        yield copy_into(y, View.of(result))


def _transformed(x: Value, outer: Length, length: int, inner: int) -> Generator[Work, None, Value]:
    """Along the middle axis of `x`, whose bytes are read as complex [outer, length, inner]."""
    for span, radix in passes(length):
        y, parts = Value(TensorType((outer, length, inner), COMPLEX64)), length // radix
        yield launch(
            "signal/fourier",
            outer * parts * inner,
            reads={"x": Pointer(x, COMPLEX64), "roots": _roots(length)},
            writes={"y": y},
            scalars={"parts": parts, "span": span, "root_step": parts // span}
            | ({"inner": inner} if inner > 1 else {}),
            radix=radix,
        )
        x = y
    return x


def _roots(count: int) -> Value:
    """Of unity, clockwise."""
    contents = Constant(
        lambda: [np.exp(np.arange(count) * (-2j * np.pi / count)).astype(COMPLEX64)], ("roots", count)
    )
    return Value(TensorType((count,), COMPLEX64), contents)
