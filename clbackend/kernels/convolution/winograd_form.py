"""Winograd's F(2x2, 3x3) on any device: its patches, its transforms, and what guards its float results."""

from __future__ import annotations

import numpy as np

from clbackend.ir.sizes import Length, smaller
from clbackend.ir.values import FLOAT32, INT32, Array, TensorType, Value
from clbackend.kernels.convolution.task import Convolution
from clbackend.kernels.window import Window
from clbackend.kernels.work import tabulated
from clbackend.storable import storable

POSITIONS = 16
# Along one axis: each transformed input from two of the four, and each output from the four products.
FORWARD = ((0, "-", 2), (1, "+", 2), (2, "-", 1), (1, "-", 3))
BACKWARD = ("{0} + {1} + {2}", "{1} - {2} - {3}")
# The guard probes this column in each row of a patch: one pixel of each, and no three in a line.
PROBED_COLUMNS = (1, 3, 0, 2)
# With smaller weights, no sum of a patch overflows while the squares of its inputs do not.
_MOST_FLOAT_WEIGHT = 2.0**40
# A float result is doubtful below this share of its terms' norm. A few ordinary ones in 1000 are.
_LEAST_TRUSTED_SHARE = 2.0**-10


def has_form(task: Convolution) -> bool:
    windows = {(it.taps, it.stride) for it in (task.rows, task.columns)}
    if windows != {(3, 1)} or task.groups > 1 or task.transposed or not task.weights.is_constant:
        return False
    if not task.x.size or max(task.rows.dilation, task.columns.dilation) > 2**16:
        return False
    if not task.is_float:
        return True
    is_plain = task.x.dtype == task.weights.dtype == FLOAT32 and task.depth >= 8
    return is_plain and task.largest_weight <= _MOST_FLOAT_WEIGHT


def _patches_along(window: Window) -> Length:
    """A patch has two outputs along each axis, `dilation` apart."""
    periods, rest = divmod(window.outputs, 2 * window.dilation)
    return periods * window.dilation + smaller(rest, window.dilation)


def patches_of(task: Convolution) -> Length:
    return task.batch * _patches_along(task.rows) * _patches_along(task.columns)


def first_outputs(window: Window) -> Value:
    """Of each patch along one axis."""
    count = _patches_along(window)
    return tabulated(TensorType((count,), INT32), _first_outputs, window.dilation, count)


@storable
def _first_outputs(dilation: int, count: int) -> Array:
    patches = np.arange(count, dtype=INT32)
    return np.asarray(patches + patches // dilation * dilation)


def transformed_weights(by_tap: Array) -> list[Array]:
    """For each position, from the nine taps along the first axis. Integers are scaled by 4, to stay whole."""

    def transformed(first: Array, middle: Array, last: Array) -> list[Array]:
        ends = first + last
        if by_tap.dtype.kind == "f":
            return [first, (ends + middle) / 2, (ends - middle) / 2, last]
        return [first * 2, ends + middle, ends - middle, last * 2]

    with np.errstate(all="ignore"):
        rows = transformed(*by_tap.reshape(3, 3, *by_tap.shape[1:]))
        return [it for row in rows for it in transformed(*row)]


def gains_of(task: Convolution) -> Array:
    """For winograd_guard.cl.mako. A filter's gain takes the norm of a patch to the least trusted result."""
    by_tap = task.weights.data.reshape(task.filters, task.taps, task.depth)
    # Rounding follows the strongest channel, or the sum of all where they share a sign.
    strongest = np.einsum("ftc,ftc->fc", by_tap, by_tap).max(axis=1)
    together = np.square(by_tap.sum(axis=2)).sum(axis=1) / task.depth
    return np.asarray(np.sqrt(np.maximum(strongest, together)) * FLOAT32.type(_LEAST_TRUSTED_SHARE))
