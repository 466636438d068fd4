"""Turn what callers pass as options into plain, hashable values, or say what is wrong with it."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from numbers import Real
from operator import index
from typing import Any, cast

import numpy as np

from clbackend.errors import ShapeError, UnsupportedError
from clbackend.ir.sizes import AnyLength, Size

_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


def integer(owner: str, name: str, given: AnyLength) -> AnyLength:
    try:
        return given if isinstance(given, Size) else index(given)
    except TypeError:
        raise ShapeError(f"{owner}: {name} must be an integer, not {given!r}") from None


def integers(owner: str, name: str, given: AnyLength | Iterable[AnyLength]) -> tuple[AnyLength, ...]:
    """A sequence of integers; a lone integer counts as a sequence of one."""
    unchecked: Any = given
    try:
        return tuple(cast(Any, it) if isinstance(it, Size) else index(it) for it in unchecked)
    except TypeError:
        pass
    try:
        return (index(unchecked),)
    except TypeError:
        raise ShapeError(f"{owner}: {name} must be a sequence of integers, not {given!r}") from None


def pair(owner: str, name: str, given: Any) -> tuple[int, int]:
    """(height, width), from a pair or from one number that serves for both."""
    if type(given) is int:
        return given, given
    values = integers(owner, name, given)
    if len(values) not in (1, 2):
        raise ShapeError(f"{owner}: {name} must be a number or (height, width), not {given!r}")
    return values[0], values[-1]


def pairs(owner: str, name: str, given: Any) -> tuple[tuple[int, int], ...]:
    """One (before, after) pair for each axis."""
    try:
        return tuple((index(before), index(after)) for before, after in given)
    except (TypeError, ValueError):
        raise ShapeError(
            f"{owner}: {name} must be (before, after) pairs of integers, not {given!r}"
        ) from None


def real(owner: str, name: str, given: Any) -> float:
    if not isinstance(given, Real):
        raise ShapeError(f"{owner}: {name} must be a number, not {given!r}")
    with suppress(OverflowError):
        if abs(number := float(given)) <= _LARGEST_FLOAT32:
            return number
    raise ShapeError(f"{owner}: {name} {given} must be finite in float32")


def dtype(owner: str, given: Any) -> np.dtype[Any]:
    try:
        named: np.dtype[Any] = np.dtype(given)
    except (TypeError, ValueError):
        raise UnsupportedError(f"{owner}: dtype {given!r} names no type") from None
    return named


def axis_index(owner: str, axis: int, rank: int) -> int:
    """`axis` counted from the front; negative values count from the back."""
    if not -rank <= axis < rank:
        raise ShapeError(f"{owner}: axis {axis} is out of range for rank {rank}")
    return axis % rank


def permutation(owner: str, perm: Any, rank: int) -> tuple[int, ...]:
    """A permutation of `rank` axes with negative entries wrapped; None reverses the axes."""
    if perm is None:
        return tuple(reversed(range(rank)))
    given = integers(owner, "perm", perm)
    wrapped = tuple(axis + rank if axis < 0 else axis for axis in given)
    if sorted(wrapped) != list(range(rank)):
        raise ShapeError(f"{owner}: perm {given} must name each of the {rank} axes exactly once")
    return wrapped
