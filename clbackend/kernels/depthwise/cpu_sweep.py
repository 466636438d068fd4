"""How the CPU's depthwise kernel goes along a row, and the order in which it reads its weights."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clbackend.ir.values import Array, ceil_div
from clbackend.kernels.filtering import padded

# The order in which interleaving within 128-bit halves leaves sixteen channels.
_INTERLEAVED = [0, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 12, 13, 14, 15]


class Term(NamedTuple):
    """One vector of weights, and what it multiplies."""

    output: int  # How many turns before its end that sum is.
    group: int
    taps: tuple[int | None, ...]  # For each input of the group; None where the output's window lacks it.


@dataclass(frozen=True)
class Sweep:
    """Each turn loads the last `fresh` columns of one window, and adds them to every sum that has them.

    Where those are all the columns, there is only that window's sum.
    """

    taps_y: int
    taps_x: int
    fresh: int
    lanes: int
    together: int  # Inputs that one lane multiplies at once.

    @property
    def sums(self) -> int:
        return ceil_div(self.taps_x, self.fresh)

    @property
    def groups(self) -> list[list[tuple[int, int]]]:
        """The row and the fresh column of each input."""
        inputs = [(row, column) for column in range(self.fresh) for row in range(self.taps_y)]
        if self.sums == 1:
            inputs.sort()  # The reference's order.
        return [inputs[first : first + self.together] for first in range(0, len(inputs), self.together)]

    @property
    def terms(self) -> list[Term]:
        terms = []
        for number, group in enumerate(self.groups):
            for output in range(self.sums):
                first = self.taps_x - (output + 1) * self.fresh
                taps = [row * self.taps_x + first + at if first + at >= 0 else None for row, at in group]
                if any(tap is not None for tap in taps):
                    terms.append(Term(output, number, tuple(taps)))
        return terms

    def arranged(self, depth: int, weights: Array) -> Array:
        """[vector, term, lane, depth]. A float fills a lane, and so do two shorts."""
        by_tap = weights.reshape(self.taps_y * self.taps_x, -1)
        filters = by_tap.shape[1]
        by_tap = np.pad(padded(by_tap, 1, self.lanes) if filters < self.lanes else by_tap, ((0, 1), (0, 0)))
        starts = np.minimum(np.arange(0, filters, self.lanes), by_tap.shape[1] - self.lanes)
        order = _INTERLEAVED if self.lanes == 16 and self.together == 2 else list(range(self.lanes))
        taps = [[-1 if it is None else it for it in (*term.taps, None)[:depth]] for term in self.terms]
        return by_tap[taps][:, :, np.add.outer(starts, order)].transpose(2, 0, 3, 1)
