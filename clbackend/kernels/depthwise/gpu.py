"""The depthwise convolution for GPUs, one product at a time.

Channels share no data, so local memory would save nothing that the cache does not.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from clbackend.ir.values import FLOAT32, INT32, DType, Value
from clbackend.kernels.depthwise.gpu_tiles import settings_among, suits, tile_launches
from clbackend.kernels.depthwise.task import Depthwise
from clbackend.kernels.expression import primitives_of
from clbackend.kernels.filtering import Layout
from clbackend.kernels.gpu.arithmetic import can_multiply, product_type
from clbackend.kernels.gpu.epilogue import has_long_products
from clbackend.kernels.gpu.window import (
    MOST_TAPS_IN_A_TURN,
    Walk,
    along_rows,
    walk_of,
)
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant, on_gpu
from clbackend.kernels.work import Work

_PIXELS = (8, 7, 6, 4, 3, 2, 1)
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


def _emit(task: Depthwise, target: Target, pixels: int) -> Iterator[Work]:
    task = along_rows(task)
    lanes, (product, sums) = _lanes(task), _types(task, target)
    weights_type = task.centered_type if product == INT32 else product_type(task, target, task.taps)
    weights, packing = task.packed_weights(
        Layout("as stored", lambda flat: flat, int(task.weights.size), weights_type)
    )
    yield from packing
    yield from tile_launches(
        "depthwise/gpu",
        task,
        target,
        _walk(task, pixels),
        lanes,
        x_zero=task.x_zero,
        reads={"padding": Value.constant(np.full(lanes, task.x_zero, task.x.dtype)), "weights": weights},
        scalars={"visits_y": task.rows.taps, "visits_x": task.columns.taps},
        product=product,
        sums=sums,
        accumulator=task.accumulator,
    )


def _settings(task: Depthwise, target: Target) -> list[Settings]:
    if not can_multiply(task):
        return []
    task, (product, sums) = along_rows(task), _types(task, target)

    epilogue = max(
        (_EPILOGUE_REGISTERS.get(it.function, 0) for it in primitives_of(task.epilogue)), default=0
    )
    # With 8 pixels of floats, Intel's compiler halves the work-items in a thread.
    most = 2 if has_long_products(task.epilogue) else 7 if task.is_float and target.traces_pointers else 8

    def fits(pixels: int) -> bool:
        each_sum = sums.itemsize + product.itemsize * (product != sums)
        walk = _walk(task, pixels)
        inputs = max(2 * task.x.dtype.itemsize, walk.taps // 2)
        registers = pixels * each_sum + walk.taps * 4 + inputs + epilogue
        has_room = registers + _SPARE_REGISTERS <= target.registers and len(walk.distances) <= _MOST_INPUTS
        return pixels == 1 or (pixels <= most and has_room)

    # A work-item's start, its weights and the edges of its window cost about as much as two pixels.
    return settings_among(task, target, [*filter(fits, _PIXELS)], _lanes(task), 2)


VARIANTS = (Variant("register_tiles", _emit, _settings, on_gpu, suits),)
