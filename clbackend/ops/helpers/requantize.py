"""The last steps of most arithmetic: rescale an integer, add the zero point, apply the activation."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from clbackend.fixedpoint import quantize_multipliers, round_half_away
from clbackend.ir.values import FLOAT32, INT32, Array, TensorType, Value
from clbackend.kernels.expression import Expression, per_channel, primitive
from clbackend.ops.helpers.checks import require_choice
from clbackend.ops.helpers.float_form import float_form

ACTIVATIONS: dict[str | None, tuple[float, float]] = {
    None: (-math.inf, math.inf),
    "relu": (0.0, math.inf),
    "relu6": (0.0, 6.0),
    "relu_n1_to_1": (-1.0, 1.0),
    "relu_0_to_1": (0.0, 1.0),
}
# These are no clamps, so they apply only to floats.
FLOAT_ACTIVATIONS = ("tanh", "sign_bit")


def check_activation(owner: str, activation: str | None, further: tuple[str, ...] = ()) -> None:
    require_choice(owner, "activation", activation, (*ACTIVATIONS, *further))


def integer_bounds(output: TensorType, activation: str | None) -> tuple[int, int]:
    """The least and greatest stored values that the activation lets through."""
    limits = np.iinfo(output.dtype)
    scale, zero_point = (output.quant.scale, output.quant.zero_point) if output.quant else (1.0, 0)
    # The reference divides in float32, and double gives other bounds: RELU6 at scale 0.8 is 8, not 7.
    with np.errstate(over="ignore"):
        reals = np.array(ACTIVATIONS[activation], np.float32) / np.float32(scale)
    low, high = (round_half_away(reals) + zero_point).tolist()
    return int(max(limits.min, low)), int(min(limits.max, high))


def zero_of(tensor: TensorType | Value) -> int:
    return int(tensor.quant.zero_point) if tensor.quant else 0


def centered_bounds(output: TensorType, activation: str | None = None) -> tuple[int, int]:
    """`integer_bounds`, less the zero point."""
    low, high = integer_bounds(output, activation)
    return low - zero_of(output), high - zero_of(output)


def activate(x: Expression, output: TensorType, activation: str | None) -> Expression:
    """Apply a fused activation to a value that already has the output's type and scale."""
    if activation is None:
        return x
    if activation == "tanh":
        return primitive("floats.builtin", FLOAT32, x, called="tanh")
    if activation == "sign_bit":
        return primitive("floats.sign_bit", FLOAT32, x)
    if output.dtype == FLOAT32:
        return primitive("basic.clamp", FLOAT32, x, *ACTIVATIONS[activation])
    low, high = np.array(integer_bounds(output, activation), output.dtype)
    return primitive("basic.clamp", output.dtype, x, low, high)


def finite_bounds(activation: str | None) -> Array:
    """The reference clamps floats even without an activation, which turns infinity into the largest float."""
    return np.asarray(np.nan_to_num(np.array(ACTIVATIONS[activation], FLOAT32)))


def activate_finitely(x: Expression, output: TensorType, activation: str | None) -> Expression:
    """Like `activate`, but a float result is clamped to `finite_bounds`."""
    if output.dtype == FLOAT32 and activation in ACTIVATIONS:
        return primitive("basic.clamp", FLOAT32, x, *finite_bounds(activation))
    return activate(x, output, activation)


def rescale(
    x: Expression, reals: ArrayLike, *, bound: int = 2**31, clamps_negatives: bool = False
) -> Expression:
    """`multiply_by_quantized_multiplier` of an int32, by one real factor or one per channel.

    Two promises buy a shorter kernel: that `abs(x) <= bound`, and that no negative result is kept.
    """
    multipliers, shifts = quantize_multipliers(np.array(reals, np.float64, ndmin=1))
    # Rounding adds half of what is shifted out, which for a shift of 31 would carry 2^30 past int32.
    if bound <= 2**30 - (shifts == -31).any() and (shifts < 0).all():
        operands = (per_channel(multipliers), per_channel(-shifts))
        return primitive("fixedpoint.scale_down", INT32, x, *operands, signed=not clamps_negatives)
    return primitive("fixedpoint.multiply", INT32, x, per_channel(multipliers), per_channel(shifts))


def saturate(x: Expression, output: TensorType, activation: str | None = None) -> Expression:
    """Add the output's zero point to an int32, and clamp it to the activation and the type."""
    low, high = centered_bounds(output, activation)
    return primitive("fixedpoint.saturate", output.dtype, x, low, high, zero_of(output))


def requantize(
    x: Expression, reals: ArrayLike, output: TensorType, activation: str | None = None, *, bound: int = 2**31
) -> Expression:
    """`rescale`, then `saturate`."""
    low, high = centered_bounds(output, activation)
    factors = set(np.ravel(reals).tolist())
    form = float_form(factors.pop(), low, high) if len(factors) == 1 and output.dtype.itemsize == 1 else None
    if form is not None:
        scaled: Expression = primitive("fixedpoint.scale_in_float", INT32, x, *form, signed=low < 0)
    else:
        scaled = rescale(x, reals, bound=bound, clamps_negatives=low >= 0)
    return saturate(scaled, output, activation)


def centered(x: Expression, tensor: TensorType) -> Expression:
    """A quantized value less its zero point, as an int32."""
    return primitive("basic.subtract", INT32, x, zero_of(tensor))
