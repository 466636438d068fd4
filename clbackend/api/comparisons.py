"""The comparison operators of a Tensor, which give what NumPy gives for its stored values."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np

from clbackend.api.eager import call
from clbackend.api.tensor import Tensor, host_array
from clbackend.errors import QuantizationError
from clbackend.ir.dtypes import integer_range, kind_of
from clbackend.ir.values import BOOL, UINT8, Array, DType
from clbackend.ops.elementwise.promoted import PromotedComparison
from clbackend.runtime.opencl import interop


def compare(kind: str, x: Tensor | Array, other: Any) -> Any:
    """A Tensor of bools, or NotImplemented if `other` is nothing like a number or an array."""
    if type(other) is int and kind_of(x.dtype) in "biu":
        return call(PromotedComparison(kind), (x, _integer_beside(x.dtype, other)), None)
    if type(other) in (int, float, complex):
        other = _float_beside(x.dtype, other)
    elif (other := as_operand(kind, other)) is NotImplemented:
        return NotImplemented
    _check_quantization(kind, x, other)
    return call(PromotedComparison(kind), (x, other), None)


def as_operand(owner: str, given: Any) -> Any:
    """A Tensor or an array, or else NotImplemented."""
    if isinstance(given, Tensor) or interop.is_pyopencl_array(given):
        return given
    is_array_like = isinstance(given, Number | Sequence) or hasattr(given, "__array__")
    return (
        host_array(owner, given) if is_array_like and not isinstance(given, str | bytes) else NotImplemented
    )


def _integer_beside(dtype: DType, number: int) -> Array:
    """One that is beyond the type's range compares as an infinity does."""
    dtype = UINT8 if dtype == BOOL else dtype
    least, greatest = integer_range(dtype)
    if least <= number <= greatest:
        return np.array(number, dtype)
    return np.array(np.inf if number > greatest else -np.inf, np.float32)


def _float_beside(dtype: DType, number: complex) -> Array:
    """Python's own numbers have no width, and are rounded to that of the other operand."""
    _, promoted, _ = np.equal.resolve_dtypes((dtype, type(number), None))
    with np.errstate(over="ignore"):
        return np.array(float(number) if isinstance(number, int) else number, promoted)


def _check_quantization(kind: str, a: Any, b: Any) -> None:
    """Refuse the cases in which the caller most likely means the real values."""
    quants = [it.quant for it in (a, b) if isinstance(it, Tensor) and it.quant]
    if quants and (quants[0] != quants[-1] or any(kind_of(it.dtype) in "fc" for it in (a, b))):
        raise QuantizationError(
            f"{kind}: a quantized Tensor compares its stored integers, and so not with floats or with "
            "another quantization; dequantize it first"
        )
