"""Integer functions of free sizes. A comparison gives a free 0 or 1, so either answer suits a compilation."""

from __future__ import annotations

from clbackend.ir.sizes import Length, computed, is_free, least, reaches
from clbackend.storable import storable


def truncated_quotient(a: Length, b: Length) -> Length:
    return a // b if (a >= 0) == (b >= 0) else -(-a // b)


def rest(a: Length, b: Length) -> Length:
    return a - truncated_quotient(a, b) * b


def is_less(a: Length, b: Length) -> Length:
    return 0 if least(a - b) >= 0 else reaches(b - a, 1)


def is_unequal(a: Length, b: Length) -> Length:
    """Exporters ask whether each length is -1. None is, and so that answer becomes a condition."""
    if any(not is_free(size) and size < 0 for size in (a, b)):
        return int(a != b)
    return is_less(a, b) + is_less(b, a)


def chosen(condition: Length, a: Length, b: Length) -> Length:
    if not is_free(condition):
        return a if condition else b
    return computed(_chosen, condition, a, b, at_least=min(least(a), least(b)))


@storable
def _chosen(condition: int, a: int, b: int) -> int:
    return a if condition else b
