"""Eager locality-sensitive hashing."""

from __future__ import annotations

from clbackend.api.eager import TensorLike, call
from clbackend.api.tensor import Tensor
from clbackend.ops.nn.lsh import LshProjection


def lsh_projection(
    seeds: TensorLike,
    x: TensorLike,
    weights: TensorLike | None = None,
    *,
    sparse: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """A bit for each of `seeds` [hashes, bits], from the rows of `x`. With `sparse`, a number a hash."""
    return call(LshProjection(bool(sparse)), (seeds, x, weights), out)
