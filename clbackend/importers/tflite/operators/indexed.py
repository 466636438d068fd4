"""Readers of the operators that look up and rank elements."""

from __future__ import annotations

from clbackend.errors import ModelError
from clbackend.importers.tflite.node import Application, FileNode, Reader
from clbackend.importers.tflite.operators.detection import read_detection
from clbackend.importers.tflite.operators.movement import taking_any_scales
from clbackend.ops.movement.gather import Gather, GatherND
from clbackend.ops.movement.one_hot import OneHot
from clbackend.ops.nn.lookup import EmbeddingLookup, HashtableLookup, HybridEmbeddingLookup
from clbackend.ops.nn.suppression import NonMaxSuppression
from clbackend.ops.nn.top_k import TopKV2


def _embedding_lookup(node: FileNode) -> Application:
    ids, table = node.operands(0, 1)
    if node.out_dtype == table.dtype:
        return EmbeddingLookup(), [ids, table]
    return HybridEmbeddingLookup(node.out_dtype), [ids, table]


def _gather(node: FileNode) -> Application:
    return Gather(node.option("axis"), node.option("batch_dims")), node.operands(0, 1)


def _top_k(node: FileNode) -> Application:
    if len(node.outputs) != 2 or (index_type := node.outputs[1].dtype) is None:
        raise ModelError("its outputs must be values and integer indices")
    return TopKV2(node.integer(1), index_type), node.operands(0)


READERS: dict[str, Reader] = {
    "EMBEDDING_LOOKUP": _embedding_lookup,
    "GATHER": taking_any_scales(_gather),
    "GATHER_ND": taking_any_scales(lambda node: (GatherND(), node.operands(0, 1))),
    "HASHTABLE_LOOKUP": lambda node: (HashtableLookup(), node.operands(0, 1, 2)),
    "NON_MAX_SUPPRESSION_V4": lambda node: (NonMaxSuppression(node.size(2)), node.operands(0, 1, 3, 4)),
    "NON_MAX_SUPPRESSION_V5": lambda node: (NonMaxSuppression(node.size(2)), node.operands(0, 1, 3, 4, 5)),
    "ONE_HOT": lambda node: (OneHot(node.integer(1), node.option("axis")), node.operands(0, 2, 3)),
    "TFLite_Detection_PostProcess": read_detection,
    "TOPK_V2": _top_k,
}
