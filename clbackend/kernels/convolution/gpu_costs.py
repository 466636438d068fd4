"""Estimates of a tile's time, by which a GPU convolution picks one. They need only rank the tiles.

The constants are fitted to an H100's times, and checked against the instruction counts of a Mali.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from clbackend.ir.sizes import Length
from clbackend.kernels.convolution.gpu_operands import QUAD, Scheme
from clbackend.storable import storable

# In instructions: what an access keeps the memory's units busy for, and how long a lone work-item waits.
GLOBAL_ACCESS, LOCAL_ACCESS, WAIT = 10, 7, 128
START, FINISH = 60, 40  # Before a work-item's loop, and for each block of sums after it.

_CORE_THREADS = 512  # Of a target's `threads`. A core takes whole groups.
_MOST_RUNGS = 4  # Each is a kernel to build.
_WORTH_A_RUNG = 1.3
_PROBES = [round(2 ** (it / 2)) for it in range(35)]


@storable
class Cost(NamedTuple):
    least_pixels: int  # That it can run on.
    pixels: float  # That `items` work-items compute all the filters of.
    items: int
    members: int  # Of a group.
    instructions: float  # Of one work-item.
    waits: float  # For memory, one after another.

    def time(self, pixels: Length, threads: int) -> float:
        """Half of its threads keep a core busy. All of them wait at once."""
        if pixels < self.least_pixels:
            return math.inf
        share = math.ceil(pixels / self.pixels - 1e-6) * self.items / threads
        rounds = 2 * math.ceil(share * _CORE_THREADS / self.members) * self.members / _CORE_THREADS
        return max(rounds, 0.5) * self.instructions + max(share, 1) * self.waits * WAIT


@storable
class Ladder(NamedTuple):
    """A few tiles of which one is near the best for any number of pixels."""

    positions: tuple[int, ...]  # Among those that were offered.
    costs: tuple[Cost, ...]
    threads: int

    def rung_for(self, pixels: int) -> int:
        """The one that should be fastest."""
        times = [cost.time(pixels, self.threads) for cost in self.costs]
        return times.index(min(times))


def arithmetic(scheme: Scheme, pixels: int, blocks: int = 1) -> float:
    """The instructions of a step, apart from its loads."""
    products = pixels * blocks * QUAD * scheme.used
    if scheme.is_dot:
        return products / QUAD + scheme.has_nibbles * blocks * scheme.step
    conversions = (scheme.weights != scheme.product) * blocks * QUAD + (scheme.x != scheme.product) * pixels
    products += (scheme.block_size and pixels > 1) * blocks * QUAD * scheme.used  # Each weight is scaled.
    return products + 2 * conversions * scheme.used


@lru_cache(1024)  # A model's layers repeat.
def ladder(costs: Sequence[Cost], least: int, threads: int) -> Ladder:
    """For `least` pixels or more."""
    probes = least, *(it for it in _PROBES if it > least)
    times = [[cost.time(pixels, threads) for cost in costs] for pixels in probes]

    def loss(rungs: Sequence[int]) -> float:
        """The geometric mean, over the probes, of their time over the best tile's."""
        logarithms = (math.log(min(row[it] for it in rungs) / min(row)) for row in times)
        return math.exp(sum(logarithms) / len(times))

    def worst(rungs: Sequence[int]) -> float:
        return max(min(row[it] for it in rungs) / min(row) for row in times)

    winners = list(dict.fromkeys(row.index(min(row)) for row in times))
    rungs = winners[:1]
    while len(rungs) < _MOST_RUNGS and worst(rungs) > _WORTH_A_RUNG:
        rungs.append(min(winners, key=lambda added: loss([*rungs, added])))
    return Ladder(tuple(rungs), tuple(costs[it] for it in rungs), threads)
