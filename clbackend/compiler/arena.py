"""Placing tensors in a few large buffers, so that those never live together share memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, cycle, islice

from clbackend.ir.values import CACHE_LINE, Value, round_up

_MAX_BLOCK_BYTES = 2**31
_GOOD_ENOUGH = 1.05
_PLACEMENTS_TRIED = 4000


@dataclass(frozen=True)
class Arena:
    block_sizes: tuple[int, ...]
    places: Mapping[Value, tuple[int, int]]  # Block and byte offset.
    peak_live_bytes: int  # The largest set of tensors live together: no plan can do better.

    @property
    def nbytes(self) -> int:
        return sum(self.block_sizes)

    def repeated(self, times: int) -> Arena:
        """With that many copies of its contents in each block, equally spaced."""
        if times == 1:
            return self
        sizes = tuple(round_up(size, CACHE_LINE) * times for size in self.block_sizes)
        return Arena(sizes, self.places, self.peak_live_bytes * times)


Lifetimes = Mapping[Value, tuple[int, int]]  # First and last step, inclusive.


def plan_arena(lifetimes: Lifetimes, max_block: int, separate: bool = False) -> Arena:
    """With `separate`, each tensor gets a block of its own exact size."""
    peak = _peak(lifetimes)
    if separate:
        places = {value: (block, 0) for block, value in enumerate(lifetimes)}
        return Arena(tuple(value.type.nbytes for value in lifetimes), places, peak)

    def span(value: Value) -> int:
        return lifetimes[value][1] - lifetimes[value][0] + 1

    # No one greedy order is best for every graph.
    orders = (
        lambda value: -value.type.nbytes,
        lambda value: -value.type.nbytes * span(value),
        lambda value: (-span(value), -value.type.nbytes),
        lambda value: lifetimes[value],
    )
    arenas: list[Arena] = []
    queues = [sorted(lifetimes, key=order) for order in orders]
    for values in islice(cycle(queues), max(_PLACEMENTS_TRIED // (len(lifetimes) + 1), 1)):
        sizes, places = _first_fit(values, lifetimes, min(max_block, _MAX_BLOCK_BYTES))
        arenas.append(Arena(tuple(sizes), places, peak))
        if sum(sizes) <= peak * _GOOD_ENOUGH + CACHE_LINE:
            break
        # The tensor that stuck out gets first choice next time.
        ends = [(places[value][0], places[value][1] + value.type.nbytes) for value in values]
        values.insert(0, values.pop(ends.index(max(ends))))
    return min(arenas, key=lambda arena: arena.nbytes)


def _peak(lifetimes: Lifetimes) -> int:
    changes = [(first, 1, value.type.nbytes) for value, (first, _) in lifetimes.items()]
    changes += [(last + 1, 0, -value.type.nbytes) for value, (_, last) in lifetimes.items()]
    return max(accumulate(change for _, _, change in sorted(changes)), default=0)


def _first_fit(
    values: Sequence[Value], lifetimes: Lifetimes, max_block: int
) -> tuple[list[int], dict[Value, tuple[int, int]]]:
    blocks: list[list[tuple[int, int, int, int]]] = []  # Of each tenant: start, end, first and last step.
    places = {}
    for value in values:
        size, (first, last) = value.type.nbytes, lifetimes[value]
        for block, tenants in enumerate([*blocks, []]):  # noqa: B007
            offset = 0
            for start, end, _, _ in sorted(it for it in tenants if it[2] <= last and first <= it[3]):
                if offset + size <= start:
                    break
                offset = max(offset, round_up(end, CACHE_LINE))
            if offset + size <= max_block or not tenants:
                break
        if block == len(blocks):
            blocks.append(tenants)
        tenants.append((offset, offset + size, first, last))
        places[value] = block, offset
    return [max(end for _, end, _, _ in tenants) for tenants in blocks], places
