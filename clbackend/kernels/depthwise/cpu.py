"""The depthwise convolution for CPUs.

It is not fused with the pointwise layers around it, nor run with them band by band. Such a chain is only
2 to 8% faster on tensors that fit a core's cache, and bands would compute their edges twice.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from functools import partial

import numpy as np

from clbackend.ir.sizes import computed_each, larger, typical
from clbackend.ir.values import FLOAT32, INT16, TensorType, Value, ceil_div, round_up
from clbackend.kernels.cpu.sizing import cpu_share
from clbackend.kernels.cpu.splitting import LEAST_DEPTHWISE_OUTPUTS, split_sweeps
from clbackend.kernels.depthwise.cpu_sweep import Sweep
from clbackend.kernels.depthwise.task import Depthwise
from clbackend.kernels.filtering import Layout
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant, on_cpu
from clbackend.kernels.window import window_scalars
from clbackend.kernels.work import Work, launch, tabulated

_MOST_TAPS = 81  # They are unrolled.
_MOST_SUMS = 7
_STRIP_TAPS = range(4, 8)  # Along a row.
_CACHED_BYTES = 256 * 1024  # Prefetching only costs time while the tensors stay in a core's own cache.


def _overlaps_much(task: Depthwise, target: Target) -> bool:
    """Whether vectors of sixteen channels would compute many of them twice, and take longer for it."""
    return target.vector_lanes < 16 and round_up(task.filters, 16) > 1.15 * round_up(task.filters, 8)


def _settings(task: Depthwise, target: Target) -> list[Settings]:
    if not (task.is_float or task.fits_16_bit_pairs) or task.taps > _MOST_TAPS or not task.x.size:
        return []
    # Arm's registers are half as wide, so a sweep's weights fit them only with eight lanes.
    prefers_eight = (task.is_float and _overlaps_much(task, target)) or target.dot_product == "neon"
    return [{"lanes": it} for it in ((8, 16) if prefers_eight else (16, 8)) if it <= max(task.filters, 8)]


def _sweep_of(task: Depthwise, target: Target, lanes: int) -> Sweep:
    columns = task.columns
    sums = ceil_div(columns.taps, columns.stride)
    overlaps = 1 < sums <= _MOST_SUMS and 1 in (columns.stride, columns.dilation)
    # A run of outputs takes `sums - 1` turns to begin.
    slides = overlaps and typical(columns.outputs) > sums * columns.dilation
    # Integers are multiplied as pairs of shorts. For AVX-512, pairing two inputs costs more than it saves.
    together = 1 if task.is_float or lanes == target.vector_lanes == 16 else 2
    return Sweep(task.rows.taps, columns.taps, columns.stride if slides else columns.taps, lanes, together)


def _packed(task: Depthwise, sweep: Sweep) -> Generator[Work, None, Value]:
    depth, dtype = (1, FLOAT32) if task.is_float else (2, INT16)
    size = round_up(task.filters, sweep.lanes) * len(sweep.terms) * depth
    name = "sweeps", sweep.fresh, sweep.lanes, sweep.together
    weights, packing = task.packed_weights(Layout(name, partial(sweep.arranged, depth), size, dtype))
    yield from packing
    return weights


def _emit(task: Depthwise, target: Target, lanes: int) -> Iterator[Work]:
    columns, sweep, formula = task.columns, _sweep_of(task, target, lanes), task.cpu_formula()
    weights, vectors = (yield from _packed(task, sweep)), ceil_div(task.filters, lanes)
    rows, vector_bytes = task.batch * task.rows.outputs, lanes * task.x.dtype.itemsize
    blocks = computed_each(
        split_sweeps, target.compute_units, vectors, lanes, vector_bytes, rows, columns.outputs
    )
    padding = TensorType(((columns.length if task.rows.reaches_padding else 1) * task.filters,), task.x.dtype)
    zeros = tabulated(padding, np.full, padding.size, task.x_zero, padding.dtype)
    sizes = {"batch": task.batch, "filters": task.filters, "x_zero": task.x_zero}
    sizes["inner_width"] = larger(columns.length - (sweep.fresh - 1) * columns.dilation, 0)
    yield launch(
        "depthwise/cpu",
        blocks["vector_blocks"] * blocks["row_blocks"] * blocks["column_blocks"],
        reads={"x": task.x, "weights": weights, "zeros": zeros, **formula.reads},
        writes={"y": task.y},
        scalars={**window_scalars(task.rows, columns), **sizes, **blocks, **formula.scalars},
        group=1,
        formula=formula.lines,
        sweep=sweep,
        count=task.filters if task.filters < lanes else None,
        prefetches=task.is_float
        and vectors > 3
        and typical(task.x.type.nbytes + task.y.type.nbytes) > _CACHED_BYTES,
    )


def _strip_settings(task: Depthwise, target: Target) -> list[Settings]:
    """A sweep cannot keep a wide window's weights in registers, and a strip loads them for several pixels."""
    columns = task.columns
    shares_inputs = columns.dilation == 1 and columns.taps in _STRIP_TAPS and columns.stride < columns.taps
    if target.multiplies_from_memory or not (
        task.is_float and shares_inputs and task.x.size and task.filters >= 8
    ):
        return []
    if task.filters < 16 or _overlaps_much(task, target):
        return [{"lanes": 8, "pixels": 8}]
    return [{"lanes": 16, "pixels": target.vector_lanes // 2}, {"lanes": 8, "pixels": 8}]


def _emit_strips(task: Depthwise, target: Target, lanes: int, pixels: int) -> Iterator[Work]:
    whole = Sweep(task.rows.taps, task.columns.taps, task.columns.taps, lanes, 1)
    weights, formula = (yield from _packed(task, whole)), task.cpu_formula()
    row_strips = ceil_div(task.columns.outputs, pixels)
    strips = task.batch * task.rows.outputs * row_strips
    share = cpu_share(strips, target, LEAST_DEPTHWISE_OUTPUTS // (pixels * task.filters))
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
