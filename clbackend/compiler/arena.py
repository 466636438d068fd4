"""Placing tensors in a few large buffers, so that those never live together share memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, cycle, islice
from typing import Any

import numpy as np

from clbackend.ir.values import CACHE_LINE, Array, Value, round_up
from clbackend.kernels.target import Target
from clbackend.storable import storable

Span = tuple[int, int]  # First and last step, inclusive.
_Places = Sequence[Sequence[int]]  # Each tensor's block and byte offset.

_MAX_BLOCK_BYTES = 2**31
_GOOD_ENOUGH, _MOST_IF_CENTRED = 1.05, 1.25  # Of the tensors that are live together.
# How hard the planner tries: once for all calls, or for each new capacity of the free sizes.
_PLACEMENTS_IF_FINAL, _PLACEMENTS_IF_FREE = 8000, 400
_MOST_OVERLAPS_EACH, _MOST_OVERLAPS_BESIDES = 32, 500_000


@storable
@dataclass(frozen=True, eq=False)
class Arena:
    block_sizes: tuple[int, ...]  # Each block has that many `lanes`, equally spaced.
    places: Array  # Each tensor's block and byte offset.
    lanes: int = 1

    @property
    def nbytes(self) -> int:
        return sum(self.block_sizes)


def lanes_for(parts: int, target: Target) -> int:
    """How many of a schedule's parts run at once. Each has its share of every block."""
    return min(parts, int(target.compute_units))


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


def lay_out(spans: Array, nbytes: Array, lanes: int, target: Target, is_final: bool = False) -> Arena:
    """`spans` are in the order of their starts. With `is_final` no other sizes follow, so it tries harder."""
    places = np.zeros((len(nbytes), 2), np.int64)
    if target.exact_buffers:
        places[:, 0] = np.arange(len(nbytes))
    elif (needed := np.flatnonzero(nbytes)).size:
        places[needed] = _best_places(
            spans[needed].tolist(),
            nbytes[needed].tolist(),
            min(target.max_allocation // lanes, _MAX_BLOCK_BYTES),
            _PLACEMENTS_IF_FINAL if is_final else _PLACEMENTS_IF_FREE,
            is_shared=target.relays and lanes == 1,
        )
    sizes = _block_sizes(places.tolist(), nbytes.tolist())
    if lanes > 1:
        sizes = [round_up(size, CACHE_LINE) * lanes for size in sizes]
    return Arena(tuple(sizes), places, lanes)


def _best_places(
    spans: Sequence[Span], sizes: Sequence[int], max_block: int, placements: int, is_shared: bool
) -> _Places:
    if (overlaps := _overlaps(spans)) is None:
        return _by_equal_size(spans, sizes, max_block)
    peak = peak_bytes(spans, sizes)
    tight = _tight(spans, overlaps, sizes, int(peak * _GOOD_ENOUGH), max_block, placements)
    if is_shared and len(_block_sizes(tight, sizes)) == 1:
        # Centred tensors break the room up. So more and more of the largest keep their tight places.
        room = min(int(peak * _MOST_IF_CENTRED), max_block)
        for kept in (2**it // 2 for it in range(len(sizes).bit_length() + 1)):
            if centred := _centred(overlaps, sizes, room, tight, kept):
                return centred
    return tight


def _tight(
    spans: Sequence[Span],
    overlaps: Sequence[Sequence[int]],
    sizes: Sequence[int],
    room: int,
    max_block: int,
    placements: int,
) -> _Places:
    """Tries several orders, until one fits `room` or so many tensors have been placed."""
    # No one greedy order is best for every graph.
    orders: Sequence[Callable[[int], Any]] = (
        lambda it: -sizes[it],
        lambda it: -sizes[it] * (spans[it][1] - spans[it][0] + 1),
        lambda it: (spans[it][0] - spans[it][1], -sizes[it]),
        lambda it: spans[it],
    )
    tried, queues = [], (sorted(range(len(sizes)), key=order) for order in orders)
    for queue in islice(cycle(queues), max(placements // (len(sizes) + 1), 1)):
        tried.append(places := _first_fit(queue, overlaps, sizes, max_block))
        if sum(_block_sizes(places, sizes)) <= room + CACHE_LINE:
            break
        # The tensor that stuck out gets first choice next time.
        highest = max(queue, key=lambda it: (places[it][0], places[it][1] + sizes[it]))
        queue.insert(0, queue.pop(queue.index(highest)))
    else:
        if room <= max_block and (ends := _from_both_ends(overlaps, sizes, room)):
            tried.append(ends)
    return min(tried, key=lambda places: sum(_block_sizes(places, sizes)))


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
        if not (gaps := _gaps([taken[it] for it in overlaps[index] if it < index], size, room)):
            return None
        offset = gaps[0][0] if gaps[0][0] <= room - gaps[-1][1] else gaps[-1][1] - size
        taken.append((offset, offset + size))
    return [(0, start) for start, _ in taken]


def _centred(
    overlaps: Sequence[Sequence[int]], sizes: Sequence[int], room: int, tight: _Places, kept: int
) -> list[tuple[int, int]] | None:
    """After the `kept` largest, each tensor in the middle of a larger one's place, or else in a new place.

    A relay's first workers write each tensor's first half. So no line of the cache moves between the halves
    of the cores for being reused, which saves a tenth of a MobileNet's time where those have separate caches.
    """
    taken: dict[int, tuple[int, int]] = {}
    middles: dict[int, None] = {}
    used = 0
    for index in sorted(range(len(sizes)), key=lambda it: -sizes[it]):
        half = round_up(sizes[index], 2 * CACHE_LINE) // 2
        if len(taken) < kept:
            middle = tight[index][1] + half
        else:
            gaps = _gaps([taken[it] for it in overlaps[index] if it in taken], 2 * half, room)
            if not gaps:
                return None
            choices = chain(middles, [used + half, gaps[-1][1] - half])  # The last always fits.
            middle = next(it for it in choices if any(low + half <= it <= high - half for low, high in gaps))
        middles[middle] = None
        taken[index], used = (middle - half, middle + half), max(used, middle + half)
    return [(0, taken[it][0]) for it in range(len(sizes))]


def _gaps(taken: Iterable[tuple[int, int]], size: int, room: int) -> list[tuple[int, int]]:
    """The start and end of each free stretch that holds `size`. Those that are `taken` may overlap."""
    gaps, free = [], 0
    for start, end in [*sorted(taken), (room - room % CACHE_LINE, room)]:
        if start - free >= size:
            gaps.append((free, start))
        free = max(free, end)
    return gaps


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


def _block_sizes(places: _Places, sizes: Sequence[int]) -> list[int]:
    ends: dict[int, int] = {}
    for (block, offset), size in zip(places, sizes, strict=True):
        ends[block] = max(ends.get(block, 0), offset + size)
    return [ends[block] for block in range(len(ends))]
