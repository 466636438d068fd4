"""Readers of the activation functions."""

from __future__ import annotations

from clbackend.importers.tflite.node import Reader
from clbackend.importers.tflite.operators.arithmetic import result_quant, unary
from clbackend.ops.elementwise.curves import Elu, Gelu, Logistic, Tanh
from clbackend.ops.elementwise.hard_swish import HardSwish
from clbackend.ops.elementwise.rectifiers import LeakyRelu, Prelu, Relu

READERS: dict[str, Reader] = {
    "ELU": unary(Elu),
    "GELU": lambda node: (
        Gelu(result_quant(node), approximate=bool(node.option("approximate"))),
        [node.input(0)],
    ),
    "HARD_SWISH": unary(HardSwish),
    "LEAKY_RELU": lambda node: (LeakyRelu(result_quant(node), alpha=node.option("alpha")), [node.input(0)]),
    "LOGISTIC": unary(Logistic),
    "PRELU": lambda node: (Prelu(result_quant(node)), node.operands(0, 1)),
    "RELU": unary(Relu, activation="relu"),
    "RELU6": unary(Relu, activation="relu6"),
    "RELU_0_TO_1": unary(Relu, activation="relu_0_to_1"),
    "RELU_N1_TO_1": unary(Relu, activation="relu_n1_to_1"),
    "TANH": unary(Tanh),
}
