"""Eager operators that reshape, pad, join, cut and repeat tensors. They take elements of any type."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from clbackend import arguments
from clbackend.api.eager import TensorLike, call, call_many
from clbackend.api.tensor import Tensor, element_like, host_array
from clbackend.arguments import integer, integers, pairs
from clbackend.errors import ShapeError
from clbackend.ir.quant import Quant
from clbackend.ops.movement.join import Concatenation, Pack
from clbackend.ops.movement.pad import MirrorPad, Pad
from clbackend.ops.movement.repeat import BroadcastTo, Fill, Tile
from clbackend.ops.movement.reshape import ExpandDims, Reshape, ShapeOf, Squeeze
from clbackend.ops.movement.slice import Reverse, Slice, StridedSlice
from clbackend.ops.movement.space_depth import DepthToSpace, SpaceToDepth
from clbackend.ops.movement.split import Split, SplitV, Unpack

Integers = int | Sequence[int]
Paddings = Sequence[Sequence[int]]


def reshape(x: TensorLike, shape: Integers, *, out: Tensor | None = None) -> Tensor:
    """A copy with another shape, in which one length may be -1."""
    return call(Reshape(integers("reshape", "shape", shape)), (x,), out)


def squeeze(x: TensorLike, *, axis: Integers | None = None, out: Tensor | None = None) -> Tensor:
    """Drop the given axes of length 1; by default, all of them."""
    return call(Squeeze(None if axis is None else integers("squeeze", "axis", axis)), (x,), out)


def expand_dims(x: TensorLike, *, axis: int, out: Tensor | None = None) -> Tensor:
    """Insert an axis of length 1."""
    return call(ExpandDims(integer("expand_dims", "axis", axis)), (x,), out)


def shape(x: TensorLike, *, dtype: DTypeLike = np.int32, out: Tensor | None = None) -> Tensor:
    """The shape of `x` as an int32 or int64 vector on the device."""
    lengths = tuple(x.shape if hasattr(x, "shape") else host_array("shape", x).shape)
    return call(ShapeOf(lengths, arguments.dtype("shape", dtype)), (x,), out)


def pad(x: TensorLike, paddings: Paddings, *, out: Tensor | None = None) -> Tensor:
    """Pad each axis by (before, after) with zeros, or with the zero point."""
    return call(Pad(pairs("pad", "paddings", paddings)), (x,), out)


def padv2(x: TensorLike, paddings: Paddings, value: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """Pad each axis by (before, after) with `value`, a number or one element, as `x` stores it."""
    return call(Pad(pairs("padv2", "paddings", paddings)), (x, element_like("padv2", value, x)), out)


def mirror_pad(
    x: TensorLike, paddings: Paddings, *, mode: str = "reflect", out: Tensor | None = None
) -> Tensor:
    """Pad each axis with its mirror image: "symmetric" repeats the edge, and "reflect" does not."""
    return call(MirrorPad(pairs("mirror_pad", "paddings", paddings), mode), (x,), out)


def concatenation(
    tensors: Sequence[TensorLike],
    *,
    axis: int = 0,
    out_quant: Quant | None = None,
    activation: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Join along an axis. Inputs must be quantized alike, except that uint8 is rescaled to `out_quant`."""
    operator = Concatenation(integer("concatenation", "axis", axis), activation, out_quant)
    return call(operator, _listed("concatenation", tensors), out)


def pack(tensors: Sequence[TensorLike], *, axis: int = 0, out: Tensor | None = None) -> Tensor:
    """Stack tensors of one shape along a new axis."""
    return call(Pack(integer("pack", "axis", axis)), _listed("pack", tensors), out)


def split(
    x: TensorLike, count: int, *, axis: int = 0, out: Sequence[Tensor] | None = None
) -> tuple[Tensor, ...]:
    """Cut an axis into `count` equal parts."""
    return call_many(Split(integer("split", "axis", axis), integer("split", "count", count)), (x,), out)


def split_v(
    x: TensorLike, sizes: Sequence[int], *, axis: int = 0, out: Sequence[Tensor] | None = None
) -> tuple[Tensor, ...]:
    """Cut an axis into parts of the given sizes, of which one may be -1 for the rest."""
    return call_many(SplitV(integer("split_v", "axis", axis), integers("split_v", "sizes", sizes)), (x,), out)


def unpack(x: TensorLike, *, axis: int = 0, out: Sequence[Tensor] | None = None) -> tuple[Tensor, ...]:
    """One tensor for each index of an axis, without that axis."""
    return call_many(Unpack(integer("unpack", "axis", axis)), (x,), out)


def slice(x: TensorLike, begin: Integers, size: Integers, *, out: Tensor | None = None) -> Tensor:
    """`size` elements of each axis from `begin` on; a size of -1 takes the rest."""
    return call(Slice(integers("slice", "begin", begin), integers("slice", "size", size)), (x,), out)


def strided_slice(
    x: TensorLike,
    begin: Integers,
    end: Integers,
    *,
    strides: Integers | None = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    offset: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """`x[begin:end:strides]` on the leading axes, with TensorFlow's masks.

    Bit i of a mask makes entry i open at its start or its end, `...`, a new axis, or a plain index. With
    `offset`, `end` counts from `begin`.
    """
    name = "strided_slice"
    starts = integers(name, "begin", begin)
    operator = StridedSlice(
        starts,
        integers(name, "end", end),
        (1,) * len(starts) if strides is None else integers(name, "strides", strides),
        integer(name, "begin_mask", begin_mask),
        integer(name, "end_mask", end_mask),
        integer(name, "ellipsis_mask", ellipsis_mask),
        integer(name, "new_axis_mask", new_axis_mask),
        integer(name, "shrink_axis_mask", shrink_axis_mask),
        bool(offset),
    )
    return call(operator, (x,), out)


def reverse_v2(x: TensorLike, *, axis: Integers, out: Tensor | None = None) -> Tensor:
    """Reverse one axis or several."""
    return call(Reverse(integers("reverse_v2", "axis", axis)), (x,), out)


def depth_to_space(x: TensorLike, block_size: int, *, out: Tensor | None = None) -> Tensor:
    """Spread channels, ordered (row, column, channel), over square blocks of pixels."""
    return call(DepthToSpace(integer("depth_to_space", "block_size", block_size)), (x,), out)


def space_to_depth(x: TensorLike, block_size: int, *, out: Tensor | None = None) -> Tensor:
    """Gather square blocks of pixels into channels, ordered (row, column, channel)."""
    return call(SpaceToDepth(integer("space_to_depth", "block_size", block_size)), (x,), out)


def tile(x: TensorLike, multiples: Integers, *, out: Tensor | None = None) -> Tensor:
    """Repeat the whole tensor along each axis."""
    return call(Tile(integers("tile", "multiples", multiples)), (x,), out)


def broadcast_to(x: TensorLike, shape: Integers, *, out: Tensor | None = None) -> Tensor:
    """Repeat axes of length 1, and add leading ones, as NumPy does."""
    return call(BroadcastTo(integers("broadcast_to", "shape", shape)), (x,), out)


def fill(shape: Integers, value: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """A tensor full of `value`, and of its type. Python's numbers are int32 and float32."""
    return call(Fill(integers("fill", "shape", shape)), (value,), out)


def _listed(owner: str, tensors: Sequence[TensorLike]) -> Sequence[TensorLike]:
    if not isinstance(tensors, list | tuple):
        raise ShapeError(f"{owner}: takes a list or tuple of tensors, not {type(tensors).__name__}")
    return tensors
