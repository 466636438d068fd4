"""Dynamic-range quantization: float input is quantized on the device, to be multiplied by int8 weights."""

from __future__ import annotations

import math
from collections.abc import Generator
from typing import NamedTuple

from clbackend.ir.values import FLOAT32, INT8, INT16, INT32, Shape, TensorType, Value
from clbackend.kernels.expression import Expression, primitive
from clbackend.kernels.hybrid import QuantizeRows, as_integers
from clbackend.kernels.work import Work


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
    codes = Value(TensorType((count, x.size // count), INT8 if as_bytes else INT16))
    scales, zeros = (Value(TensorType(shape, FLOAT32)) for shape in (rows, (count, 1)))
    yield QuantizeRows(x, codes, scales, zeros, asymmetric)
    return QuantizedRows(codes, scales, zeros)


def less_zero_points(
    sums: Expression, zeros: Value, weights: Value, summed_axes: tuple[int, ...]
) -> Expression:
    """Corrects sums of codes that held their `zeros`, and met all of a filter's constant weights."""
    filters = weights.size // math.prod(weights.shape[it] for it in summed_axes)
    totals = weights.derived(
        TensorType((filters,), INT32), ("sums", summed_axes), lambda it: [it.sum(summed_axes, INT32)]
    )
    excess = primitive("basic.multiply", INT32, as_integers(zeros), totals)
    return primitive("basic.subtract", INT32, sums, excess)
