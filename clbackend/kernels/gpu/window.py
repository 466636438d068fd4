"""How a GPU work-item walks the windows of a tile of neighbouring outputs; see `lib/walk.cl.mako`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TypeVar

from clbackend.ir.sizes import Length, is_free, known_equal, larger, least, typical
from clbackend.kernels.filtering import Filtering
from clbackend.kernels.window import Window

AnyFiltering = TypeVar("AnyFiltering", bound=Filtering)

# Unrolling a longer row would take too many registers.
MOST_TAPS_IN_A_TURN = 7


@dataclass(frozen=True)
class Walk:
    """Each turn of the loop takes `taps` taps of one row of the window: all of them, or an equal share."""

    pixels: int
    taps: int
    stride: int
    dilation: int
    margin: int  # Only inputs this near to either end of a turn's can lie outside the row.
    has_whole_rows: bool

    def distance(self, pixel: int, tap: int) -> int:
        """Of an input from the turn's first."""
        return pixel * self.stride + tap * self.dilation

    @property
    def distances(self) -> list[int]:
        return sorted({self.distance(pixel, tap) for pixel in range(self.pixels) for tap in range(self.taps)})

    def users_of(self, distance: int) -> list[tuple[int, int]]:
        """Each pixel and tap that reads that input."""
        return [it for it in product(range(self.pixels), range(self.taps)) if self.distance(*it) == distance]

    def first_reached_by(self, tap: int) -> list[int]:
        """The distances up to the last pixel's for this tap, less those that the tap before has passed."""
        passed = self.distance(self.pixels - 1, tap - 1) if tap else -1
        return [it for it in self.distances if passed < it <= self.distance(self.pixels - 1, tap)]

    def is_inside(self, distance: int) -> bool:
        return self.margin <= distance <= self.distances[-1] - self.margin


def walk_of(columns: Window, pixels: int, most_taps: int) -> Walk:
    """What makes no difference to the kernel is left out, so that more layers share it."""
    taps = next(it for it in range(most_taps, 0, -1) if columns.taps % it == 0)
    stride, dilation = columns.stride if pixels > 1 else 1, columns.dilation if taps > 1 else 1
    walk = Walk(pixels, taps, stride, dilation, 0, known_equal(taps, columns.taps))
    everywhere, margin = walk.distances[-1] // 2 + 1, overhang(columns)
    return replace(walk, margin=everywhere if is_free(margin) else min(margin, everywhere))


def tile_widths(length: Length, widths: Sequence[int]) -> list[int]:
    """Those of `widths`, which end with 1, that fit a row. One that a free row may fall short of needs a
    second kernel beside it, so only the widest of those is offered."""
    certain = [it for it in widths if it <= max(least(length), 1)]
    return [*[it for it in widths if it not in certain and it <= typical(length)][:1], *certain]


def overhang(window: Window) -> Length:
    """How far the windows reach beyond the input, at the end where that is further."""
    last = (window.outputs - 1) * window.stride + (window.taps - 1) * window.dilation - window.before
    return larger(larger(window.before, last - (window.length - 1)), 0)


def along_rows(task: AnyFiltering) -> AnyFiltering:
    """Tiles run along a row, so an image of one column is better taken for one row."""
    if known_equal(task.columns.length, 1) and task.columns.is_identity:
        return replace(task, rows=Window(1, 1), columns=task.rows)
    return task


def can_address(task: Filtering, pixel_bytes: int) -> bool:
    """Kernels count the bytes of x in 32 bits, and start a row's from its padding."""
    pixels = task.batch * task.rows.length * task.columns.length
    return (pixels + 2 * overhang(along_rows(task).columns)) * pixel_bytes < 2**31
