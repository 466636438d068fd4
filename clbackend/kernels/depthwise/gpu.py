"""The depthwise convolution for GPUs.

One kernel serves them all: channels share no data, so local memory would save nothing that the cache does
not, and a dot product has no four adjacent bytes to sum.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from clbackend.ir.sizes import reaches
from clbackend.ir.values import FLOAT32, INT32, DType, Value, ceil_div
from clbackend.kernels.copy import View
from clbackend.kernels.depthwise.task import Depthwise
from clbackend.kernels.expression import primitives_of
from clbackend.kernels.filtering import Layout
from clbackend.kernels.gpu.arithmetic import can_multiply, product_type, watchdog_steps
from clbackend.kernels.gpu.epilogue import corrected_formula, has_long_products
from clbackend.kernels.gpu.grid import best_first, bounded_launches, divisors
from clbackend.kernels.gpu.window import (
    MOST_TAPS_IN_A_TURN,
    Walk,
    along_rows,
    can_address,
    tile_widths,
    walk_of,
)
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant, on_gpu
from clbackend.kernels.window import window_scalars
from clbackend.kernels.work import Work

_PIXELS = (8, 6, 4, 2, 1)
_SPARE_REGISTERS = 18  # Beside the sums, a turn's weights and the inputs in use.
# What an epilogue keeps beside the sums: several operands for each channel, or the terms of a series.
_EPILOGUE_REGISTERS = {"fixedpoint.multiply": 4, "floats.gelu": 10, "floats.error_function": 10}
_MOST_INPUTS = 13  # In one turn. Mesa 25 loads them all before it uses any.


def _lanes(task: Depthwise) -> int:
    """As many channels as keep every access aligned."""
    return math.gcd(task.filters, 4)


def _walk(task: Depthwise, pixels: int) -> Walk:
    # Two products of 16-bit weights may overflow.
    return walk_of(task.columns, pixels, 1 if task.weights.dtype.itemsize == 2 else MOST_TAPS_IN_A_TURN)


def _types(task: Depthwise, target: Target) -> tuple[DType, DType]:
    """Of the products, and of the sums that are carried from turn to turn."""
    # Each input meets too few weights to repay making it a half.
    product = FLOAT32 if task.is_float else product_type(task, target, task.taps)
    return product, FLOAT32 if product == FLOAT32 else task.accumulator


def _items(task: Depthwise, pixels: int) -> int:
    tiles = task.batch * task.rows.outputs * ceil_div(task.columns.outputs, pixels)
    return tiles * task.filters // _lanes(task)


def _emit(task: Depthwise, target: Target, pixels: int) -> Iterator[Work]:
    task = along_rows(task)
    lanes, items, (product, sums) = _lanes(task), _items(task, pixels), _types(task, target)
    weights_type = task.centered_type if product == INT32 else product_type(task, target, task.taps)
    weights, packing = task.packed_weights(
        Layout("as stored", lambda flat: flat, task.weights.size, weights_type)
    )
    by_filter = View.of(task.weights).reshape((task.taps, task.filters, 1)).transpose((1, 0, 2))
    formula, correcting = corrected_formula(task, task.x_zero, by_filter, np.zeros(task.taps, int))
    yield from (*packing, *correcting)
    padding = Value.constant(np.full(lanes, task.x_zero, task.x.dtype))
    sizes = {"channels": task.filters, "visits_y": task.rows.taps, "visits_x": task.columns.taps}
    tiles = ceil_div(task.columns.outputs, pixels)
    grid = divisors(items, blocks=task.filters // lanes, tiles=tiles, out_height=task.rows.outputs)
    yield from bounded_launches(
        "depthwise/gpu",
        items,
        # No input is shared between filters, so a multiply-add costs twice what it does in a convolution.
        watchdog_steps(2 * pixels * 4 * task.taps, pixels * 4),
        target,
        reads={"x": task.x, "padding": padding, "weights": weights, **formula.reads},
        writes={"y": task.y},
        scalars={**sizes, **window_scalars(task.rows, task.columns), **grid, **formula.scalars},
        formula=formula.lines,
        product=product,
        sums=sums,
        accumulator=task.accumulator,
        walk=_walk(task, pixels),
        lanes=lanes,
    )


def _settings(task: Depthwise, target: Target) -> list[Settings]:
    if not (can_multiply(task) and can_address(task, task.filters * task.x.dtype.itemsize)):
        return []
    task, (product, sums) = along_rows(task), _types(task, target)

    epilogue = max(
        (_EPILOGUE_REGISTERS.get(it.function, 0) for it in primitives_of(task.epilogue)), default=0
    )
    most = 2 if has_long_products(task.epilogue) else _PIXELS[0]

    def fits(pixels: int) -> bool:
        each_sum = sums.itemsize + product.itemsize * (product != sums)
        walk = _walk(task, pixels)
        inputs = max(2 * task.x.dtype.itemsize, walk.taps // 2)
        registers = pixels * each_sum + walk.taps * 4 + inputs + epilogue
        has_room = registers + _SPARE_REGISTERS <= target.registers and len(walk.distances) <= _MOST_INPUTS
        return pixels == 1 or (pixels <= most and has_room)

    # A work-item's start, its weights and the edges of its window cost about as much as two pixels.
    ordered = best_first(
        tile_widths(task.columns.outputs, [*filter(fits, _PIXELS)]),
        lambda it: _items(task, it),
        lambda it: it + 2,
        target,
    )
    return [{"pixels": pixels} for pixels in ordered]


def _suits(task: Depthwise, pixels: int) -> int:
    return reaches(along_rows(task).columns.outputs, pixels)


VARIANTS = (Variant("register_tiles", _emit, _settings, on_gpu, _suits),)
