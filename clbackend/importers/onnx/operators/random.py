"""Readers of the operators that draw random numbers. The numbers are not ONNX Runtime's, seeded or not."""

from __future__ import annotations

from functools import partial

import numpy as np

from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.ir.state import State
from clbackend.ir.values import INT64, Value
from clbackend.ops.random.floats import RandomFloats
from clbackend.ops.random.multinomial import Multinomial


def _generator(node: OnnxNode) -> State:
    seed = node.option("seed")
    seeds = (0, 0) if seed is None else (int(np.float32(seed).view(np.uint32)), 1)
    return node.variables.generator(node.operator.subgraph, node.operator.outputs[0], seeds)


def _floats(is_normal: bool, node: OnnxNode) -> Value:
    shape = node.input(0).shape if node.inputs else node.option("shape")
    drawn = node.apply(RandomFloats(shape, is_normal), _generator(node))
    if is_normal:
        return node.scaled(drawn, node.option("scale"), node.option("mean"))
    return node.scaled(drawn, node.option("high") - node.option("low"), node.option("low"))


def _bernoulli(node: OnnxNode) -> Value:
    chances = node.widened(0)
    return node.compute("is_less", node.apply(RandomFloats(chances.shape), _generator(node)), chances)


READERS: dict[str, Reader] = {
    "Bernoulli": _bernoulli,
    "Multinomial": lambda node: node.apply(
        Multinomial(node.option("sample_size"), INT64), _generator(node), node.widened(0)
    ),
    "RandomNormal": partial(_floats, True),
    "RandomNormalLike": partial(_floats, True),
    "RandomUniform": partial(_floats, False),
    "RandomUniformLike": partial(_floats, False),
}
