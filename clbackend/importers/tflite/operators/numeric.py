"""Readers of trigonometry, step functions, bitwise operators and running sums."""

from __future__ import annotations

from clbackend.errors import ModelError, UnsupportedError
from clbackend.importers.tflite.node import Application, FileNode, Reader
from clbackend.importers.tflite.operators.movement import single_integer
from clbackend.ops.elementwise.add_n import AddN
from clbackend.ops.elementwise.angles import Atan2, Cos, Sin
from clbackend.ops.elementwise.base import Unscaled
from clbackend.ops.elementwise.bitwise import BitwiseXor, RightShift
from clbackend.ops.elementwise.steps import Bucketize, Ceil, FakeQuant, Round, Sign
from clbackend.ops.movement.bitcast import Bitcast
from clbackend.ops.reductions.cumsum import Cumsum
from clbackend.ops.reductions.log_softmax import LogSoftmax
from clbackend.ops.reductions.reduce_window import ReduceWindow

_WINDOW_FUNCTIONS = {1: "add", 2: "mul", 3: "min", 4: "max", 5: "all", 6: "any"}


def _unscaled(kind: type[Unscaled], inputs: int = 1) -> Reader:
    return lambda node: (kind(ignores_quant=True), [node.input(position) for position in range(inputs)])


def _cumsum(node: FileNode) -> Application:
    operator = Cumsum(single_integer(node, 1), bool(node.option("exclusive")), bool(node.option("reverse")))
    return operator, [node.input(0)]


def _fake_quant(node: FileNode) -> Application:
    if node.option("narrow_range"):
        raise UnsupportedError("narrow_range is for weights, and the reference refuses it too")
    return FakeQuant(node.option("min"), node.option("max"), node.option("num_bits")), [node.input(0)]


def _reduce_window(node: FileNode) -> Application:
    if (code := node.option("reduce_function")) not in _WINDOW_FUNCTIONS:
        raise ModelError(f"{code} names no reduce function")
    operator = ReduceWindow(_WINDOW_FUNCTIONS[code], node.integers(2), node.integers(3), node.integers(4))
    return operator, [node.input(0), node.input(1)]


READERS: dict[str, Reader] = {
    "ADD_N": lambda node: _unscaled(AddN, len(node.inputs))(node),
    "ATAN2": _unscaled(Atan2, 2),
    "BITCAST": lambda node: (Bitcast(node.out_dtype), [node.input(0)]),
    "BITWISE_XOR": _unscaled(BitwiseXor, 2),
    "BUCKETIZE": lambda node: (Bucketize(tuple(node.option("boundaries", ()))), [node.input(0)]),
    "CEIL": _unscaled(Ceil),
    "COS": _unscaled(Cos),
    "CUMSUM": _cumsum,
    "FAKE_QUANT": _fake_quant,
    "LOG_SOFTMAX": lambda node: (LogSoftmax(node.out_quant), [node.input(0)]),
    "REDUCE_WINDOW": _reduce_window,
    "RIGHT_SHIFT": _unscaled(RightShift, 2),
    "ROUND": _unscaled(Round),
    "SIGN": _unscaled(Sign),
    "SIN": _unscaled(Sin),
}
