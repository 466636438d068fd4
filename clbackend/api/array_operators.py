"""The operators of a Tensor, which give what NumPy gives, but float32 in place of float64."""

from __future__ import annotations

from typing import Any

import numpy as np

from clbackend import arguments
from clbackend.api.comparisons import as_operand, compare
from clbackend.api.eager import call
from clbackend.api.operands import positions
from clbackend.api.tensor import Tensor, element_like, tensor
from clbackend.errors import QuantizationError, UnsupportedError
from clbackend.ir.dtypes import integer_range, kind_of
from clbackend.ir.values import FLOAT32, FLOAT64, DType
from clbackend.ops.elementwise.cast import Cast
from clbackend.ops.elementwise.promoted import RELATIONS, PromotedFunction
from clbackend.ops.movement.gather import Gather
from clbackend.ops.movement.reshape import Reshape
from clbackend.ops.movement.slice import StridedSlice
from clbackend.ops.movement.transpose import Transpose
from clbackend.ops.nn.array_product import ArrayProduct

_WEAK = (int, float, complex)  # Python's own numbers, which take the width of what is beside them.
_FARTHEST = 2**31 - 1  # No axis is longer.


def apply(name: str, *given: Any) -> Any:
    """NumPy's function of that name, or NotImplemented if an operand is nothing like a number or an array."""
    if name in RELATIONS:
        return compare(name, *given)
    operands = [it if type(it) in _WEAK else as_operand(name, it) for it in given]
    if any(it is NotImplemented for it in operands):
        return NotImplemented
    if any(isinstance(it, Tensor) and it.quant for it in operands):
        raise QuantizationError(
            f"{name}: an operator cannot tell a result's quantization; use clb.dequantize(x), "
            "or a function that takes out_quant, such as clb.add"
        )
    dtype = _common_type(name, operands)
    if name == "power" and type(given[1]) in (int, float) and given[1] == 2:  # Exact, which `pow` is not.
        name, operands = "square", operands[:1]
    context = next(it.context for it in operands if isinstance(it, Tensor))
    for position, operand in enumerate(operands):
        if type(operand) in _WEAK:
            with np.errstate(over="ignore"):
                operands[position] = element_like(name, operand, np.empty((), dtype))
        elif operand.dtype == FLOAT64 and not isinstance(operand, Tensor):  # Not for each of its repeats.
            operands[position] = call(Cast(dtype), [tensor(operand, context=context)], None)
    return call(ArrayProduct(dtype) if name == "matmul" else PromotedFunction(name, dtype), operands, None)


def clip(x: Tensor, low: Any, high: Any) -> Tensor:
    least, greatest = integer_range(x.dtype) if kind_of(x.dtype) in "iu" else (-np.inf, np.inf)
    result = x
    for name, bound in (("maximum", low), ("minimum", high)):
        is_beyond = type(bound) is int and (bound < least if name == "maximum" else bound > greatest)
        if bound is not None and not is_beyond and (result := apply(name, result, bound)) is NotImplemented:
            raise UnsupportedError(f"clip: a bound must be a number, an array or None, not {bound!r}")
    return reshape(x, x.shape) if result is x else result


def astype(x: Tensor, given: Any) -> Tensor:
    dtype = arguments.dtype("astype", given)
    if x.quant and kind_of(dtype) in "fc":
        raise QuantizationError(
            "astype: a quantized Tensor stores integers; clb.dequantize(x) gives its floats"
        )
    return call(Cast(dtype), [x], None)


def reshape(x: Tensor, shape: Any) -> Tensor:
    return call(Reshape(arguments.integers("reshape", "shape", shape)), [x], None)


def transposed(x: Tensor) -> Tensor:
    return call(Transpose(), [x], None)


def indexed(x: Tensor, key: Any) -> Tensor:
    if isinstance(key, list | Tensor | np.ndarray):
        if (rows := positions(key)).dtype.kind == "b":
            raise UnsupportedError("a Tensor takes no mask as an index; use clb.select_v2, or clb.where")
        return call(Gather(), [x, rows], None)
    entries = key if isinstance(key, tuple) else (key,)
    slices = [_as_slice(entry) for entry in entries]

    def mask(flags: list[bool]) -> int:
        return sum(flag << position for position, flag in enumerate(flags))

    operator = StridedSlice(
        begin=tuple(_bound(it.start, 0) for it in slices),
        end=tuple(_bound(it.stop, 0) for it in slices),
        strides=tuple(_bound(it.step, 1) for it in slices),
        begin_mask=mask([it.start is None for it in slices]),
        end_mask=mask([it.stop is None for it in slices]),
        ellipsis_mask=mask([it is ... for it in entries]),
        new_axis_mask=mask([it is None for it in entries]),
        shrink_axis_mask=mask([not (it is None or it is ... or isinstance(it, slice)) for it in entries]),
    )
    return call(operator, [x], None)


def _as_slice(entry: Any) -> slice:
    if entry is None or entry is ...:
        return slice(None)
    if isinstance(entry, bool | np.bool_ | list) or getattr(entry, "ndim", 0) > 0:
        raise UnsupportedError(
            "a Tensor takes integers, slices, None and ... as its index, or one array of integers alone; "
            "see clb.gather and clb.gather_nd"
        )
    return entry if isinstance(entry, slice) else slice(entry, None)


def _bound(given: Any, default: int) -> int:
    if given is None:
        return default
    number = arguments.integer("strided_slice", "an index", given)
    return max(-_FARTHEST, min(number, _FARTHEST))


def _common_type(name: str, operands: list[Any]) -> DType:
    types = [type(it) if type(it) in _WEAK else it.dtype.newbyteorder("=") for it in operands]
    try:
        dtype: DType = getattr(np, name).resolve_dtypes((*types, None))[-1]
    except TypeError:
        names = " and ".join(it.__name__ if isinstance(it, type) else str(it) for it in types)
        raise UnsupportedError(f"{name}: it takes no {names}, as in NumPy") from None
    if kind_of(dtype) not in "biuf" or any(np.dtype(it).kind == "c" for it in types):
        raise UnsupportedError(f"{name}: operators take only real numbers, not {dtype}")
    return FLOAT32 if dtype == FLOAT64 else dtype
