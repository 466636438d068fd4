"""The depthwise convolution for CPUs.

It is not fused with the pointwise layer after it: the tensor between them costs at most 3% of a model's time.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from functools import partial

import numpy as np

from clbackend.ir.sizes import Length, larger, smaller, typical
from clbackend.ir.values import FLOAT32, INT16, Array, TensorType, Value, ceil_div, round_up
from clbackend.kernels.cpu.sizing import cpu_share
from clbackend.kernels.depthwise.task import Depthwise
from clbackend.kernels.filtering import Layout, padded
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant, on_cpu
from clbackend.kernels.window import window_scalars
from clbackend.kernels.work import Work, launch, tabulated

_MOST_TAPS = 81  # They are unrolled.
_STRIP_TAPS = range(4, 8)  # Along a row. With fewer, a sweep keeps the whole window's weights in registers.
_BLOCK_BYTES = 8 * 1024  # Of one input row: the sweeps over a block should find it in the L1 cache.
_CACHED_BYTES = 6 * 2**20  # Prefetching only costs time while the tensors stay in a cache.
_L2_BYTES = 512 * 1024
_LEAST_CHANNELS_BY_PIXEL = 48
_LEAST_OUTPUTS = 1024
# The order in which interleaving within 128-bit halves leaves sixteen channels.
_INTERLEAVED = [0, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 12, 13, 14, 15]


def _overlaps_much(task: Depthwise, target: Target) -> bool:
    """Whether vectors of sixteen channels would compute many of them twice, and take longer for it."""
    return target.vector_lanes < 16 and round_up(task.filters, 16) > 1.15 * round_up(task.filters, 8)


def _settings(task: Depthwise, target: Target) -> list[Settings]:
    if not (task.is_float or task.fits_16_bit_pairs) or task.taps > _MOST_TAPS or not task.x.size:
        return []
    overlaps_much = _overlaps_much(task, target)
    # Arm's registers are half as wide, so a sweep's weights fit them only with eight lanes.
    widths = (8, 16) if (task.is_float and overlaps_much) or target.dot_product == "neon" else (16, 8)
    sweeps = [{"lanes": lanes} for lanes in widths if lanes <= max(task.filters, 8)]
    if not task.is_float or task.filters < _LEAST_CHANNELS_BY_PIXEL:
        return [*sweeps]
    by_pixel = {"lanes": 8 if overlaps_much else 16, "by_pixel": 1}
    # With more than nine taps, a sweep cannot keep its weights in registers either.
    is_better = task.taps > 9 or typical(task.x.type.nbytes + task.y.type.nbytes) > _L2_BYTES
    return [by_pixel, *sweeps] if is_better else [*sweeps, by_pixel]


def _taps_per_lane(task: Depthwise, target: Target, lanes: int) -> int:
    """Integers are multiplied as pairs of shorts. For AVX-512, pairing two taps costs more than it saves."""
    return 1 if task.is_float or lanes == target.vector_lanes == 16 else 2


def _arrange(task: Depthwise, lanes: int, together: int, weights: Array) -> Array:
    """[vector, tap, lane] for floats. An integer lane has two shorts: two taps, or one and a zero."""
    by_tap: Array = weights.reshape(task.taps, task.filters)
    by_tap = padded(by_tap, 1, lanes) if task.filters < lanes else by_tap
    starts = np.minimum(np.arange(0, task.filters, lanes), by_tap.shape[1] - lanes)
    order = _INTERLEAVED if lanes == 16 and together == 2 else list(range(lanes))
    by_vector = by_tap[:, np.add.outer(starts, order)].swapaxes(0, 1)
    if task.is_float:
        return by_vector
    return padded(
        padded(by_vector, 1, together).reshape(len(starts), -1, together, lanes).swapaxes(2, 3), 3, 2
    )


def _packed(task: Depthwise, lanes: int, together: int = 1) -> Generator[Work, None, Value]:
    dtype = FLOAT32 if task.is_float else INT16
    size = round_up(task.filters, lanes) * ceil_div(task.taps, together) * (1 if task.is_float else 2)
    layout = Layout(("sweeps", lanes, together), partial(_arrange, task, lanes, together), size, dtype)
    weights, packing = task.packed_weights(layout)
    yield from packing
    return weights


def _emit(task: Depthwise, target: Target, lanes: int, by_pixel: int = 0) -> Iterator[Work]:
    together = _taps_per_lane(task, target, lanes)
    weights = yield from _packed(task, lanes, together)
    share = cpu_share(task.pixels, target, _LEAST_OUTPUTS // task.filters)
    yield (
        _by_pixel(task, weights, lanes, share)
        if by_pixel
        else _by_sweep(task, weights, lanes, together, share)
    )


def _by_pixel(task: Depthwise, weights: Value, lanes: int, share: Length) -> Work:
    formula, zeros = task.cpu_formula(), Value.constant(np.zeros(task.filters, FLOAT32))
    sizes = {"pixels": task.pixels, "block_pixels": share, "filters": task.filters}
    return launch(
        "depthwise/cpu_pixels",
        ceil_div(task.pixels, share),
        reads={"x": task.x, "weights": weights, "zeros": zeros, **formula.reads},
        writes={"y": task.y},
        scalars={**window_scalars(task.rows, task.columns), **sizes, **formula.scalars},
        group=1,
        formula=formula.lines,
        taps=(task.rows.taps, task.columns.taps),
        lanes=lanes,
    )


def _by_sweep(task: Depthwise, weights: Value, lanes: int, together: int, share: Length) -> Work:
    columns, formula = task.columns, task.cpu_formula()
    rows = task.batch * task.rows.outputs
    most_columns = max(_BLOCK_BYTES // (task.filters * task.x.dtype.itemsize * columns.stride), 32)
    column_blocks = ceil_div(columns.outputs, smaller(most_columns, larger(share, 32)))
    block_columns = ceil_div(columns.outputs, column_blocks)
    block_rows = larger(share // block_columns, 1)
    padding = TensorType(((columns.length if task.rows.reaches_padding else 1) * task.filters,), task.x.dtype)
    zeros = tabulated(padding, np.full, padding.size, task.x_zero, padding.dtype)
    sizes = {"batch": task.batch, "filters": task.filters, "x_zero": task.x_zero}
    sizes |= {"column_blocks": column_blocks, "block_columns": block_columns, "block_rows": block_rows}
    sizes["inner_width"] = larger(columns.length - (columns.taps - 1) * columns.dilation, 0)
    is_large = typical(task.x.type.nbytes + task.y.type.nbytes) > _CACHED_BYTES
    return launch(
        "depthwise/cpu",
        ceil_div(rows, block_rows) * column_blocks,
        reads={"x": task.x, "weights": weights, "zeros": zeros, **formula.reads},
        writes={"y": task.y},
        scalars={**window_scalars(task.rows, columns), **sizes, **formula.scalars},
        group=1,
        formula=formula.lines,
        taps=(task.rows.taps, columns.taps),
        lanes=lanes,
        together=together,
        count=task.filters if task.filters < lanes else None,
        prefetches=min(task.rows.stride, 2) if is_large else 0,  # The input rows that each output row adds.
    )


def _strip_settings(task: Depthwise, target: Target) -> list[Settings]:
    columns = task.columns
    shares_inputs = columns.dilation == 1 and columns.taps in _STRIP_TAPS and columns.stride < columns.taps
    if not (task.is_float and shares_inputs and task.x.size and task.filters >= 8):
        return []
    if task.filters < 16 or _overlaps_much(task, target):
        return [{"lanes": 8, "pixels": 8}]
    return [{"lanes": 16, "pixels": target.vector_lanes // 2}, {"lanes": 8, "pixels": 8}]


def _emit_strips(task: Depthwise, target: Target, lanes: int, pixels: int) -> Iterator[Work]:
    weights, formula = (yield from _packed(task, lanes)), task.cpu_formula()
    row_strips = ceil_div(task.columns.outputs, pixels)
    strips = task.batch * task.rows.outputs * row_strips
    share = cpu_share(strips, target, _LEAST_OUTPUTS // (pixels * task.filters))
    sizes = {"strips": strips, "row_strips": row_strips, "block_strips": share}
    sizes |= {"filters": task.filters, "taps_y": task.rows.taps}
    yield launch(
        "depthwise/cpu_strips",
        ceil_div(strips, share),
        reads={
            "x": task.x,
            "weights": weights,
            "zeros": Value.constant(np.zeros(16, FLOAT32)),
            **formula.reads,
        },
        writes={"y": task.y},
        scalars={**window_scalars(task.rows, task.columns), **sizes, **formula.scalars},
        group=1,
        formula=formula.lines,
        taps=task.columns.taps,
        stride=task.columns.stride,
        lanes=lanes,
        pixels=pixels,
    )


VARIANTS = (
    Variant("strips", _emit_strips, _strip_settings, on_cpu),
    Variant("sweeps", _emit, _settings, on_cpu),
)
