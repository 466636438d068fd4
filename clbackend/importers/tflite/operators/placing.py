"""Readers of the operators that put elements in their places, and of two that describe shapes."""

from __future__ import annotations

import numpy as np

from clbackend.importers.tflite.node import Application, FileNode, Reader, named
from clbackend.ir.values import INT32, Value
from clbackend.ops.movement.broadcast_args import BroadcastArgs
from clbackend.ops.movement.reshape import Reshape
from clbackend.ops.movement.reverse_sequence import ReverseSequence
from clbackend.ops.movement.scatter import ScatterND, SparseToDense
from clbackend.ops.movement.spread import Dilate, MatrixDiag, MatrixSetDiag, ZerosLike
from clbackend.ops.movement.stored import OnStoredValues
from clbackend.ops.movement.update_slice import DynamicUpdateSlice
from clbackend.ops.nn.sparse_lookup import COMBINERS, EmbeddingLookupSparse
from clbackend.ops.operator import Operator
from clbackend.ops.reductions.segments import SegmentReduction


def _on_stored(operator: Operator, node: FileNode, *positions: int) -> Application:
    """The reference takes stored values whatever their scales, and the file declares the result's."""
    inputs = node.operands(*positions)
    return OnStoredValues(operator) if any(it.quant for it in inputs) else operator, inputs


def _unsorted_segments(operation: str) -> Reader:
    return lambda node: (SegmentReduction(operation, node.size(2)), node.operands(0, 1))


def _sparse_lookup(node: FileNode) -> Application:
    combiner = named("combiner", node.option("combiner"), dict(enumerate(COMBINERS)))
    return EmbeddingLookupSparse(node.sizes(2), combiner), node.operands(0, 1, 3, 4)


def _reverse_sequence(node: FileNode) -> Application:
    return _on_stored(ReverseSequence(node.option("seq_dim"), node.option("batch_dim")), node, 0, 1)


READERS: dict[str, Reader] = {
    "BROADCAST_ARGS": lambda node: (BroadcastArgs(), node.operands(0, 1)),
    "DILATE": lambda node: _on_stored(Dilate(node.integers(1)), node, 0, 2),
    "DYNAMIC_UPDATE_SLICE": lambda node: _on_stored(DynamicUpdateSlice(), node, 0, 1, 2),
    "EMBEDDING_LOOKUP_SPARSE": _sparse_lookup,
    "MATRIX_DIAG": lambda node: _on_stored(MatrixDiag(), node, 0),
    "MATRIX_SET_DIAG": lambda node: _on_stored(MatrixSetDiag(), node, 0, 1),
    "RANK": lambda node: (Reshape(()), [Value.constant(np.array(len(node.input(0).shape), INT32))]),
    "REVERSE_SEQUENCE": _reverse_sequence,
    "SCATTER_ND": lambda node: _on_stored(ScatterND(node.sizes(2)), node, 0, 1),
    "SPARSE_TO_DENSE": lambda node: _on_stored(SparseToDense(node.sizes(1)), node, 0, 2, 3),
    "UNSORTED_SEGMENT_MAX": _unsorted_segments("max"),
    "UNSORTED_SEGMENT_MIN": _unsorted_segments("min"),
    "UNSORTED_SEGMENT_PROD": _unsorted_segments("product"),
    "UNSORTED_SEGMENT_SUM": _unsorted_segments("sum"),
    "ZEROS_LIKE": lambda node: (ZerosLike(), [node.input(0)]),
}
