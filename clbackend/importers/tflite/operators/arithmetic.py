"""Readers of elementwise arithmetic, comparisons, logic and conversions."""

from __future__ import annotations

from functools import partial

from clbackend.errors import QuantizationError
from clbackend.importers.tflite.node import Application, FileNode, Reader
from clbackend.ir.quant import Quant
from clbackend.ops.elementwise.add import Add, SquaredDifference, Sub
from clbackend.ops.elementwise.base import Arithmetic
from clbackend.ops.elementwise.builtin import BUILTINS, builtin
from clbackend.ops.elementwise.cast import Cast
from clbackend.ops.elementwise.curves import Exp, Log
from clbackend.ops.elementwise.div import Div
from clbackend.ops.elementwise.functions import FUNCTIONS
from clbackend.ops.elementwise.mul import Mul, NarrowingMul
from clbackend.ops.elementwise.quantize import Dequantize, Quantize
from clbackend.ops.elementwise.rectifiers import Abs
from clbackend.ops.elementwise.roots import Rsqrt, Sqrt
from clbackend.ops.helpers.checks import QUANTIZED


def result_quant(node: FileNode) -> Quant | None:
    """The output's quantization, for the types whose arithmetic heeds it."""
    if node.out_dtype not in QUANTIZED:
        return None
    if node.out_quant is None and node.input(0).quant is not None:
        raise QuantizationError("the input has a scale and zero point, but the output has none")
    return node.out_quant


def unary(kind: type[Arithmetic], activation: str | None = None) -> Reader:
    return lambda node: (kind(result_quant(node), activation), [node.input(0)])


def _binary(kind: type[Arithmetic]) -> Reader:
    return lambda node: (kind(result_quant(node), node.activation), node.operands(0, 1))


def _additive(kind: type[Add]) -> Reader:
    def read(node: FileNode) -> Application:
        operator = kind(result_quant(node), node.activation, bool(node.option("pot_scale_int16")))
        return operator, node.operands(0, 1)

    return read


def _mul(node: FileNode) -> Application:
    if node.out_dtype == node.input(0).dtype:
        return _binary(Mul)(node)
    operator = NarrowingMul(node.out_dtype, node.out_quant, node.activation, ignores_quant=True)
    return operator, node.operands(0, 1)


def _builtin(name: str, node: FileNode) -> Application:
    operator = builtin(name, ignores_quant=True)
    count = len(node.inputs) if name == "add_n" else FUNCTIONS[operator.function].operands
    return operator, node.operands(*range(count))


READERS: dict[str, Reader] = {
    "ABS": unary(Abs),
    "ADD": _additive(Add),
    "CAST": lambda node: (Cast(node.out_dtype), [node.input(0)]),
    "DEQUANTIZE": lambda node: (Dequantize(), [node.input(0)]),
    "DIV": _binary(Div),
    "EXP": unary(Exp),
    "LOG": unary(Log),
    "MUL": _mul,
    "QUANTIZE": lambda node: (Quantize(node.out_quant, node.out_dtype), [node.input(0)]),
    "RSQRT": unary(Rsqrt),
    "SQRT": unary(Sqrt),
    "SQUARED_DIFFERENCE": _binary(SquaredDifference),
    "SUB": _additive(Sub),
    **{name.upper(): partial(_builtin, name) for name in BUILTINS},
}
