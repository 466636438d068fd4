"""Placing tensors in a few large buffers, so that those never live together share memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import numpy as np

from clbackend.ir.values import CACHE_LINE, Array, Value, round_up

Span = tuple[int, int]  # First and last step, inclusive.

_MAX_BLOCK_BYTES = 2**31
_GOOD_ENOUGH = 1.05
_MOST_OVERLAPS_EACH, _MOST_OVERLAPS_BESIDES = 32, 500_000


@dataclass(frozen=True)
class Arena:
    block_sizes: tuple[int, ...]
    places: Sequence[tuple[int, int]]  # Each tensor's block and byte offset.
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


def lifetimes_of(uses: Iterable[Iterable[Value]]) -> dict[Value, Span]:
    """From the values that each step uses, in the order of their first use."""
    spans: dict[Value, Span] = {}
    for time, values in enumerate(uses):
        for value in values:
            spans[value] = spans.get(value, (time,))[0], time
    return spans


def peak_bytes(spans: Sequence[Span] | Array, sizes: Sequence[int] | Array) -> int:
    """Of the tensors that are live together. The sums are floats, and exact for any real memory."""
    firsts, lasts = np.asarray(spans, int).reshape(-1, 2).T
    times, weights = lasts.max(initial=0) + 2, np.asarray(sizes, float)
    changes = np.bincount(firsts, weights, times) - np.bincount(lasts + 1, weights, times)
    return int(changes.cumsum().max())


class ArenaPlanner:
    """For tensors whose lifetimes are known, in the order of their first use, and whose sizes come later."""

    def __init__(self, spans: Sequence[Span]) -> None:
        self._spans, self._overlaps = spans, _overlaps(spans)
        self._span_array = np.array(spans, int)

    def peak_bytes(self, sizes: Sequence[int] | Array) -> int:
        return peak_bytes(self._span_array, sizes)

    def separate(self, sizes: Sequence[int]) -> Arena:
        """Each tensor in a block of its own exact size."""
        return Arena(tuple(sizes), [(it, 0) for it in range(len(sizes))], self.peak_bytes(sizes))

    def place(self, sizes: Sequence[int], max_block: int, placements: int) -> Arena:
        """Tries several orders, until one is good enough or so many tensors have been placed."""
        spans, max_block = self._spans, min(max_block, _MAX_BLOCK_BYTES)
        peak = self.peak_bytes(sizes)
        if self._overlaps is None:
            return _arena(_by_equal_size(spans, sizes, max_block), sizes, peak)
        # No one greedy order is best for every graph.
        orders: Sequence[Callable[[int], Any]] = (
            lambda it: -sizes[it],
            lambda it: -sizes[it] * (spans[it][1] - spans[it][0] + 1),
            lambda it: (spans[it][0] - spans[it][1], -sizes[it]),
            lambda it: spans[it],
        )
        arenas, queues = [], (sorted(range(len(sizes)), key=order) for order in orders)
        for queue in islice(cycle(queues), max(placements // (len(sizes) + 1), 1)):
            places = _first_fit(queue, self._overlaps, sizes, max_block)
            arenas.append(_arena(places, sizes, peak))
            if arenas[-1].nbytes <= peak * _GOOD_ENOUGH + CACHE_LINE:
                break
            # The tensor that stuck out gets first choice next time.
            highest = max(queue, key=lambda it: (places[it][0], places[it][1] + sizes[it]))
            queue.insert(0, queue.pop(queue.index(highest)))
        else:
            room = int(peak * _GOOD_ENOUGH)
            if room <= max_block and (ends := _from_both_ends(self._overlaps, sizes, room)):
                arenas.append(_arena(ends, sizes, peak))
        return min(arenas, key=lambda arena: arena.nbytes)


def _overlaps(spans: Sequence[Span]) -> list[list[int]] | None:
    """For each tensor, those that are live with it. None where they are too many to list."""
    overlaps: list[list[int]] = []
    live: list[int] = []
    allowance = _MOST_OVERLAPS_EACH * len(spans) + _MOST_OVERLAPS_BESIDES
    for index, (first, _) in enumerate(spans):
        live = [it for it in live if spans[it][1] >= first]
        if (allowance := allowance - len(live)) < 0:
            return None
        overlaps.append(list(live))
        for it in live:
            overlaps[it].append(index)
        live.append(index)
    return overlaps


def _first_fit(
    order: Sequence[int], overlaps: Sequence[Sequence[int]], sizes: Sequence[int], max_block: int
) -> list[tuple[int, int]]:
    taken: dict[int, tuple[int, int, int]] = {}  # Block, start and end.
    for index in order:
        size, block, offset = sizes[index], 0, 0
        for its_block, start, end in sorted([taken[it] for it in overlaps[index] if it in taken]):
            if its_block > block:
                if not offset or offset + size <= max_block or its_block > block + 1:
                    break
                block, offset = its_block, 0
            if offset + size <= start:
                break
            offset = max(offset, end)
        if offset and offset + size > max_block:
            block, offset = block + 1, 0
        taken[index] = block, offset, round_up(offset + size, CACHE_LINE)
    return [taken[it][:2] for it in range(len(sizes))]


def _from_both_ends(
    overlaps: Sequence[Sequence[int]], sizes: Sequence[int], room: int
) -> list[tuple[int, int]] | None:
    """Each tensor in turn as near as it fits to either end of `room`, which suits a chain of unequal ones."""
    room -= room % CACHE_LINE
    taken: list[tuple[int, int]] = []
    for index, size in enumerate(round_up(it, CACHE_LINE) for it in sizes):
        edges = [0, *sorted(edge for it in overlaps[index] if it < index for edge in taken[it]), room]
        gaps = [
            (start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if end - start >= size
        ]
        if not gaps:
            return None
        offset = gaps[0][0] if gaps[0][0] <= room - gaps[-1][1] else gaps[-1][1] - size
        taken.append((offset, offset + size))
    return [(0, start) for start, _ in taken]


def _by_equal_size(spans: Sequence[Span], sizes: Sequence[int], max_block: int) -> list[tuple[int, int]]:
    """Each tensor takes the place of a dead one of its size, or else goes at the end."""
    places: list[tuple[int, int]] = []
    vacant: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    dying, block, end = sorted(range(len(spans)), key=lambda it: -spans[it][1]), 0, 0
    for (first, _), size in zip(spans, sizes, strict=True):
        while spans[dying[-1]][1] < first:
            dead = dying.pop()
            vacant[sizes[dead]].append(places[dead])
        if not vacant[size]:
            if end and end + size > max_block:
                block, end = block + 1, 0
            vacant[size].append((block, end))
            end = round_up(end + size, CACHE_LINE)
        places.append(vacant[size].pop())
    return places


def _arena(places: Sequence[tuple[int, int]], sizes: Sequence[int], peak: int) -> Arena:
    ends: dict[int, int] = {}
    for (block, offset), size in zip(places, sizes, strict=True):
        ends[block] = max(ends.get(block, 0), offset + size)
    return Arena(tuple(ends[it] for it in range(len(ends))), places, peak)
