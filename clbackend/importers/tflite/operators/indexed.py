"""Readers of the operators that look up and rank elements."""

from __future__ import annotations

from functools import partial

from clbackend.errors import ModelError
from clbackend.importers.tflite.node import Application, FileNode, Reader
from clbackend.importers.tflite.operators.detection import read_detection
from clbackend.importers.tflite.operators.movement import single_integer, taking_any_scales
from clbackend.ir.values import Value
from clbackend.ops.movement.gather import Gather, GatherND
from clbackend.ops.movement.one_hot import OneHot
from clbackend.ops.nn.lookup import EmbeddingLookup, HashtableLookup, HybridEmbeddingLookup
from clbackend.ops.nn.suppression import NonMaxSuppression
from clbackend.ops.nn.top_k import TopKV2


def _inputs(node: FileNode, *positions: int) -> list[Value]:
    return [node.input(position) for position in positions]


def _embedding_lookup(node: FileNode) -> Application:
    ids, table = _inputs(node, 0, 1)
    if node.out_dtype == table.dtype:
        return EmbeddingLookup(), [ids, table]
    return HybridEmbeddingLookup(node.out_dtype), [ids, table]


def _gather(node: FileNode) -> Application:
    return Gather(node.option("axis"), node.option("batch_dims")), _inputs(node, 0, 1)


def _top_k(node: FileNode) -> Application:
    if len(node.outputs) != 2 or (index_type := node.outputs[1].dtype) is None:
        raise ModelError("its outputs must be values and integer indices")
    return TopKV2(single_integer(node, 1), index_type), _inputs(node, 0)


def _suppression(settings: int, node: FileNode) -> Application:
    if len(most := node.sizes(2)) != 1:
        raise ModelError(f"input 2 must hold one integer, not {len(most)}")
    return NonMaxSuppression(*most), _inputs(node, 0, 1, *range(3, 3 + settings))


READERS: dict[str, Reader] = {
    "EMBEDDING_LOOKUP": _embedding_lookup,
    "GATHER": taking_any_scales(_gather),
    "GATHER_ND": taking_any_scales(lambda node: (GatherND(), _inputs(node, 0, 1))),
    "HASHTABLE_LOOKUP": lambda node: (HashtableLookup(), _inputs(node, 0, 1, 2)),
    "NON_MAX_SUPPRESSION_V4": partial(_suppression, 2),
    "NON_MAX_SUPPRESSION_V5": partial(_suppression, 3),
    "ONE_HOT": lambda node: (OneHot(single_integer(node, 1), node.option("axis")), _inputs(node, 0, 2, 3)),
    "TFLite_Detection_PostProcess": read_detection,
    "TOPK_V2": _top_k,
}
