"""Eager elementwise arithmetic, comparisons, logic and conversions. Inputs broadcast as in NumPy."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from clbackend import arguments
from clbackend.api.eager import TensorLike, call
from clbackend.api.tensor import Tensor
from clbackend.errors import UnsupportedError
from clbackend.ops.elementwise.add import Add, Sub
from clbackend.ops.elementwise.quantize import Dequantize, Quantize
from clbackend.ops.mul import Mul, MultiplyByQuantizedMultiplier
from clbackend.quant import Quant
from clbackend.values import DType

__all__ = ["add", "dequantize", "mul", "multiply_by_quantized_multiplier", "quantize", "sub"]


def mul(
    a: TensorLike,
    b: TensorLike,
    *,
    out_quant: Quant | None = None,
    activation: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`a * b`. Quantized inputs require `out_quant` and saturate; plain integers wrap."""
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
    return call(Quantize(out_quant, _dtype("quantize", dtype)), (x,), out)


def dequantize(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The float32 numbers that a quantized tensor stands for."""
    return call(Dequantize(), (x,), out)


def _dtype(owner: str, given: DTypeLike) -> DType:
    try:
        return np.dtype(given)
    except (TypeError, ValueError):
        raise UnsupportedError(f"{owner}: dtype {given!r} names no type") from None
