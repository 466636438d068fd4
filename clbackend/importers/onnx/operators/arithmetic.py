"""Readers of arithmetic, logic and casts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from clbackend.errors import ModelError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.importers.onnx.operators.doubles import with_doubles
from clbackend.ir.dtypes import bits_of, integer_range, kind_of
from clbackend.ir.values import BOOL, FLOAT32, FLOAT64, INT32, INT64, UINT32, Value
from clbackend.ops.elementwise.small_floats import SMALL_FLOATS
from clbackend.ops.movement.bitcast import Bitcast

_NAMED_ALIKE = (
    "Acos Acosh Add Asin Asinh Atan Atanh Ceil Cos Cosh Div Erf Exp Expm1 Floor Log Log1p Mul Neg Not "
    "Round Sin Sinh Sqrt Sub Tan Tanh"
)
_FUNCTIONS = {it: it.lower() for it in _NAMED_ALIKE.split()} | {
    "Abs": "magnitude",
    "And": "both",
    "BitwiseAnd": "bitwise_and",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "Equal": "is_equal",
    "Less": "is_less",
    "LessOrEqual": "is_at_most",
    "Or": "either",
    "Sigmoid": "logistic",
    "Xor": "is_unequal",
}


def _directly(function: str, node: OnnxNode) -> Value:
    return node.compute(function, *map(node.input, range(len(node.inputs))))


def _aligned(read: Reader, node: OnnxNode) -> Value | Sequence[Value | None]:
    """Before opset 7, an attribute says at which axis the second operand starts: see `old_opsets.py`."""
    if node.option("__axis") is not None and node.option("__broadcast"):
        a, b = node.input(0), node.input(1)
        (axis,) = node.axes([node.option("__axis")], len(a.shape))
        node.inputs = a, node.reshape(b, (*b.shape, *(1,) * (len(a.shape) - axis - len(b.shape))))
    return read(node)


def _of_all(function: str, node: OnnxNode) -> Value:
    return reduce(partial(node.compute, function), map(node.input, range(len(node.inputs))))


def _power(node: OnnxNode) -> Value:
    base, exponent = node.widened(0), node.widened(1)
    dtype = FLOAT32 if FLOAT32 in (base.dtype, exponent.dtype) else base.dtype
    power = node.compute("pow", node.cast(base, dtype), node.cast(exponent, dtype))
    if dtype == base.dtype:
        return power
    # A float lacks an integer's last digits, so a whole exponent is applied to the integer where that fits.
    is_whole = node.compute("is_equal", node.compute("floor", exponent), exponent)
    fits = node.compute("is_less", node.compute("magnitude", power), integer_range(base.dtype)[1])
    exact = node.compute("pow", base, node.cast(exponent, base.dtype))
    return node.choose(node.compute("both", is_whole, fits), exact, node.cast(power, base.dtype))


def _sign(node: OnnxNode) -> Value:
    x = node.input(0)
    return node.compute("is_unequal", x, 0) if x.dtype.kind == "u" else node.compute("sign", x)


def _is_infinite(node: OnnxNode) -> Value:
    x, signs = node.widened(0), ((math.inf, "detect_positive"), (-math.inf, "detect_negative"))
    found = [node.compute("is_equal", x, it if node.option(name) else math.nan) for it, name in signs]
    return node.compute("either", *found)


def _clip(node: OnnxNode) -> Value:
    """A float's bounds are finite by default."""
    x = node.input(0)
    greatest = float(np.finfo(FLOAT32).max) if x.dtype == FLOAT32 else None
    greatest = SMALL_FLOATS[x.dtype].greatest if x.dtype in SMALL_FLOATS else greatest
    sides = ("maximum", 1, "min", greatest and -greatest), ("minimum", 2, "max", greatest)
    for function, position, name, default in sides:
        if (bound := node.optional(position) or node.option(name, default)) is not None:
            x = node.compute(function, x, node.reshape(bound, ()) if isinstance(bound, Value) else bound)
    return x


def _cast(node: OnnxNode) -> Value:
    x, dtype = node.input(0), node.out_dtype
    if kind_of(dtype) == "f" and dtype.itemsize == 1 and node.option("saturate", 1):
        greatest = SMALL_FLOATS[dtype].greatest
        return node.clip(node.cast(x, FLOAT32), -greatest, greatest)
    if kind_of(x.dtype) == "f" and kind_of(dtype) in "iu" and (bits_of(dtype) < 32 or dtype == UINT32):
        # The standard leaves a float beyond the type open, and processors wrap it.
        is_rounded = bits_of(dtype) < 8 and x.dtype != FLOAT64
        return node.cast(node.compute("round", x) if is_rounded else x, INT64 if dtype == UINT32 else INT32)
    return x


def _bit_cast(node: OnnxNode) -> Value:
    if bits_of(node.input(0).dtype) != bits_of(node.out_dtype):
        raise ModelError(f"{node.input(0).dtype} and {node.out_dtype} differ in width")
    y = node.apply(Bitcast(node.out_dtype), node.input(0))
    return node.compute("is_unequal", y, False) if y.dtype == BOOL else y


_READERS: dict[str, Reader] = {
    **{name: partial(_directly, function) for name, function in _FUNCTIONS.items()},
    "BitCast": _bit_cast,
    "BitShift": lambda node: _directly(f"shift_{node.choice('direction', ('LEFT', 'RIGHT')).lower()}", node),
    "BitwiseNot": lambda node: node.compute("bitwise_xor", node.input(0), -1),
    "Cast": _cast,
    "CastLike": _cast,
    "Clip": _clip,
    "Greater": lambda node: node.compute("is_less", node.input(1), node.input(0)),
    "GreaterOrEqual": lambda node: node.compute("is_at_most", node.input(1), node.input(0)),
    "IsInf": _is_infinite,
    "IsNaN": lambda node: node.compute("is_unequal", x := node.widened(0), x),
    "Max": partial(_of_all, "maximum"),
    "Mean": lambda node: node.compute("div", _of_all("add", node), len(node.inputs)),
    "Min": partial(_of_all, "minimum"),
    "Mod": lambda node: _directly("rest" if node.option("fmod") else "floor_mod", node),
    "Pow": _power,
    "Reciprocal": lambda node: node.compute("div", 1, node.input(0)),
    "Sign": _sign,
    "Sum": partial(_of_all, "add"),
    "Where": lambda node: node.choose(node.input(0), node.input(1), node.input(2)),
}
READERS = {name: partial(_aligned, read) for name, read in with_doubles(_READERS).items()}
