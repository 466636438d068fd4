"""Requantization in float32, where that is proved to give the reference's integers.

It takes a third of the instructions of the fixed-point form. Conversion, multiplication and addition are
correctly rounded on every device, so the host computes just what a kernel will.
"""

from __future__ import annotations

import itertools

import numpy as np

from clbackend.fixedpoint import multiply_by_quantized_multiplier, quantize_multiplier

_SMALLEST_FACTOR = 2.0**-16  # Below this, the steps lie beyond the integers that float32 holds.
_AROUND_A_STEP = np.arange(-2, 3)
_FACTOR_ULPS = (0, 1, -1)
_NUDGE_CHANGES = tuple(2.0**-18 * it for it in (0, 1, -1, 2, -2))


def float_form(real: float, low: int, high: int) -> tuple[np.float32, np.float32] | None:
    """(factor, nudge) with which `fixedpoint.scale_in_float` is exact for every int32, once clamped.

    Both forms are monotonic, so they agree everywhere if they agree on both sides of each step of the result.
    """
    if not _SMALLEST_FACTOR <= real < 0.99 or low >= high:
        return None
    multiplier, shift = quantize_multiplier(real)
    # Rounding twice moves each step toward zero, by half a unit of the first rounding.
    nudge = 0.5 + (2.0 ** (shift - 1) if shift else 0.0)
    levels = np.arange(low + 1, high + 1)
    steps = np.where(levels > 0, levels - nudge, levels - 1 + nudge) / real
    x = np.rint(steps).astype(np.int64)[:, None] + _AROUND_A_STEP
    exact = multiply_by_quantized_multiplier(x, multiplier, shift)
    if not ((exact[:, 0] < levels) & (levels <= exact[:, -1])).all():
        return None
    floats, exact, nearest = x.astype(np.float32), exact.clip(low, high), np.float32(real)
    signs = np.where((x < 0) & (low < 0), -1, 1).astype(np.float32)
    for ulps, change in itertools.product(_FACTOR_ULPS, _NUDGE_CHANGES):
        form = np.float32(nearest + ulps * np.spacing(nearest)), np.float32(nudge + change)
        if (np.trunc(floats * form[0] + signs * form[1]).clip(low, high) == exact).all():
            return form
    return None
