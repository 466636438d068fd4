"""The elements of a small tensor that follows from lengths. Each is a number, or a free size.

A size is an integer. So a free bool is 0 or 1, and a free float is its bits, which keeps every rounding.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clbackend.ir.sizes import computed, fixed, is_free
from clbackend.ir.values import MAX_RANK, Array, DType, Value
from clbackend.storable import storable

Elements = Sequence[Any]  # In row-major order.
SizeRule = Callable[..., Elements | None]  # From the elements of each input. None if they have no result.

MOST_DEFERRED = 2 * MAX_RANK  # Elements of a tensor, since each costs time for every new length.


def as_array(elements: Elements, like: Value) -> Array:
    """This fixes the free ones."""
    numbers = [_scalar(int(it), like.dtype).item() if is_free(it) else it for it in elements]
    return np.array(numbers, like.dtype).reshape(like.shape)


def broadcast(elements: Elements, x: Value, y: Value) -> Elements:
    """Those of `x`, for each element of `y`."""
    positions = np.broadcast_to(np.arange(int(x.size)).reshape(x.shape), fixed(y.shape))
    return [elements[position] for position in positions.ravel().tolist()]


def deferred(
    function: Callable[..., Any],
    option: object,
    dtypes: tuple[DType, ...],
    *operands: Any,
    at_least: float = -math.inf,
) -> Any:
    """The element `function(option, *arrays)`, put off until each call if an operand is free.

    The function and the option must be `storable`. `dtypes` are the operands', and then the result's.
    """
    numbers = [
        operand if is_free(operand) else _integer(operand, dtype)
        for operand, dtype in zip(operands, dtypes, strict=False)
    ]
    result = computed(_applied, function, option, dtypes, *numbers, at_least=at_least)
    return result if is_free(result) else _scalar(result, dtypes[-1]).item()


@storable
def _applied(function: Callable[..., Any], option: object, dtypes: tuple[DType, ...], *numbers: int) -> int:
    with np.errstate(all="ignore"):
        return _integer(function(option, *map(_scalar, numbers, dtypes)), dtypes[-1])


def _integer(number: Any, dtype: DType) -> int:
    scalar = np.asarray(number).astype(dtype)
    return int(scalar.view(f"u{dtype.itemsize}") if dtype.kind == "f" else scalar)


def _scalar(integer: int, dtype: DType) -> Array:
    """It wraps, since sizes are also worked out for calls that break their conditions."""
    return np.array(integer % (1 << 8 * dtype.itemsize), f"u{dtype.itemsize}").view(dtype)
