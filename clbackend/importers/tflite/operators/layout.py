"""Readers of the operators that reorder axes and blocks."""

from __future__ import annotations

from clbackend.importers.tflite.node import Reader
from clbackend.ops.movement.space_batch import BatchToSpaceND, SpaceToBatchND
from clbackend.ops.movement.transpose import Transpose

READERS: dict[str, Reader] = {
    "BATCH_TO_SPACE_ND": lambda node: (BatchToSpaceND(node.integers(1), node.pairs(2)), [node.input(0)]),
    "SPACE_TO_BATCH_ND": lambda node: (SpaceToBatchND(node.integers(1), node.pairs(2)), [node.input(0)]),
    "TRANSPOSE": lambda node: (Transpose(node.integers(1)), [node.input(0)]),
}
