"""Dynamic-range quantization: float input is quantized on the device, to be multiplied by int8 weights."""

from __future__ import annotations

import math
from collections.abc import Generator
from typing import NamedTuple

from clbackend.ir.sizes import is_free, larger
from clbackend.ir.values import FLOAT32, INT8, INT16, INT32, Shape, TensorType, Value, ceil_div
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import Expression, primitive
from clbackend.kernels.work import Work, launch

# How many elements one work-item searches for their extremes, unless a row has more such spans than that.
_SPAN = 1024


class QuantizedRows(NamedTuple):
    codes: Value
    scales: Value
    zeros: Value  # As floats.


def quantize_rows(
    x: Value, rows: Shape, asymmetric: bool, *, as_bytes: bool = False
) -> Generator[Work, None, QuantizedRows]:
    """Split `x` into equal rows, and give each its own scale, in the shape `rows`.

    The codes are int16 less their zero point, or else bytes that still hold it.
    """
    count = math.prod(rows)
    searched, length = x, x.size // count
    if is_free(length) or length > _SPAN:
        span = larger(ceil_div(length, _SPAN // 2), _SPAN)
        parts = ceil_div(length, span)
        extremes = Value(TensorType((count, parts, 2), FLOAT32))
        sizes = {"length": length, "parts": parts, "span": span}
        yield launch(
            "hybrid/extremes", count * parts, reads={"x": searched}, writes={"y": extremes}, scalars=sizes
        )
        searched, length = extremes, 2 * parts
    scales, inverses, zeros = (Value(TensorType(shape, FLOAT32)) for shape in (rows, (count, 1), (count, 1)))
    yield launch(
        "hybrid/grids",
        count,
        reads={"x": searched},
        writes={"scales": scales, "inverses": inverses, "zeros": zeros},
        scalars={"length": length},
        asymmetric=asymmetric,
    )
    code = primitive("weighted.hybrid_code", INT16, x, inverses, zeros)
    if as_bytes:
        code = primitive("basic.add", INT8, code, _as_integers(zeros))
    codes = Value(TensorType((count, x.size // count), code.dtype))
    yield Map(codes, code)
    return QuantizedRows(codes, scales, zeros)


def less_zero_points(
    sums: Expression, zeros: Value, weights: Value, summed_axes: tuple[int, ...]
) -> Expression:
    """Corrects sums of codes that held their `zeros`, and met all of a filter's constant weights."""
    filters = weights.size // math.prod(weights.shape[it] for it in summed_axes)
    totals = weights.derived(
        TensorType((filters,), INT32), ("sums", summed_axes), lambda it: [it.sum(summed_axes, INT32)]
    )
    excess = primitive("basic.multiply", INT32, _as_integers(zeros), totals)
    return primitive("basic.subtract", INT32, sums, excess)


def _as_integers(zeros: Value) -> Expression:
    return primitive("basic.convert", INT32, zeros, to="int")
