"""Copies on the CPU whose innermost axis is a plain run of memory, or a fill."""

from __future__ import annotations

import math
from collections.abc import Iterator

from clbackend.ir.sizes import Length, is_free, known_among, known_equal, larger, typical
from clbackend.ir.values import CACHE_LINE, ceil_div, round_up
from clbackend.kernels.copy.task import Axis, Copy, spans
from clbackend.kernels.cpu.sizing import cpu_share
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant, on_cpu
from clbackend.kernels.work import Work

_UNIT = Axis(1, 1, 1)
_LEAST_CPU_BYTES = 16 * 1024
_MOST_STREAMS = 16


def _split(task: Copy) -> tuple[list[Axis], Axis, Axis]:
    """The outer axes, the axis that a work-item loops over, and the run."""
    *outer, run = task.pattern.axes
    if not known_equal(run.y_stride, 1) or not known_among(run.x_stride, (0, 1)):
        outer, run = [*outer, run], _UNIT
    # Loop over a long axis even if it is not the next one in: a short loop does not pay for locating it.
    looped = max(reversed(outer[-2:]), key=lambda axis: min(typical(axis.length), 8), default=_UNIT)
    return [axis for axis in outer if axis is not looped], looped, run


def run_bytes(task: Copy) -> Length:
    return _split(task)[2].length * task.pattern.word.itemsize


def _emit(task: Copy, target: Target, vector_bytes: int) -> Iterator[Work]:
    pattern, (outer, looped, run) = task.pattern, _split(task)
    step = vector_bytes // pattern.word.itemsize
    share = cpu_share(pattern.size, target, _LEAST_CPU_BYTES // pattern.word.itemsize)
    # Reading in order and writing a few streams is faster than the reverse, once runs span cache lines.
    is_fanned = typical(run_bytes(task)) >= 2 * CACHE_LINE and bool(outer)
    is_fanned = (
        is_fanned
        and known_equal(outer[-1].x_stride, run.length)
        and typical(outer[-1].length) <= _MOST_STREAMS
    )
    fan = outer.pop() if is_fanned else _UNIT
    piece = round_up(share, step)
    pieces, rows = larger(run.length // piece, 1), larger(share // larger(run.length * fan.length, 1), 1)
    blocks = ceil_div(looped.length, rows)
    yield task.launch(
        "rows",
        math.prod(axis.length for axis in outer) * blocks * pieces,
        outer,
        {"run": run.length, "piece": piece, "pieces": pieces, "rows": looped.length, "rows_each": rows}
        | {"blocks": blocks, "x_row": looped.x_stride, "y_row": looped.y_stride}
        | ({"streams": fan.length, "y_stream": fan.y_stride} if is_fanned else {}),
        group=1,
        step=step,
        is_fanned=is_fanned,
        short_run=run.length if not is_free(run.length) and run.length < step else None,
        is_fill=known_equal(run.x_stride, 0),
    )


def _suits(task: Copy, vector_bytes: int) -> Length:
    """A free run must fill a vector. A shorter one that is static gets a kernel of its own."""
    return spans(run_bytes(task), vector_bytes) if is_free(run_bytes(task)) else 1


def _whole_vectors(task: Copy, target: Target) -> list[Settings]:
    return _any_run(task, target) if is_free(run_bytes(task)) or run_bytes(task) >= 16 else []


def _any_run(task: Copy, target: Target) -> list[Settings]:
    return [{"vector_bytes": 32}]  # With AVX-512, 64 are slower.


ROWS = Variant("rows", _emit, _whole_vectors, on_cpu, _suits)
# The same kernel, as the last resort: a loop beats a work-item for each word.
SHORT_ROWS = Variant("short_rows", _emit, _any_run, on_cpu, _suits)
