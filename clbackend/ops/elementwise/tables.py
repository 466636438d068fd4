"""Functions of one quantized value, tabulated on the host in the reference's own float32 arithmetic."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from functools import cache

import numpy as np

from clbackend.fixedpoint import round_half_away
from clbackend.ir.values import FLOAT32, INT16, UINT8, Array, TensorType, Value
from clbackend.kernels.expression import Expression, Primitive, Table, primitive, table
from clbackend.ops.elementwise.base import scale_of
from clbackend.ops.elementwise.scaling import every_value
from clbackend.ops.helpers.requantize import zero_of

# From float32 elements to float32 elements.
Curve = Callable[[Array], Array]

_SEGMENTS = 512


@cache
def _c_library() -> ctypes.CDLL:
    # The interpreter itself links the maths library, except on Windows.
    return ctypes.CDLL("ucrtbase" if os.name == "nt" else None)


def libm(name: str, x: Array) -> Array:
    """The C library's function of each element. NumPy's own differ in the last bit, which spoils tables."""
    function = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)((name, _c_library()))
    return np.array([function(it) for it in x.tolist()], FLOAT32)


def look_up(x: Value, y: TensorType, results: Array) -> Expression:
    """`results` has an entry for each 8-bit value, in rising order. They saturate; a NaN gives the least."""
    limits = np.iinfo(y.dtype)
    entries = np.fmin(np.fmax(results, limits.min), limits.max).astype(y.dtype)
    by_byte = np.roll(entries, limits.min).view(UINT8)
    # The byte shuffles of lib/tables want each row of 16 XORed with the row before, and both halves abreast.
    rows = by_byte.reshape(2, 8, 16).swapaxes(0, 1)
    changes = rows ^ np.concatenate([np.zeros_like(rows[:1]), rows[:-1]])
    both = np.concatenate([by_byte, changes.ravel()]).view(y.dtype)
    return primitive("tables.look_up", y.dtype, x, table(both), element=y.dtype)


def results_of(expression: Expression, x: Value) -> Array | None:
    """What `look_up` was given, if `expression` is just that of `x`."""
    match expression:
        case Primitive(function="tables.look_up", operands=(index, Table(entries))) if index is x:
            return np.roll(entries.data[:256], -np.iinfo(expression.dtype).min)
    return None


def reals_of(x: Value) -> Array:
    """What each stored value stands for."""
    return np.asarray(np.float32(scale_of(x)) * (every_value(x.dtype) - zero_of(x)).astype(FLOAT32))


def tabulated(curve: Curve, x: Value, y: TensorType) -> Expression:
    """`curve` of `x`: looked up for 8 bits, and interpolated between 513 points for 16."""
    with np.errstate(all="ignore"):
        if x.dtype == INT16:
            return primitive("tables.interpolate", INT16, x, table(_knots(curve, x, scale_of(y))))
        return look_up(x, y, round_half_away(curve(reals_of(x)) * (1 / np.float32(scale_of(y)))) + zero_of(y))


def _knots(curve: Curve, x: Value, y_scale: float) -> Array:
    """Each knot is moved by half the error that its segment would have at its middle."""

    def rounded(values: Array) -> Array:
        return round_half_away(values).astype(FLOAT32)

    ends = np.array([-32768, 32767], FLOAT32)
    first, last = (ends - zero_of(x)) * np.float32(scale_of(x))
    lowest, highest = ends * np.float32(y_scale)
    width, gain = (last - first) / np.float32(_SEGMENTS), np.float32(65536) / (highest - lowest)
    edges = first + np.arange(_SEGMENTS + 1, dtype=FLOAT32) * width
    heights = curve(edges) * gain
    starts, middles = rounded(heights[:-1]), rounded(curve(edges[:-1] + width / np.float32(2)) * gain)
    errors = rounded((heights[1:] + starts) / 2) - middles
    # A curve that overflows has no error to speak of, and saturates.
    biases = np.where(np.isfinite(errors), rounded(errors / 2), 0)
    knots = np.concatenate([starts - biases, rounded(curve(np.array([last])) * gain)])
    return np.asarray(np.fmin(np.fmax(knots, -32768), 32767), INT16)
