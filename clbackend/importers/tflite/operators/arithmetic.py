"""Readers of elementwise arithmetic, comparisons, logic and conversions."""

from __future__ import annotations

from collections.abc import Callable

from clbackend.errors import QuantizationError
from clbackend.importers.tflite.node import Application, FileNode, Reader
from clbackend.ir.quant import Quant
from clbackend.ops.elementwise.add import Add, SquaredDifference, Sub
from clbackend.ops.elementwise.base import Arithmetic
from clbackend.ops.elementwise.cast import Cast
from clbackend.ops.elementwise.choose import Extremum, Select, SelectV2
from clbackend.ops.elementwise.curves import Exp, Log
from clbackend.ops.elementwise.divide import Div, FloorDiv, FloorMod
from clbackend.ops.elementwise.logic import CONNECTIVES, RELATIONS, Comparison, Logical
from clbackend.ops.elementwise.mul import Mul, NarrowingMul
from clbackend.ops.elementwise.powers import Pow, Rsqrt, Sqrt
from clbackend.ops.elementwise.quantize import Dequantize, Quantize
from clbackend.ops.elementwise.unary import Abs, Floor, Neg, Square
from clbackend.ops.helpers.checks import QUANTIZED
from clbackend.ops.operator import Operator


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


def _mul(node: FileNode) -> Application:
    if node.out_dtype == node.input(0).dtype:
        return _binary(Mul)(node)
    operator = NarrowingMul(node.out_dtype, node.out_quant, node.activation, ignores_quant=True)
    return operator, [node.input(0), node.input(1)]


def _applied(inputs: int, kind: Callable[..., Operator], *arguments: object, **options: object) -> Reader:
    return lambda node: (kind(*arguments, **options), [node.input(position) for position in range(inputs)])


READERS: dict[str, Reader] = {
    "ABS": unary(Abs),
    "ADD": _additive(Add),
    "CAST": lambda node: (Cast(node.out_dtype), [node.input(0)]),
    "DEQUANTIZE": _applied(1, Dequantize),
    "DIV": _binary(Div),
    "EXP": unary(Exp),
    "FLOOR": _applied(1, Floor, ignores_quant=True),
    "FLOOR_DIV": _applied(2, FloorDiv, ignores_quant=True),
    "FLOOR_MOD": _applied(2, FloorMod, ignores_quant=True),
    "LOG": unary(Log),
    "LOGICAL_NOT": _applied(1, Logical, "logical_not"),
    "MAXIMUM": _applied(2, Extremum, greatest=True, ignores_quant=True),
    "MINIMUM": _applied(2, Extremum, greatest=False, ignores_quant=True),
    "MUL": _mul,
    "NEG": _applied(1, Neg, ignores_quant=True),
    "POW": _applied(2, Pow, ignores_quant=True),
    "QUANTIZE": lambda node: (Quantize(node.out_quant, node.out_dtype), [node.input(0)]),
    "RSQRT": unary(Rsqrt),
    "SELECT": _applied(3, Select, ignores_quant=True),
    "SELECT_V2": _applied(3, SelectV2, ignores_quant=True),
    "SQRT": unary(Sqrt),
    "SQUARE": _applied(1, Square, ignores_quant=True),
    "SQUARED_DIFFERENCE": _binary(SquaredDifference),
    "SUB": _additive(Sub),
    **{name.upper(): _applied(2, Comparison, name, ignores_quant=True) for name in RELATIONS},
    **{name.upper(): _applied(2, Logical, name) for name in CONNECTIVES},
}
