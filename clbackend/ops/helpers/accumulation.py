"""Integer sums of products: how large they get, and the reference's special ways to scale them down."""

from __future__ import annotations

import math

import numpy as np

from clbackend.fixedpoint import quantize_multipliers
from clbackend.ir.sizes import is_free
from clbackend.ir.values import INT32, INT64, MAX_TENSOR_BYTES, Array, Value
from clbackend.kernels.expression import Expression, per_channel, primitive
from clbackend.kernels.filtering import largest_magnitude_sum
from clbackend.ops.elementwise.scaling import reach
from clbackend.ops.helpers.requantize import zero_of
from clbackend.ops.movement.stored import is_per_axis

# With this factor or a larger one, every sum but zero saturates a 16-bit result.
_SATURATING_SCALE = 2.0**16
# A tighter bound would choose no cheaper arithmetic, so it is not worth a pass over the weights.
_HARMLESS_BOUND = 2**29


def weights_zero(weights: Value) -> int:
    """Weights with a scale for each filter are signed, and their zero points are 0."""
    return 0 if is_per_axis(weights.type) else zero_of(weights)


def products_bound(x: Value, weights: Value, summed_axes: tuple[int, ...]) -> int:
    """A magnitude that no filter's sum exceeds, nor any part of that sum."""
    largest = -np.iinfo(weights.dtype).min if is_per_axis(weights.type) else reach(weights)
    terms = math.prod(weights.shape[axis] for axis in summed_axes)
    by_types = reach(x) * largest * (MAX_TENSOR_BYTES if is_free(terms) else terms)
    if not weights.is_constant or by_types <= _HARMLESS_BOUND:
        return by_types
    return reach(x) * largest_magnitude_sum(weights.data, weights_zero(weights), summed_axes)


def bias_bound(bias: Value | None) -> int:
    if bias is None:
        return 0
    return (
        -np.iinfo(bias.dtype).min
        if not bias.is_constant
        else max(int(bias.data.max()), -int(bias.data.min()))
    )


def add_bias(total: Expression, bias: Value | None) -> Expression:
    """Their sum, in the wider of their types."""
    if bias is None:
        return total
    if total.dtype == bias.dtype:
        return primitive("basic.add", total.dtype, total, bias)
    return primitive(
        "basic.add", INT64, *(primitive("basic.convert", INT64, it, to="long") for it in (total, bias))
    )


def wide_factors(reals: Array) -> tuple[Array, Array]:
    """Multipliers and right shifts for 64-bit sums, which keep 15 bits of each multiplier."""
    multipliers, shifts = quantize_multipliers(np.minimum(np.nan_to_num(reals, posinf=0), _SATURATING_SCALE))
    reduced = np.minimum((multipliers.astype(INT64) + 2**15) >> 16, 2**15 - 1)
    right = np.maximum(15 - shifts, 1)
    reduced <<= right - (15 - shifts)
    return reduced.astype(INT32), right


def rescale_wide(total: Expression, reals: Array) -> Expression:
    """The rule for 64-bit sums: round once, ties toward +infinity."""
    return primitive("weighted.scale_wide", INT32, total, *map(per_channel, wide_factors(reals)))


def rescale_as_double(total: Expression, reals: Array) -> Expression:
    """FULLY_CONNECTED's rule: multiply in double and round once, ties away from zero."""
    fractions, exponents = np.frexp(np.minimum(reals, _SATURATING_SCALE))
    shifts = np.maximum(exponents + 45, 0).astype(INT32)
    mantissas = np.ldexp(fractions, exponents + 109 - shifts).astype(np.uint64).view(INT64)
    operands = per_channel(mantissas), per_channel(shifts)
    return primitive("weighted.scale_as_double", INT32, total, *operands, wide=total.dtype == INT64)
