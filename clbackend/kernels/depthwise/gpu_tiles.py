"""What the GPU's depthwise kernels share. A work-item takes some pixels of a row, by a few channels."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np

from clbackend.ir.sizes import Length, reaches
from clbackend.ir.values import Value, ceil_div
from clbackend.kernels.copy import View
from clbackend.kernels.depthwise.task import Depthwise
from clbackend.kernels.gpu.arithmetic import can_multiply, watchdog_steps
from clbackend.kernels.gpu.epilogue import corrected_formula
from clbackend.kernels.gpu.grid import best_first, bounded_launches, divisors
from clbackend.kernels.gpu.window import Walk, along_rows, can_address, tile_widths
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings
from clbackend.kernels.window import window_scalars
from clbackend.kernels.work import Number, Work


def _items(task: Depthwise, pixels: int, lanes: int) -> Length:
    tiles = task.batch * task.rows.outputs * ceil_div(task.columns.outputs, pixels)
    return tiles * task.filters // lanes


def tile_launches(
    template: str,
    task: Depthwise,
    target: Target,
    walk: Walk,
    lanes: int,
    *,
    x_zero: int,
    reads: Mapping[str, Value],
    scalars: Mapping[str, Number],
    **constants: Hashable,
) -> Iterator[Work]:
    """`x_zero` is that of x as the kernel multiplies it."""
    by_filter = View.of(task.weights).reshape((task.taps, task.filters, 1)).transpose((1, 0, 2))
    formula, correcting = corrected_formula(task, target, x_zero, by_filter, np.zeros(task.taps, int))
    yield from correcting
    items, tiles = _items(task, walk.pixels, lanes), ceil_div(task.columns.outputs, walk.pixels)
    grid = divisors(items, blocks=task.filters // lanes, tiles=tiles, out_height=task.rows.outputs)
    sizes = {"channels": task.filters, **scalars, **window_scalars(task.rows, task.columns), **grid}
    yield from bounded_launches(
        template,
        items,
        # No input is shared between filters, so a multiply-add costs twice what it does in a convolution.
        watchdog_steps(2 * walk.pixels * 4 * task.taps, walk.pixels * 4),
        target,
        reads={"x": task.x, **reads, **formula.reads},
        writes={"y": task.y},
        scalars={**sizes, **formula.scalars},
        group=None,
        formula=formula.lines,
        walk=walk,
        lanes=lanes,
        **constants,
    )


def settings_among(
    task: Depthwise, target: Target, widths: Sequence[int], lanes: int, overhead: int
) -> list[Settings]:
    """A work-item costs as much as its pixels and `overhead` more."""
    if not (can_multiply(task) and can_address(task, task.filters * task.x.dtype.itemsize)):
        return []
    ordered = best_first(
        tile_widths(task.columns.outputs, widths),
        lambda pixels: _items(task, pixels, lanes),
        lambda pixels: pixels + overhead,
        target,
    )
    return [{"pixels": pixels} for pixels in ordered]


def suits(task: Depthwise, pixels: int, **_: int) -> Length:
    return reaches(along_rows(task).columns.outputs, pixels)
