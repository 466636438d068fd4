"""Readers of the operators that draw random numbers."""

from __future__ import annotations

from clbackend.importers.tflite.generators import generator_of
from clbackend.importers.tflite.node import FileNode, Reader
from clbackend.ir.state import State
from clbackend.ops.random.floats import RandomFloats
from clbackend.ops.random.multinomial import Multinomial


def _generator(node: FileNode) -> State:
    return generator_of(node.file.subgraphs.index(node.subgraph), node.operator, node.variables)


READERS: dict[str, Reader] = {
    "MULTINOMIAL": lambda node: (
        Multinomial(node.size(1), node.out_dtype),
        [_generator(node), node.input(0)],
    ),
    "RANDOM_STANDARD_NORMAL": lambda node: (RandomFloats(node.sizes(0), is_normal=True), [_generator(node)]),
    "RANDOM_UNIFORM": lambda node: (RandomFloats(node.sizes(0), is_normal=False), [_generator(node)]),
}
