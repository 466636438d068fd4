"""Floats that a CPU keeps in 16 bits, because that changes none of them, or because the user allows it.

Checkpoints of halves and bfloat16s are exported as float32, and a decoder's step waits for those bytes.
"""

from __future__ import annotations

import ml_dtypes
import numpy as np

from clbackend.ir.values import FLOAT16, FLOAT32, INT16, UINT32, Array

_FIRST_LOOK, _ELEMENTS_AT_ONCE = 2**10, 2**20


def narrowest_form(floats: Array) -> str:
    """As lib.simd.load_two names it."""
    flat = floats.ravel("K")
    starts = range(0, flat.size, _ELEMENTS_AT_ONCE)
    parts = [flat[:_FIRST_LOOK], *(flat[start : start + _ELEMENTS_AT_ONCE] for start in starts)]
    if flat.dtype == FLOAT32 and not any(np.bitwise_or.reduce(part.view(UINT32)) & 0xFFFF for part in parts):
        return "bfloat16"
    with np.errstate(over="ignore", under="ignore"):
        return "half" if all((part.astype(FLOAT16) == part).all() for part in parts) else "float"


def words_of(floats: Array, form: str, lanes: int) -> Array:
    """Flat, as float32 words that hold pairs of vectors of `lanes` in that form."""
    if form == "bfloat16":
        pairs = np.ascontiguousarray(floats, FLOAT32).view(UINT32).reshape(-1, 2, lanes)
        return np.asarray(pairs[:, 0] >> 16 | pairs[:, 1]).ravel().view(FLOAT32)
    return np.ascontiguousarray(floats, FLOAT16 if form == "half" else FLOAT32).ravel().view(FLOAT32)


def bits_of_nearest(floats: Array, form: str) -> Array:
    return floats.astype(ml_dtypes.bfloat16 if form == "bfloat16" else FLOAT16).view(INT16)
