"""PAD, PADV2 and MIRROR_PAD."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from clbackend.errors import ShapeError, UnsupportedError
from clbackend.ir.sizes import Length, larger, smaller
from clbackend.ir.values import Array, TensorType, Value
from clbackend.kernels.copy import Copy, View, fill
from clbackend.kernels.work import Work
from clbackend.ops.helpers.checks import require_same_dtype
from clbackend.ops.helpers.moving import (
    is_worth_folding,
    rearranged,
    require_one_per_axis,
    require_same_quant,
    require_single,
    untransposed,
)
from clbackend.ops.operator import Operator, Order

Paddings = tuple[tuple[Length, Length], ...]

# How many elements at the edge each mode leaves out of the mirror image.
_SKIPPED = {"reflect": 1, "symmetric": 0}
# Mirroring n axes at once takes 3^n copies, so more than these go through scratch memory.
_AXES_AT_ONCE = 3


def _padded(owner: str, x: TensorType, paddings: Paddings, may_crop: bool = False) -> TensorType:
    require_one_per_axis(owner, "paddings", paddings, x)
    if not may_crop and any(it < 0 for pair in paddings for it in pair):
        raise ShapeError(f"{owner}: paddings {paddings} must not be negative")
    shape = [length + sum(pair) for length, pair in zip(x.shape, paddings, strict=True)]
    if any(it < 0 for it in shape):
        raise ShapeError(f"{owner}: paddings {paddings} crop more than shape {x.shape} has")
    return rearranged(owner, x, shape, same_axes=True)


@dataclass(frozen=True)
class Pad(Operator):
    """Pads with the one element of `value`, or else with the zero point."""

    name = "pad"
    only_moves = True
    free_options = ("paddings",)
    paddings: Paddings
    may_crop: bool = False  # Whether a negative padding does, or is an error.

    def configure(self, x: TensorType, value: TensorType | None = None) -> TensorType:
        if value is not None:
            require_single(self.name, "the padding value", value)
            require_same_dtype(self.name, x, value)
            require_same_quant(self.name, x, value)
        return _padded(self.name, x, self.paddings, self.may_crop)

    def fold(self, y: Value, x: Value, value: Value | None = None) -> Array | tuple[Array, ...] | None:
        return super().fold(y, x, value) if is_worth_folding(y, x) else None

    def before_transpose(self, order: Order) -> Operator | None:
        return replace(self, paddings=untransposed(self.paddings, order))

    def lower(self, y: Value, x: Value, value: Value | None = None) -> Iterator[Work]:
        quant = next((it for it in (y.quant, x.quant) if it and it.axis is None), None)
        # The reference does not take 32- and 64-bit integers to be quantized.
        zero_point = quant.zero_point if quant and y.dtype.itemsize <= 2 else 0
        source, inside = View.of(x), View.of(y)
        for axis, (before, after) in enumerate(self.paddings):
            start, kept = before, x.shape[axis]
            if self.may_crop:
                start = smaller(larger(before, 0), y.shape[axis])
                kept = larger(kept + smaller(before, 0) + smaller(after, 0), 0)
                source = source.part(axis, larger(-before, 0), kept)
            end = start + kept
            for border in (inside.part(axis, 0, start), inside.part(axis, end, y.shape[axis] - end)):
                if value is None:
                    yield fill(border, zero_point)
                else:
                    yield Copy(View.of(value).reshape(()).broadcast_to(border.shape), border)
            inside = inside.part(axis, start, kept)
        yield Copy(source, inside)


@dataclass(frozen=True)
class MirrorPad(Operator):
    name = "mirror_pad"
    only_moves = True
    free_options = ("paddings",)
    paddings: Paddings
    mode: str = "reflect"

    def configure(self, x: TensorType) -> TensorType:
        if self.mode not in _SKIPPED:
            raise UnsupportedError(f"{self.name}: mode {self.mode!r} must be 'reflect' or 'symmetric'")
        result = _padded(self.name, x, self.paddings)
        for axis, (length, pair) in enumerate(zip(x.shape, self.paddings, strict=True)):
            if max(pair) > (most := max(length - _SKIPPED[self.mode], 0)):
                raise ShapeError(
                    f"{self.name}: paddings {pair} of axis {axis} exceed the {most} elements "
                    f"that {self.mode!r} can mirror"
                )
        return result

    def before_transpose(self, order: Order) -> Operator | None:
        return replace(self, paddings=untransposed(self.paddings, order))

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        axes = [axis for axis, pair in enumerate(self.paddings) if any(pair)]
        while len(axes) > _AXES_AT_ONCE:
            now, axes = axes[:_AXES_AT_ONCE], axes[_AXES_AT_ONCE:]
            shape = tuple((y if axis in now else x).shape[axis] for axis in range(len(x.shape)))
            partial = Value(replace(x.type, shape=shape))
            yield from self._mirror(partial, x, now)
            x = partial
        yield from self._mirror(y, x, axes)

    def _mirror(self, y: Value, x: Value, axes: Sequence[int]) -> Iterator[Work]:
        skipped = _SKIPPED[self.mode]
        for sides in itertools.product(("before", "inside", "after"), repeat=len(axes)):
            source, target = View.of(x), View.of(y)
            for axis, side in zip(axes, sides, strict=True):
                length, (before, after) = x.shape[axis], self.paddings[axis]
                first, count, at, step = {
                    "before": (skipped, before, 0, -1),
                    "inside": (0, length, before, 1),
                    "after": (length - skipped - after, after, before + length, -1),
                }[side]
                source = source.slice(axis, first, first + count).slice(axis, None, None, step)
                target = target.slice(axis, at, at + count)
            yield Copy(source, target)
