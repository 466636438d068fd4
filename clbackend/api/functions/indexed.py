"""Eager operators that look up and rank elements.

An index out of range raises a ShapeError when the result, or anything computed from it, is read.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from clbackend import arguments
from clbackend.api.eager import TensorLike, call, call_many
from clbackend.api.operands import positions
from clbackend.api.tensor import Tensor, element_like
from clbackend.arguments import integer
from clbackend.errors import QuantizationError
from clbackend.ir.values import FLOAT32
from clbackend.ops.movement.gather import Gather, GatherND
from clbackend.ops.movement.one_hot import OneHot
from clbackend.ops.nn.lookup import EmbeddingLookup, HashtableLookup, HybridEmbeddingLookup
from clbackend.ops.nn.top_k import TopKV2


def gather(
    x: TensorLike, indices: TensorLike, *, axis: int = 0, batch_dims: int = 0, out: Tensor | None = None
) -> Tensor:
    """The slices of an axis that `indices` name. The first `batch_dims` axes of both are matched."""
    operator = Gather(integer("gather", "axis", axis), integer("gather", "batch_dims", batch_dims))
    return call(operator, (x, positions(indices)), out)


def gather_nd(x: TensorLike, indices: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The slices whose leading coordinates lie along the last axis of `indices`."""
    return call(GatherND(), (x, positions(indices)), out)


def embedding_lookup(
    ids: TensorLike,
    table: TensorLike,
    *,
    dequantize: bool = False,
    block_scales: TensorLike | None = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The rows that int32 `ids` name.

    With `dequantize`, a symmetric int8, int4 or int2 table gives float32, or a `dtype` of float16. In place
    of a Quant it may have `block_scales`: a float for each of the equal blocks that make up its last axis.
    """
    name = "embedding_lookup"
    if dequantize:
        operator = HybridEmbeddingLookup(FLOAT32 if dtype is None else arguments.dtype(name, dtype))
        return call(operator, (positions(ids), table, block_scales), out)
    if block_scales is not None or dtype is not None:
        raise QuantizationError(f"{name}: block_scales and dtype apply only with dequantize=True")
    return call(EmbeddingLookup(), (positions(ids), table), out)


def hashtable_lookup(
    wanted: TensorLike, keys: TensorLike, values: TensorLike, *, out: Sequence[Tensor] | None = None
) -> tuple[Tensor, ...]:
    """(rows, hits): the row of `values` for each int32 found in the ascending `keys`, else zeros."""
    return call_many(HashtableLookup(), (positions(wanted), positions(keys), values), out)


def one_hot(
    indices: TensorLike,
    depth: int,
    *,
    on_value: TensorLike = 1.0,
    off_value: TensorLike = 0.0,
    axis: int = -1,
    out: Tensor | None = None,
) -> Tensor:
    """A new axis of length `depth`, with `on_value` at each index; one out of range marks nothing.

    The result has the type of `on_value`. Python's numbers are int32 and float32.
    """
    name = "one_hot"
    if isinstance(on_value, int | float) and not isinstance(on_value, np.generic):
        dtype = bool if isinstance(on_value, bool) else np.int32 if isinstance(on_value, int) else np.float32
        on_value = element_like(name, on_value, np.empty((), dtype))
    operator = OneHot(integer(name, "depth", depth), integer(name, "axis", axis))
    return call(operator, (positions(indices), on_value, element_like(name, off_value, on_value)), out)


def topk_v2(x: TensorLike, k: int, *, out: Sequence[Tensor] | None = None) -> tuple[Tensor, ...]:
    """(values, int32 indices) of the `k` largest along the last axis. Of equal ones, the earlier leads."""
    return call_many(TopKV2(integer("topk_v2", "k", k)), (x,), out)
