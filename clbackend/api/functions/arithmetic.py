"""Eager elementwise arithmetic, comparisons, logic and conversions. Inputs broadcast as in NumPy."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from clbackend import arguments
from clbackend.api.eager import TensorLike, call
from clbackend.api.tensor import Tensor
from clbackend.ir.quant import Quant
from clbackend.ops.elementwise.add import Add, SquaredDifference, Sub
from clbackend.ops.elementwise.builtin import builtin
from clbackend.ops.elementwise.cast import Cast
from clbackend.ops.elementwise.curves import Exp, Log
from clbackend.ops.elementwise.div import Div
from clbackend.ops.elementwise.mul import Mul, MultiplyByQuantizedMultiplier, NarrowingMul
from clbackend.ops.elementwise.quantize import Dequantize, Quantize
from clbackend.ops.elementwise.rectifiers import Abs
from clbackend.ops.elementwise.roots import Rsqrt, Sqrt


def mul(
    a: TensorLike,
    b: TensorLike,
    *,
    out_quant: Quant | None = None,
    activation: str | None = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`a * b`. Quantized inputs require `out_quant` and saturate; plain integers wrap.

    int16 inputs may ask for an 8-bit `dtype`, whose scale is then 2**23 times the product of theirs.
    """
    if dtype is not None and (result := arguments.dtype("mul", dtype)) != getattr(a, "dtype", object):
        return call(NarrowingMul(result, out_quant, activation), (a, b), out)
    return call(Mul(out_quant, activation), (a, b), out)


