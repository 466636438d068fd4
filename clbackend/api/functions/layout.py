"""Eager operators that reorder axes and blocks."""

from __future__ import annotations

from collections.abc import Sequence

from clbackend import arguments, shapes
from clbackend.api.eager import TensorLike, call
from clbackend.api.tensor import Tensor
from clbackend.errors import ShapeError
from clbackend.ops.movement.space_batch import BatchToSpaceND, SpaceToBatchND
from clbackend.ops.movement.transpose import ToLayout, Transpose


def transpose(x: TensorLike, perm: Sequence[int] | None = None, *, out: Tensor | None = None) -> Tensor:
    """Output axis i is input axis `perm[i]`; no perm reverses the axes. The result has no layout."""
    return call(Transpose(None if perm is None else arguments.integers("transpose", "perm", perm)), (x,), out)


def to_layout(x: TensorLike, layout: str, *, out: Tensor | None = None) -> Tensor:
    """A copy of a rank-4 tensor in "NHWC" or "NCHW"."""
    if layout not in shapes.LAYOUTS:
        raise ShapeError(f"to_layout: layout {layout!r} must be 'NHWC' or 'NCHW'")
    return call(ToLayout(layout), (x,), out)


def batch_to_space_nd(
    x: TensorLike,
    block_shape: Sequence[int],
    crops: Sequence[Sequence[int]] | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Interleave blocks of the batch into the spatial axes, then crop each by (before, after)."""
    name = "batch_to_space_nd"
    edges = None if crops is None else arguments.pairs(name, "crops", crops)
    return call(BatchToSpaceND(_block(name, block_shape), edges), (x,), out)


def space_to_batch_nd(
    x: TensorLike,
    block_shape: Sequence[int],
    paddings: Sequence[Sequence[int]] | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Pad the spatial axes with the zero point, then move each position of a block into the batch."""
    name = "space_to_batch_nd"
    edges = None if paddings is None else arguments.pairs(name, "paddings", paddings)
    return call(SpaceToBatchND(_block(name, block_shape), edges), (x,), out)


def _block(owner: str, given: Sequence[int]) -> tuple[int, ...]:
    if not hasattr(given, "__len__"):  # A lone number could mean one axis or all of them.
        raise ShapeError(f"{owner}: block_shape must give a length for each block axis, not {given!r}")
    return arguments.integers(owner, "block_shape", given)
