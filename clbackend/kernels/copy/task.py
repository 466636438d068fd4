"""The strided copy, and its normal form."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clbackend.ir.dtypes import kind_of
from clbackend.ir.sizes import (
    Length,
    common_divisor,
    known_equal,
    occupancy,
    reaches,
    typical,
    volume,
)
from clbackend.ir.values import MAX_RANK, DType, Value
from clbackend.kernels.copy.view import Strided, View
from clbackend.kernels.gpu.grid import bounded_launches
from clbackend.kernels.gpu.watchdog import STEPS_PER_ACCESS
from clbackend.kernels.target import Target
from clbackend.kernels.work import Launch, Number, Pointer, launch
from clbackend.threads import cached_property


class Axis(NamedTuple):
    length: Length
    x_stride: Length
    y_stride: Length


class Pattern(NamedTuple):
    """A copy in its fewest axes and widest words, ordered so that writes advance through memory."""

    word: DType
    axes: tuple[Axis, ...]
    x_offset: Length
    y_offset: Length

    @property
    def size(self) -> Length:
        return volume(axis.length for axis in self.axes)


@dataclass(frozen=True, eq=False)
class Copy(Strided):
    """Copy one view to another of the same shape. Only the size of an element matters, not its type."""

    family = "copy"
    source: View
    target: View

    def __post_init__(self) -> None:
        assert self.source.shape == self.target.shape, (self.source, self.target)

    @property
    def sides(self) -> Sequence[View]:
        return self.source, self.target

    @property
    def occupancy(self) -> Length:
        return occupancy(self.target.size)

    def with_sides(self, sides: Sequence[View]) -> Copy | None:
        copy = Copy(*sides)
        return copy if len(copy.pattern.axes) <= MAX_RANK else None

    @property
    def reads(self) -> Sequence[Value]:
        return [self.source.value]

    @property
    def writes(self) -> Sequence[Value]:
        return [] if known_equal(self.target.size, 0) else [self.target.value]

    @property
    def signature(self) -> str:
        axes = " ".join(":".join(map(str, axis)) for axis in self.pattern.axes)
        return f"{self.pattern.word} {axes}"

    @cached_property
    def pattern(self) -> Pattern:
        size = self.target.value.dtype.itemsize
        lengths_and_strides = zip(self.target.shape, self.source.strides, self.target.strides, strict=True)
        in_bytes = [Axis(length, x * size, y * size) for length, x, y in lengths_and_strides]
        *outer, run = _merged([*in_bytes, Axis(size, 1, 1)]) or [Axis(1, 1, 1)]
        if not known_equal(run[1:], (1, 1)):
            outer, run = [*outer, run], Axis(1, 1, 1)
        x_offset, y_offset = self.source.offset * size, self.target.offset * size
        word = common_divisor(8, run.length, x_offset, y_offset, *(it for axis in outer for it in axis[1:]))
        axes = [Axis(length, x // word, y // word) for length, x, y in outer]
        if not known_equal(run.length, word) or not axes:
            axes.append(Axis(run.length // word, 1, 1))
        return Pattern(np.dtype(f"u{word}"), tuple(axes), x_offset // word, y_offset // word)

    @property
    def x(self) -> Pointer:
        return Pointer(self.source.value, self.pattern.word, self.pattern.x_offset)

    @property
    def y(self) -> Pointer:
        return Pointer(self.target.value, self.pattern.word, self.pattern.y_offset)

    def launch(
        self,
        template: str,
        items: Length,
        outer: Sequence[Axis],
        scalars: Mapping[str, Number] | None = None,
        group: int | None = None,
        **constants: object,
    ) -> Launch:
        """A launch of `copy/<template>`, whose `locate` step walks the `outer` axes."""
        return launch(
            f"copy/{template}",
            items,
            reads={"x": self.x},
            writes={"y": self.y},
            scalars={**(scalars or {}), **_axis_scalars(outer)},
            group=group,
            outer_rank=len(outer),
            **constants,
        )

    def bounded_launches(
        self,
        template: str,
        items: Length,
        words_each: int,
        target: Target,
        outer: Sequence[Axis],
        scalars: Mapping[str, Number] | None = None,
        group: int | None = None,
        **constants: Hashable,
    ) -> Iterator[Launch]:
        """`launch`, cut up for a GPU's watchdog."""
        return bounded_launches(
            f"copy/{template}",
            items,
            len(outer) + 2 * STEPS_PER_ACCESS * words_each,
            target,
            reads={"x": self.x},
            writes={"y": self.y},
            scalars={**(scalars or {}), **_axis_scalars(outer)},
            group=group,
            outer_rank=len(outer),
            **constants,
        )


def spans(length: Length, bound: int) -> Length:
    """`reaches`, for `Variant.suits`. An empty copy has no work, so a length is at least its own divisor."""
    return 1 if common_divisor(length) >= bound else reaches(length, bound)


def _axis_scalars(axes: Sequence[Axis]) -> dict[str, Length]:
    return {f"{name}{index}": it for index, axis in enumerate(axes) for name, it in axis._asdict().items()}


def fill(target: View, number: Number) -> Copy:
    dtype = target.value.dtype
    element = Value.constant(np.array(number, dtype) if kind_of(dtype) in "biuf" else np.zeros((), dtype))
    return Copy(View.of(element).broadcast_to(target.shape), target)


def _merged(axes: Sequence[Axis]) -> list[Axis]:
    merged: list[Axis] = []
    for axis in sorted(
        (axis for axis in axes if not known_equal(axis.length, 1)),
        key=lambda axis: -abs(typical(axis.y_stride)),
    ):
        if merged and known_equal(merged[-1][1:], (axis.x_stride * axis.length, axis.y_stride * axis.length)):
            merged[-1] = axis._replace(length=merged[-1].length * axis.length)
        else:
            merged.append(axis)
    return merged
