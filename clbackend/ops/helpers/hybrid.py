"""Dynamic-range quantization: float input is quantized on the device, to be multiplied by int8 weights."""

from __future__ import annotations

import math

from clbackend.ir.values import INT32, TensorType, Value
from clbackend.kernels.expression import Expression, primitive


def less_zero_points(
    sums: Expression, zeros: Value, weights: Value, summed_axes: tuple[int, ...]
) -> Expression:
    """Corrects sums of codes that held their `zeros`, and met all of a filter's constant weights."""
    filters = weights.size // math.prod(weights.shape[it] for it in summed_axes)
    totals = weights.derived(
        TensorType((filters,), INT32), ("sums", summed_axes), lambda it: [it.sum(summed_axes, INT32)]
    )
    excess = primitive("basic.multiply", INT32, primitive("basic.convert", INT32, zeros, to="int"), totals)
    return primitive("basic.subtract", INT32, sums, excess)
