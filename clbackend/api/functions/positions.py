"""Eager position embeddings."""

from __future__ import annotations

from clbackend.api.eager import TensorLike, call
from clbackend.api.tensor import Tensor
from clbackend.ops.nn.rope import RoPE


def rope(x: TensorLike, sin: TensorLike, cos: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`x * cos + concatenate(-b, a) * sin`, for the halves a and b of the last axis. The tables broadcast."""
    return call(RoPE(), (x, sin, cos), out)
