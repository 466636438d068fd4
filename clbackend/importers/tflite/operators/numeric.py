"""Readers of step functions, bit casts, running sums and window reductions."""

from __future__ import annotations

from clbackend.errors import UnsupportedError
from clbackend.importers.tflite.node import Application, FileNode, Reader, named
from clbackend.ops.elementwise.steps import Bucketize, FakeQuant
from clbackend.ops.movement.bitcast import Bitcast
from clbackend.ops.reductions.cumsum import Cumsum
from clbackend.ops.reductions.log_softmax import LogSoftmax
from clbackend.ops.reductions.reduce_window import ReduceWindow

_WINDOW_FUNCTIONS = {1: "add", 2: "mul", 3: "min", 4: "max", 5: "all", 6: "any"}


def _cumsum(node: FileNode) -> Application:
    operator = Cumsum(node.integer(1), bool(node.option("exclusive")), bool(node.option("reverse")))
    return operator, [node.input(0)]


def _fake_quant(node: FileNode) -> Application:
    if node.option("narrow_range"):
        raise UnsupportedError("narrow_range is for weights, and the reference refuses it too")
    return FakeQuant(node.option("min"), node.option("max"), node.option("num_bits")), [node.input(0)]


def _reduce_window(node: FileNode) -> Application:
    function = named("reduce function", node.option("reduce_function"), _WINDOW_FUNCTIONS)
    operator = ReduceWindow(function, node.integers(2), node.integers(3), node.integers(4))
    return operator, node.operands(0, 1)


READERS: dict[str, Reader] = {
    "BITCAST": lambda node: (Bitcast(node.out_dtype), [node.input(0)]),
    "BUCKETIZE": lambda node: (Bucketize(tuple(node.option("boundaries", ()))), [node.input(0)]),
    "CUMSUM": _cumsum,
    "FAKE_QUANT": _fake_quant,
    "LOG_SOFTMAX": lambda node: (LogSoftmax(node.out_quant), [node.input(0)]),
    "REDUCE_WINDOW": _reduce_window,
}
