"""Tables that follow from lengths alone. They are outside the importers, since stored recipes name them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from clbackend.ir.values import Array, DType
from clbackend.storable import storable


@storable
def typed(function: Callable[..., Any], dtype: DType, *sizes: int) -> Array:
    return np.require(function(*sizes), dtype, "C")


@storable
def window_counts(taps: int, stride: int, gap: int, outputs: int, start: int, stop: int) -> Array:
    """How many taps of each window lie from `start` up to `stop`."""
    first, end = (np.clip(-((np.arange(outputs) * stride - it) // gap), 0, taps) for it in (start, stop))
    return np.asarray(end - first)


@storable
def padding_sources(mode: str, length: int, before: int, after: int) -> Array:
    return np.asarray(np.pad(np.arange(length), (before, after), mode))  # type: ignore[call-overload]


@storable
def block_numbers(block: int, length: int) -> Array:
    return np.arange(length) // block
