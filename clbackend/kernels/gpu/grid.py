"""The grids of GPU kernels: enough work-items, cheap to take apart, in launches of bounded length."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

import numpy as np

from clbackend.ir.sizes import Length, computed, is_free, typical
from clbackend.ir.values import Value
from clbackend.kernels.gpu import watchdog
from clbackend.kernels.target import Target
from clbackend.kernels.work import Launch, Number, Pointer, launch
from clbackend.storable import storable

Tile = TypeVar("Tile")

# Below this, two float roundings move (n + 1/2) / d by less than 1 / 2d, so never past a whole number.
_EXACT_BY_INVERSE = 2**22


def fills_device(items: int, target: Target) -> bool:
    return typical(items) >= target.threads


def best_first(
    tiles: Iterable[Tile], items: Callable[[Tile], Length], cost: Callable[[Tile], float], target: Target
) -> list[Tile]:
    """The tiles that fill the device, cheapest first, and then the others, from the most work-items down."""

    def rank(tile: Tile) -> tuple[int, float]:
        count = typical(items(tile))
        return (0, count * cost(tile)) if fills_device(count, target) else (1, -count)

    return sorted(tiles, key=rank)


def divisors(limit: Length, **numbers: Length) -> dict[str, Number]:
    """The kernel arguments with which `lib.index.split` divides numbers below `limit` by each of these."""
    suffix = "inverse_or_zero" if is_free(limit) else "inverse"
    inverses = {f"{name}_{suffix}": computed(_inverse, number, limit) for name, number in numbers.items()}
    return {**numbers, **inverses} if is_free(limit) or limit <= _EXACT_BY_INVERSE else dict(numbers)


@storable
def _inverse(number: int, limit: int) -> float:
    return 1 / number if number and limit <= _EXACT_BY_INVERSE else 0.0


def byte_distances(target: Target, **distances: Length) -> dict[str, Number]:
    """The kernel arguments for `lib.memory.stepped`. Mesa would widen an int again in each turn."""
    return {name: computed(_as_long, it) for name, it in distances.items()} if target.steps_addresses else {}


@storable
def _as_long(number: int) -> np.int64:
    return np.int64(number)


def bounded_launches(
    template: str,
    items: Length,
    steps_each: Length,
    target: Target,
    *,
    reads: Mapping[str, Value | Pointer],
    writes: Mapping[str, Value | Pointer],
    scalars: Mapping[str, Number],
    group: int | None = None,
    **constants: Hashable,
) -> Iterator[Launch]:
    """`launch`, cut up for the watchdog. The kernel adds `first` to its work-item's or its group's number."""
    size, numbers = group or 1, {**scalars, "first": 0}
    whole = launch(template, items, reads=reads, writes=writes, scalars=numbers, group=group, **constants)
    yield watchdog.shared_out(whole, target, "first", items // size, steps_each * size)
