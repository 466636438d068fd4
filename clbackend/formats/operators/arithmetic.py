"""Readers of elementwise arithmetic, comparisons, logic and conversions."""

from __future__ import annotations

from clbackend.errors import QuantizationError
from clbackend.formats.node import Application, FileNode, Reader
from clbackend.ops.checks import QUANTIZED
from clbackend.ops.elementwise.add import Add, SquaredDifference, Sub
from clbackend.ops.elementwise.base import Arithmetic
from clbackend.ops.elementwise.curves import Exp, Log
from clbackend.ops.elementwise.quantize import Dequantize, Quantize
from clbackend.ops.mul import Mul
from clbackend.quant import Quant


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
    return lambda node: (kind(result_quant(node), node.activation), [node.input(0), node.input(1)])


def _additive(kind: type[Add]) -> Reader:
    def read(node: FileNode) -> Application:
        operator = kind(result_quant(node), node.activation, bool(node.option("pot_scale_int16")))
        return operator, [node.input(0), node.input(1)]

    return read


READERS: dict[str, Reader] = {
    "ADD": _additive(Add),
    "DEQUANTIZE": lambda node: (Dequantize(), [node.input(0)]),
    "EXP": unary(Exp),
    "LOG": unary(Log),
    "MUL": _binary(Mul),
    "QUANTIZE": lambda node: (Quantize(node.out_quant, node.out_dtype), [node.input(0)]),
    "SQUARED_DIFFERENCE": _binary(SquaredDifference),
    "SUB": _additive(Sub),
}
