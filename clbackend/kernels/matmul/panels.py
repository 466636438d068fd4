"""Products of batches of matrices. A launch packs each operand that is no constant, and another multiplies.

A *panel* is a few neighbouring rows or filters, stored step by step along the depth and filled up with zeros.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator

import numpy as np

from clbackend.ir.sizes import divides, is_free, known_equal, larger, smaller
from clbackend.ir.values import FLOAT32, INT16, Array, TensorType, Value, ceil_div, dense_strides, round_up
from clbackend.kernels.convolution.cpu_layout import Tile
from clbackend.kernels.copy import View
from clbackend.kernels.cpu.sizing import cpu_share
from clbackend.kernels.filtering import LARGE_WEIGHTS, padded
from clbackend.kernels.gpu.arithmetic import watchdog_steps
from clbackend.kernels.gpu.grid import bounded_launches, divisors
from clbackend.kernels.gpu.watchdog import STEPS_PER_ACCESS
from clbackend.kernels.halves import FLOATS
from clbackend.kernels.matmul.task import MatMul
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant, on_cpu, on_gpu
from clbackend.kernels.work import Pointer, Work, launch

_QUAD = 4
_MOST_BLOCK_ROWS = 96
_LEAST_CPU_ELEMENTS = 4096
_LEAST_CPU_MULTIPLY_ADDS = 2**16


def _applies(task: MatMul) -> bool:
    has_floats = task.x.dtype in FLOATS and task.weights.dtype in FLOATS
    return not task.is_layer and (has_floats or task.fits_16_bit_pairs)


def _is_packed_once(source: View) -> bool:
    """A constant, unless it would take far more memory: by being repeated, or as large and widened."""
    value = source.value
    if not value.is_constant or any(map(is_free, (*source.shape, *source.strides, source.offset))):
        return False
    return 0 < source.size <= value.size and (value.dtype == FLOAT32 or value.size < LARGE_WEIGHTS)


def _pack(task: MatMul, target: Target, name: str, width: int, pack: int) -> Generator[Work, None, Value]:
    """The operand `name` less its zero point, as [matrix, panel, step, width, pack]."""
    source, zero = (task.x_view, task.x_zero) if name == "x" else (task.weight_view, task.weights_zero)
    count, strides = source.shape[-2], source.strides
    panels, steps = ceil_div(count, width), ceil_div(task.depth, pack)
    packed = Value(
        TensorType((task.matrices, panels, steps, width, pack), FLOAT32 if task.is_float else INT16)
    )
    if _is_packed_once(source):

        def pieces(data: Array) -> Iterator[Array]:
            matrices = source.within(np.ascontiguousarray(data)).reshape(-1, count, task.depth)
            centered = matrices.astype(packed.dtype) - packed.dtype.type(zero)
            whole = padded(padded(centered, 1, width), 2, pack).reshape(-1, panels, width, steps, pack)
            yield np.ascontiguousarray(whole.swapaxes(2, 3))

        how = "panels", source.shape, strides, source.offset, width, pack, zero
        return source.value.derived(packed.type, how, pieces)
    is_cpu = target.is_cpu
    span = (
        smaller(cpu_share(packed.size // width // pack, target, _LEAST_CPU_ELEMENTS // width), steps)
        if is_cpu
        else 1
    )
    sizes = {
        "count": count,
        "depth": task.depth,
        "zero": zero,
        "lane_stride": strides[-2],
        "step_stride": strides[-1],
    }
    sizes |= {"panels": panels, "steps": steps, "span": span, "spans": ceil_div(steps, span)}
    yield from bounded_launches(
        "matmul/pack",
        task.matrices * panels * sizes["spans"],
        2 * STEPS_PER_ACCESS * width * pack,
        target,
        reads={"x": source.start},
        writes={"y": packed},
        scalars={**sizes, **task.batch_scalars(x=strides)},
        group=1 if is_cpu else None,
        width=width,
        pack=pack,
        rank=len(task.batch),
        has_adjacent_lanes=known_equal(strides[-2], 1),
    )
    return packed


def _emit_cpu(task: MatMul, target: Target, rows: int, vectors: int, lanes: int = 8) -> Iterator[Work]:
    fewer_rows = tuple(it for it in (1, 3) if it < rows and is_free(task.rows))
    tile, formula = (
        Tile(rows, vectors, 1 if task.is_float else 2, lanes, fewer_rows=fewer_rows),
        task.cpu_formula(),
    )
    x: Value | Pointer = task.x_view.start
    strides, steps = task.x_strides, ceil_div(task.depth, tile.pack)
    weights = yield from _pack(task, target, "weights", tile.width, tile.pack)
    if not task.is_float or not known_equal(strides[-1], 1):  # Rows of floats are read where they lie.
        is_paired = task.x.dtype == INT16 and not task.x_zero and divides(2, task.depth)
        if not (is_paired and task.x_view.is_dense and known_equal(task.x_offset, 0)):
            x = yield from _pack(task, target, "x", 1, tile.pack)
        strides = dense_strides((*task.batch, task.rows, steps))
    # A work-item takes a block of rows. Where those are few, the panels are shared out too.
    panels, least = ceil_div(task.filters, tile.width), _LEAST_CPU_MULTIPLY_ADDS // (task.depth * tile.width)
    share = cpu_share(task.matrices * task.rows * panels, target, least)
    block_rows = smaller(round_up(larger(share // panels, 1), rows), _MOST_BLOCK_ROWS // rows * rows)
    block_panels = larger(share // smaller(block_rows, task.rows), 1)
    sizes = {
        "rows": task.rows,
        "filters": task.filters,
        "steps": steps,
        "panels": panels,
        "x_row": strides[-2],
    }
    sizes |= {"block_rows": block_rows, "row_blocks": ceil_div(task.rows, block_rows)}
    sizes |= {"block_panels": block_panels, "panel_blocks": ceil_div(panels, block_panels)}
    yield launch(
        "matmul/cpu",
        task.matrices * sizes["row_blocks"] * sizes["panel_blocks"],
        reads={"x": x, "weights": weights, **formula.reads},
        writes={"y": task.y},
        scalars={**sizes, **task.batch_scalars(a=strides), **formula.scalars},
        group=1,
        formula=formula.lines,
        tile=tile,
        rank=len(task.batch),
        is_ragged=not divides(tile.width, task.filters),
    )


def _cpu_settings(task: MatMul, target: Target) -> list[Settings]:
    if not _applies(task):
        return []
    filters = math.inf if is_free(task.filters) else task.filters
    lanes = target.vector_lanes if filters > 8 else 8
    vectors = 1 if filters <= lanes else 2
    heights = (8,) if vectors == 1 else (8, 6) if lanes == 16 else (6, 4)
    fitting = dict.fromkeys(it if is_free(task.rows) else min(it, task.rows) for it in heights)
    return [Tile(rows, vectors, 1, lanes).settings for rows in fitting]


def _emit_gpu(task: MatMul, target: Target, rows: int) -> Iterator[Work]:
    x = yield from _pack(task, target, "x", rows, 1)
    weights = yield from _pack(task, target, "weights", _QUAD, 1)
    formula, row_panels, panels = task.formula(), x.shape[1], weights.shape[1]
    items = task.matrices * row_panels * panels
    sizes = {"rows": task.rows, "filters": task.filters, "depth": task.depth}
    yield from bounded_launches(
        "matmul/gpu",
        items,
        watchdog_steps(rows * _QUAD * task.depth, rows * _QUAD),
        target,
        reads={"x": x, "weights": weights, **formula.reads},
        writes={"y": task.y},
        scalars={**sizes, **divisors(items, panels=panels, row_panels=row_panels), **formula.scalars},
        formula=formula.lines,
        height=rows,
        is_ragged=not divides(_QUAD, task.filters),
    )


def _gpu_settings(task: MatMul, target: Target) -> list[Settings]:
    heights = [it for it in (4, 2, 1) if is_free(task.rows) or it <= task.rows]
    return [{"rows": it} for it in heights] if _applies(task) else []


VARIANTS = (
    Variant("cpu_panels", _emit_cpu, _cpu_settings, on_cpu),
    Variant("gpu_panels", _emit_gpu, _gpu_settings, on_gpu),
)
