"""Readers of the operators that draw random numbers."""

from __future__ import annotations

from clbackend.errors import ModelError
from clbackend.importers.tflite.generators import generator_of
from clbackend.importers.tflite.node import Application, FileNode, Reader
from clbackend.ops.random.floats import RandomFloats
from clbackend.ops.random.multinomial import Multinomial


def _floats(node: FileNode, is_normal: bool) -> Application:
    return RandomFloats(node.sizes(0), is_normal), [generator_of(node.operator, node.variables)]


def _multinomial(node: FileNode) -> Application:
    if len(samples := node.sizes(1)) != 1:
        raise ModelError(f"the number of samples must be one number, not {len(samples)}")
    generator = generator_of(node.operator, node.variables)
    return Multinomial(samples[0], node.out_dtype), [generator, node.input(0)]


READERS: dict[str, Reader] = {
    "MULTINOMIAL": _multinomial,
    "RANDOM_STANDARD_NORMAL": lambda node: _floats(node, is_normal=True),
    "RANDOM_UNIFORM": lambda node: _floats(node, is_normal=False),
}
