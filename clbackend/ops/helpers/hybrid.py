"""Dynamic-range quantization: float input is quantized on the device, to be multiplied by int8 weights."""

from __future__ import annotations

import math
from collections.abc import Generator

from clbackend.ir.sizes import is_free, larger
from clbackend.ir.values import FLOAT32, INT16, Shape, TensorType, Value, ceil_div
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import primitive
from clbackend.kernels.work import Work, launch

# How many elements one work-item searches for their extremes, unless a row has more such spans than that.
_SPAN = 1024


def quantize_rows(x: Value, rows: Shape, asymmetric: bool) -> Generator[Work, None, tuple[Value, Value]]:
    """Split `x` into equal rows, and give each its own scale.

    Returns the codes, as int16 less their zero point, and the scales, in the shape `rows`.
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
    codes = Value(TensorType((count, x.size // count), INT16))
    yield Map(codes, primitive("weighted.hybrid_code", INT16, x, inverses, zeros))
    return codes, scales
