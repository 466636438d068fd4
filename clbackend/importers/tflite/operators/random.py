"""Readers of the operators that draw random numbers."""

from __future__ import annotations

from clbackend.errors import ModelError
from clbackend.importers.tflite.generators import generator_of
from clbackend.importers.tflite.node import Application, FileNode, Reader
from clbackend.ir.state import State
from clbackend.ops.random.floats import RandomFloats
from clbackend.ops.random.multinomial import Multinomial


def _generator(node: FileNode) -> State:
    return generator_of(node.file.subgraphs.index(node.subgraph), node.operator, node.variables)


def _floats(node: FileNode, is_normal: bool) -> Application:
    return RandomFloats(node.sizes(0), is_normal), [_generator(node)]


def _multinomial(node: FileNode) -> Application:
    if len(samples := node.sizes(1)) != 1:
        raise ModelError(f"the number of samples must be one number, not {len(samples)}")
    return Multinomial(samples[0], node.out_dtype), [_generator(node), node.input(0)]


READERS: dict[str, Reader] = {
    "MULTINOMIAL": _multinomial,
    "RANDOM_STANDARD_NORMAL": lambda node: _floats(node, is_normal=True),
    "RANDOM_UNIFORM": lambda node: _floats(node, is_normal=False),
}
