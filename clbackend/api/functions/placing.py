"""Eager operators that put elements in their places.

An index out of range raises a ShapeError when the result, or anything computed from it, is read.
"""

from __future__ import annotations

from collections.abc import Sequence

from clbackend.api.eager import TensorLike, call
from clbackend.api.operands import positions
from clbackend.api.tensor import Tensor, element_like
from clbackend.arguments import integer, integers
from clbackend.ops.movement.reverse_sequence import ReverseSequence
from clbackend.ops.movement.scatter import ScatterND, SparseToDense
from clbackend.ops.movement.spread import Dilate, MatrixDiag, MatrixSetDiag, ZerosLike
from clbackend.ops.movement.update_slice import DynamicUpdateSlice
from clbackend.ops.nn.sparse_lookup import EmbeddingLookupSparse
from clbackend.ops.reductions.segments import SegmentReduction


def zeros_like(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """Plain zeros, in the shape and type of `x`."""
    return call(ZerosLike(), (x,), out)


def dilate(
    x: TensorLike, dilations: Sequence[int], *, padding_value: TensorLike = 0, out: Tensor | None = None
) -> Tensor:
    """The elements of `x`, so many places apart along each axis, with `padding_value` stored between them."""
    operator = Dilate(integers("dilate", "dilations", dilations))
    return call(operator, (x, element_like("dilate", padding_value, x)), out)


def matrix_diag(diagonal: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """Square matrices with the last axis on their diagonals, and a stored 0 elsewhere."""
    return call(MatrixDiag(), (diagonal,), out)


def matrix_set_diag(x: TensorLike, diagonal: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The matrices in the last two axes of `x`, with new diagonals."""
    return call(MatrixSetDiag(), (x, diagonal), out)


def dynamic_update_slice(
    x: TensorLike, update: TensorLike, starts: TensorLike, *, out: Tensor | None = None
) -> Tensor:
    """`x` with `update` laid over it from `starts` on. Each start is clamped so that the update fits."""
    return call(DynamicUpdateSlice(), (x, update, positions(starts)), out)


def reverse_sequence(
    x: TensorLike, lengths: TensorLike, *, seq_axis: int = 1, batch_axis: int = 0, out: Tensor | None = None
) -> Tensor:
    """For each index i of `batch_axis`, reverse the first `lengths[i]` slices along `seq_axis`."""
    name = "reverse_sequence"
    operator = ReverseSequence(integer(name, "seq_axis", seq_axis), integer(name, "batch_axis", batch_axis))
    return call(operator, (x, positions(lengths)), out)


def scatter_nd(
    indices: TensorLike, updates: TensorLike, shape: Sequence[int], *, out: Tensor | None = None
) -> Tensor:
    """Zeros, plus each update at the leading coordinates that lie along the last axis of `indices`."""
    return call(ScatterND(integers("scatter_nd", "shape", shape)), (positions(indices), updates), out)


def sparse_to_dense(
    indices: TensorLike,
    values: TensorLike,
    shape: Sequence[int],
    *,
    default_value: TensorLike = 0,
    out: Tensor | None = None,
) -> Tensor:
    """`default_value`, but for `values`, or one for all, at the coordinates in the rows of `indices`."""
    name = "sparse_to_dense"
    inputs = positions(indices), values, element_like(name, default_value, values)
    return call(SparseToDense(integers(name, "shape", shape)), inputs, out)


def segment_sum(x: TensorLike, ids: TensorLike, count: int, *, out: Tensor | None = None) -> Tensor:
    """Row i is the sum of the rows of `x` whose id is i. The ids ascend."""
    operator = SegmentReduction("sum", integer("segment_sum", "count", count), is_sorted=True)
    return call(operator, (x, positions(ids)), out)


def unsorted_segment_sum(x: TensorLike, ids: TensorLike, count: int, *, out: Tensor | None = None) -> Tensor:
    """Row i is the sum of the rows of `x` whose id is i. A negative id leaves its row out."""
    operator = SegmentReduction("sum", integer("unsorted_segment_sum", "count", count))
    return call(operator, (x, positions(ids)), out)


def unsorted_segment_prod(x: TensorLike, ids: TensorLike, count: int, *, out: Tensor | None = None) -> Tensor:
    """Like `unsorted_segment_sum`, but it multiplies."""
    operator = SegmentReduction("product", integer("unsorted_segment_prod", "count", count))
    return call(operator, (x, positions(ids)), out)


def unsorted_segment_max(x: TensorLike, ids: TensorLike, count: int, *, out: Tensor | None = None) -> Tensor:
    """Like `unsorted_segment_sum`, but for the greatest. An empty segment has the least finite number."""
    operator = SegmentReduction("max", integer("unsorted_segment_max", "count", count))
    return call(operator, (x, positions(ids)), out)


def unsorted_segment_min(x: TensorLike, ids: TensorLike, count: int, *, out: Tensor | None = None) -> Tensor:
    """Like `unsorted_segment_sum`, but for the least. An empty segment has the greatest finite number."""
    operator = SegmentReduction("min", integer("unsorted_segment_min", "count", count))
    return call(operator, (x, positions(ids)), out)


def embedding_lookup_sparse(
    ids: TensorLike,
    indices: TensorLike,
    weights: TensorLike,
    table: TensorLike,
    dense_shape: Sequence[int],
    *,
    combiner: str = "sum",
    out: Tensor | None = None,
) -> Tensor:
    """Weighted sums of the table's rows, over the last axis of a sparse tensor of ids.

    Entry i lies at `indices[i]` within `dense_shape`. The combiner "mean" divides each sum by that of its
    weights, and "sqrtn" by the root of the sum of their squares.
    """
    operator = EmbeddingLookupSparse(
        integers("embedding_lookup_sparse", "dense_shape", dense_shape), combiner
    )
    return call(operator, (positions(ids), positions(indices), weights, table), out)
