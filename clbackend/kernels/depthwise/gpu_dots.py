"""The depthwise convolution of bytes on a GPU's dot product, which sums a column of the window.

Up to four rows of a column are packed into a word for each channel. All the windows that hold it share that.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from clbackend.ir.values import INT8, INT32, Array, Value, ceil_div
from clbackend.kernels.depthwise.gpu_tiles import settings_among, suits, tile_launches
from clbackend.kernels.depthwise.task import Depthwise
from clbackend.kernels.filtering import Layout
from clbackend.kernels.gpu.arithmetic import has_bytes, signed_shift
from clbackend.kernels.gpu.epilogue import has_long_products
from clbackend.kernels.gpu.window import Walk, along_rows, walk_of
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant, on_gpu
from clbackend.kernels.work import Work

_PIXELS = (16, 14, 8, 7, 4, 2, 1)
_MOST_TAPS = 7  # Along either axis. The kernel has no loop.
_SPARE_REGISTERS = 7
_MOST_EARLY_LOADS = 56

# The row of the window, and the channel among the work-item's, of each of four bytes.
Word = tuple[tuple[int, int], ...]


def _word(rows: range, lane: int, lanes: int) -> Word:
    """A spare byte holds a neighbouring channel, with a weight of 0: whole halves are cheaper to move."""
    pair = lane & ~1, lane | 1
    if len(rows) == 1:
        return tuple((rows[0], byte % lanes) for byte in range(4))
    alone = 2 * len(rows) - 4
    return (*((row, lane) for row in rows[:alone]), *((row, it) for row in rows[alone:] for it in pair))


def _words(task: Depthwise, lanes: int) -> tuple[tuple[Word, ...], ...]:
    """For each four rows, and each channel."""
    rows = range(task.rows.taps)
    return tuple(tuple(_word(rows[at : at + 4], lane, lanes) for lane in range(lanes)) for at in rows[::4])


def _counts(word: Word, lane: int) -> list[bool]:
    """Which of its bytes belong in that channel's sum."""
    return [source[1] == lane and source not in word[:byte] for byte, source in enumerate(word)]


def _weights(task: Depthwise, lanes: int) -> tuple[Value, list[Work]]:
    """[column, four rows, channel, byte]"""
    words = _words(task, lanes)
    rows = np.array(words)[..., 0]
    counts = np.array([[_counts(word, lane) for lane, word in enumerate(four)] for four in words])

    def arrange(flat: Array) -> Array:
        weights = flat.reshape(task.rows.taps, task.columns.taps, -1, lanes)
        taken = weights[rows, :, :, np.arange(lanes)[:, None]] * counts[..., None, None]
        return np.asarray(taken.transpose(3, 0, 4, 1, 2).ravel())

    layout = Layout(("dots", lanes), arrange, task.columns.taps * len(words) * task.filters * 4, INT8)
    return replace(task, weights_zero=signed_shift(task.weights)).packed_weights(layout)


def _walk(task: Depthwise, pixels: int) -> Walk:
    return walk_of(task.columns, pixels, task.columns.taps)


def _emit(task: Depthwise, target: Target, pixels: int, lanes: int) -> Iterator[Work]:
    walk, words, (weights, packing) = _walk(task, pixels), _words(task, lanes), _weights(task, lanes)
    # Rows of padding are read at the same distances as the others.
    padding = np.full(walk.distances[-1] * task.filters + lanes, task.x_zero, task.x.dtype)
    yield from packing
    yield from tile_launches(
        "depthwise/gpu_dots",
        task,
        target,
        walk,
        lanes,
        x_zero=task.x_zero - signed_shift(task.x),
        reads={"padding": Value.constant(padding), "weights": weights},
        scalars={"centring": -task.stored_zero} if task.stored_zero else {},
        words=words,
        counts=tuple(tuple(tuple(_counts(word, lane)) for lane, word in enumerate(four)) for four in words),
    )


def _fits(task: Depthwise, target: Target, pixels: int, lanes: int) -> bool:
    walk, rows, words = _walk(task, pixels), task.rows.taps, ceil_div(task.rows.taps, 4)
    open_sums = min(pixels, walk.distance(0, walk.taps - 1) // walk.stride + 1)
    loads = rows * len(walk.distances) if target.has_spare_registers else rows
    # A channel has its weights, its sums, a column's words, and four numbers for its epilogue.
    each_lane = words * walk.taps + open_sums + words + 4
    registers = lanes * each_lane + 2 * rows + loads + _SPARE_REGISTERS
    return registers <= target.registers and loads <= _MOST_EARLY_LOADS


def _settings(task: Depthwise, target: Target) -> list[Settings]:
    rows, columns = task.rows, task.columns
    if not (target.dot_product and has_bytes(task) and task.accumulator == INT32):
        return []
    # A word of one row would hold one product, and 128 is no signed byte.
    if rows.taps < 2 or max(rows.taps, columns.taps) > _MOST_TAPS or task.stored_zero == -128:
        return []
    if has_long_products(task.epilogue) or along_rows(task) is not task:
        return []
    for lanes in (it for it in (4, 2) if task.filters % it == 0):
        widths = [it for it in _PIXELS if _fits(task, target, it, lanes)]
        if len(widths) > 2:
            # A work-item's start and its weights cost about as much as three pixels.
            return [{**it, "lanes": lanes} for it in settings_among(task, target, widths, lanes, 3)]
    return []


VARIANTS = (Variant("dot_columns", _emit, _settings, on_gpu, suits),)