def add(
    a: TensorLike,
    b: TensorLike,
    *,
    out_quant: Quant | None = None,
    activation: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`a + b`. Quantized inputs require `out_quant` and saturate; plain integers wrap."""
    return call(Add(out_quant, activation), (a, b), out)


def sub(
    a: TensorLike,
    b: TensorLike,
    *,
    out_quant: Quant | None = None,
    activation: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`a - b`. Quantized inputs require `out_quant` and saturate; plain integers wrap."""
    return call(Sub(out_quant, activation), (a, b), out)


def multiply_by_quantized_multiplier(
    x: TensorLike, multiplier: int | Sequence[int], shift: int | Sequence[int], *, out: Tensor | None = None
) -> Tensor:
    """`x * multiplier * 2**(shift - 31)` for int32, rounded as `clb.fixedpoint` does on the host.

    `multiplier` and `shift` are each one integer, or one for every index of the last axis.
    """
    name = "multiply_by_quantized_multiplier"
    numbers = arguments.integers(name, "multiplier", multiplier), arguments.integers(name, "shift", shift)
    return call(MultiplyByQuantizedMultiplier(*numbers), (x,), out)


def quantize(
    x: TensorLike, *, out_quant: Quant, dtype: DTypeLike = np.int8, out: Tensor | None = None
) -> Tensor:
    """Floats or quantized integers as `dtype` with `out_quant`, saturated. Floats may go per axis."""
    return call(Quantize(out_quant, arguments.dtype("quantize", dtype)), (x,), out)


def dequantize(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The float32 numbers that a quantized tensor, or one of narrower floats, stands for."""
    return call(Dequantize(), (x,), out)


def div(
    a: TensorLike,
    b: TensorLike,
    *,
    out_quant: Quant | None = None,
    activation: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`a / b`; int32 truncates. An integer zero in `b` raises no later than when the result is read."""
    return call(Div(out_quant, activation), (a, b), out)


def floor_div(a: TensorLike, b: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`floor(a / b)`. An integer zero in `b` raises no later than when the result is read."""
    return call(builtin("floor_div"), (a, b), out)


def floor_mod(a: TensorLike, b: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The remainder of `floor_div`, which has the sign of `b`."""
    return call(builtin("floor_mod"), (a, b), out)


def pow(base: TensorLike, exponent: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`base ** exponent`. int32 wraps, and a negative exponent raises no later than when it is read."""
    return call(builtin("pow"), (base, exponent), out)


def squared_difference(
    a: TensorLike, b: TensorLike, *, out_quant: Quant | None = None, out: Tensor | None = None
) -> Tensor:
    """`(a - b) ** 2`."""
    return call(SquaredDifference(out_quant), (a, b), out)


def maximum(a: TensorLike, b: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The greater of `a` and `b`, which must be quantized alike; `b` where either is NaN."""
    return call(builtin("maximum"), (a, b), out)


def minimum(a: TensorLike, b: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The lesser of `a` and `b`, which must be quantized alike; `b` where either is NaN."""
    return call(builtin("minimum"), (a, b), out)


def neg(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`-x`. Integers wrap."""
    return call(builtin("neg"), (x,), out)


def abs(x: TensorLike, *, out_quant: Quant | None = None, out: Tensor | None = None) -> Tensor:
    """`|x|`. `out_quant` defaults to the input's."""
    return call(Abs(out_quant), (x,), out)


def floor(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The greatest whole number that is at most `x`."""
    return call(builtin("floor"), (x,), out)


def square(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`x * x`."""
    return call(builtin("square"), (x,), out)


def sqrt(x: TensorLike, *, out_quant: Quant | None = None, out: Tensor | None = None) -> Tensor:
    """The square root, correctly rounded for floats. A negative quantized value raises when read."""
    return call(Sqrt(out_quant), (x,), out)


def rsqrt(x: TensorLike, *, out_quant: Quant | None = None, out: Tensor | None = None) -> Tensor:
    """`1 / sqrt(x)`. A negative quantized value raises no later than when the result is read."""
    return call(Rsqrt(out_quant), (x,), out)


def exp(x: TensorLike, *, out_quant: Quant | None = None, out: Tensor | None = None) -> Tensor:
    """`e ** x`."""
    return call(Exp(out_quant), (x,), out)


def log(x: TensorLike, *, out_quant: Quant | None = None, out: Tensor | None = None) -> Tensor:
    """The natural logarithm. A quantized value that is not positive gives the least result."""
    return call(Log(out_quant), (x,), out)


def equal(a: TensorLike, b: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`a == b`. Quantized 8-bit values are compared as reals rounded to 1/256."""
    return call(builtin("equal"), (a, b), out)


def not_equal(a: TensorLike, b: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`a != b`. Quantized 8-bit values are compared as reals rounded to 1/256."""
    return call(builtin("not_equal"), (a, b), out)


def less(a: TensorLike, b: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`a < b`. Quantized 8-bit values are compared as reals rounded to 1/256."""
    return call(builtin("less"), (a, b), out)


def less_equal(a: TensorLike, b: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`a <= b`. Quantized 8-bit values are compared as reals rounded to 1/256."""
    return call(builtin("less_equal"), (a, b), out)


def greater(a: TensorLike, b: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`a > b`. Quantized 8-bit values are compared as reals rounded to 1/256."""
    return call(builtin("greater"), (a, b), out)


def greater_equal(a: TensorLike, b: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`a >= b`. Quantized 8-bit values are compared as reals rounded to 1/256."""
    return call(builtin("greater_equal"), (a, b), out)


def logical_and(a: TensorLike, b: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`a and b`, for bool tensors."""
    return call(builtin("logical_and"), (a, b), out)


def logical_or(a: TensorLike, b: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`a or b`, for bool tensors."""
    return call(builtin("logical_or"), (a, b), out)


def logical_not(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`not x`, for a bool tensor."""
    return call(builtin("logical_not"), (x,), out)


def select(condition: TensorLike, a: TensorLike, b: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`a` where `condition` holds, else `b`. A vector of conditions picks along the first axis."""
    return call(builtin("select"), (condition, a, b), out)


def select_v2(condition: TensorLike, a: TensorLike, b: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`a` where `condition` holds, else `b`, with all three broadcast."""
    return call(builtin("select_v2"), (condition, a, b), out)


def cast(x: TensorLike, dtype: DTypeLike, *, out: Tensor | None = None) -> Tensor:
    """The stored values as `dtype`, without quantization. Integers wrap; floats truncate and saturate."""
    return call(Cast(arguments.dtype("cast", dtype)), (x,), out)
