"""Readers of activations. The recurrent operators name the same ones."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from clbackend.errors import UnsupportedError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.ir.values import BOOL, Value
from clbackend.ops.builder import Operand, as_value


class Activation(NamedTuple):
    build: Callable[..., Value]  # From the node, the input and the parameters.
    defaults: tuple[float, ...] = ()  # Of alpha and beta, as far as it has them.


def _leaky(node: OnnxNode, x: Value, slope: Operand) -> Value:
    return node.choose(node.compute("is_less", x, 0), node.compute("mul", x, slope), x)


def _elu(node: OnnxNode, x: Value, alpha: float, width: float = 1) -> Value:
    curve = node.compute("expm1", x if width == 1 else node.compute("div", x, width))
    return node.choose(node.compute("is_less", x, 0), node.scaled(curve, alpha), x)


def _hard_sigmoid(node: OnnxNode, x: Value, alpha: float, beta: float) -> Value:
    return node.clip(node.scaled(x, alpha, beta), 0, 1)


def _softplus(node: OnnxNode, x: Value) -> Value:
    """In a form that does not overflow."""
    small = node.compute("exp", node.compute("neg", node.compute("magnitude", x)))
    return node.compute("add", node.compute("maximum", x, 0), node.compute("log1p", small))


ACTIVATIONS = {
    "Affine": Activation(lambda node, x, alpha, beta: node.scaled(x, alpha, beta), (1, 0)),
    "Elu": Activation(_elu, (1,)),
    "HardSigmoid": Activation(_hard_sigmoid, (0.2, 0.5)),
    "LeakyRelu": Activation(_leaky, (0.01,)),
    "ParametricSoftplus": Activation(
        lambda node, x, a, b: node.scaled(_softplus(node, node.scaled(x, b)), a), (1, 1)
    ),
    "Relu": Activation(lambda node, x: node.compute("maximum", x, 0)),
    "ScaledTanh": Activation(
        lambda node, x, a, b: node.scaled(node.compute("tanh", node.scaled(x, b)), a), (1, 1)
    ),
    "Sigmoid": Activation(lambda node, x: node.compute("logistic", x)),
    "Softplus": Activation(_softplus),
    "Softsign": Activation(
        lambda node, x: node.compute("div", x, node.scaled(node.compute("magnitude", x), 1, 1))
    ),
    "Tanh": Activation(lambda node, x: node.compute("tanh", x)),
    "ThresholdedRelu": Activation(
        lambda node, x, alpha: node.choose(node.compute("is_less", alpha, x), x, 0), (1,)
    ),
}


def _activated(activation: Activation, node: OnnxNode) -> Value:
    return activation.build(node, node.widened(0), *map(node.option, ("alpha", "beta"), activation.defaults))


def _gated(gate: Callable[[OnnxNode, Value], Value], node: OnnxNode) -> Value:
    return node.compute("mul", x := node.widened(0), gate(node, x))


def _hard_swish_gate(node: OnnxNode, x: Value) -> Value:
    return _hard_sigmoid(node, x, 1 / 6, 0.5)


def _selu(node: OnnxNode, x: Value, alpha: float, gamma: float) -> Value:
    return node.scaled(_elu(node, x, alpha), gamma)


_AFTER_LAYERS = ACTIVATIONS | {
    "Clip": Activation(lambda node, x, low, high: node.clip(x, low, high), (-math.inf, math.inf)),
    "HardSwish": Activation(lambda node, x: node.compute("mul", x, _hard_swish_gate(node, x))),
    "Selu": Activation(_selu, (1.6732632, 1.050701)),
}


def with_activation(node: OnnxNode, x: Value, parameters: Iterable[float]) -> Value:
    """With the one that a fused layer names, if it does."""
    if not node.option("activation"):
        return x
    activation, given = _AFTER_LAYERS[node.choice("activation", _AFTER_LAYERS)], iter(parameters)
    return activation.build(node, x, *(next(given, it) for it in activation.defaults))


def _prelu(node: OnnxNode) -> Value:
    x, slopes = node.widened(0), node.input(1)
    if node.option("__by_channel") and len(slopes.shape) == 1 and len(x.shape) > 1:  # See `old_opsets.py`.
        slopes = node.along(slopes, 1, len(x.shape))
    return _leaky(node, x, slopes)


def _dropout(node: OnnxNode) -> list[Value]:
    x, is_training, ratio = node.input(0), node.numbers(2), node.optional(1)
    if is_training and is_training[0] and (ratio is None or node.number(1)):
        raise UnsupportedError("training is not supported")
    return [x, node.broadcast(as_value(True, BOOL), x.shape)] if node.wants(1) else [x]


READERS: dict[str, Reader] = {
    **{name: partial(_activated, ACTIVATIONS[name]) for name in ACTIVATIONS.keys() - {"Sigmoid", "Tanh"}},
    "Celu": lambda node: _elu(node, node.widened(0), node.option("alpha"), node.option("alpha")),
    "Dropout": _dropout,
    "Gelu": lambda node: node.compute(
        "tanh_gelu" if node.choice("approximate", ("none", "tanh")) == "tanh" else "gelu", node.input(0)
    ),
    "HardSwish": partial(_gated, _hard_swish_gate),
    "Mish": partial(_gated, lambda node, x: node.compute("tanh", _softplus(node, x))),
    "PRelu": _prelu,
    "Selu": lambda node: _selu(node, node.widened(0), node.option("alpha"), node.option("gamma")),
}
