"""Estimates of a tile's time, by which a GPU convolution picks one. They need only rank the tiles."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from clbackend.kernels.convolution.gpu_operands import QUAD, Scheme

# In instructions: what an access keeps the memory's units busy for, and how long a lone work-item waits.
GLOBAL_ACCESS, LOCAL_ACCESS, WAIT = 12, 3, 200
START, FINISH = 60, 40  # Before a work-item's loop, and for each block of sums after it.

_MOST_RUNGS = 4  # Each is a kernel to build.
_WORTH_A_RUNG = 1.3
_PROBES = [round(2 ** (it / 2)) for it in range(35)]


class Cost(NamedTuple):
    least_pixels: int  # That it can run on.
    pixels: float  # That `items` work-items compute all the filters of.
    items: int
    instructions: float  # Of one work-item.
    waits: float  # For memory, one after another.

    def time(self, pixels: int, threads: int) -> float:
        """Half of the `threads` keep a device busy. It holds up to four times those, which wait at once."""
        if pixels < self.least_pixels:
            return math.inf
        rounds = 2 * math.ceil(pixels / self.pixels - 1e-6) * self.items / threads
        return max(rounds, 1) * self.instructions + max(rounds / 8, 1) * self.waits * WAIT


def arithmetic(scheme: Scheme, pixels: int, blocks: int = 1) -> float:
    """The instructions of a step, apart from its loads."""
    products = pixels * blocks * QUAD * scheme.used
    if scheme.is_dot:
        return products / QUAD + scheme.has_nibbles * blocks * scheme.step
    conversions = (scheme.weights != scheme.product) * blocks * QUAD + (scheme.x != scheme.product) * pixels
    return products + 2 * conversions * scheme.used


@lru_cache(1024)  # A model's layers repeat.
def ladder(costs: Sequence[Cost], least: int, threads: int) -> list[tuple[int, int]]:
    """For any number of pixels from `least` on, a few tiles of which one is always near the best.

    Each is a position in `costs`, with the number of pixels from which it wins. The largest comes first.
    """
    times = {
        pixels: [cost.time(pixels, threads) for cost in costs]
        for pixels in (least, *(it for it in _PROBES if it > least))
    }

    def winner(pixels: int, among: Sequence[int]) -> int:
        return min(among, key=times[pixels].__getitem__)

    def loss(rungs: Sequence[int]) -> float:
        """The geometric mean, over the probes, of their time over the best tile's."""
        logarithms = (math.log(min(row[it] for it in rungs) / min(row)) for row in times.values())
        return math.exp(sum(logarithms) / len(times))

    def worst(rungs: Sequence[int]) -> float:
        return max(min(row[it] for it in rungs) / min(row) for row in times.values())

    everything = range(len(costs))
    winners = list(dict.fromkeys(winner(pixels, everything) for pixels in times))
    rungs = winners[:1]
    while len(rungs) < _MOST_RUNGS and worst(rungs) > _WORTH_A_RUNG:
        rungs.append(min(winners, key=lambda added: loss([*rungs, added])))
    starts: dict[int, int] = {}
    for pixels in times:
        starts.setdefault(winner(pixels, rungs), pixels)
    return list(reversed(starts.items()))
