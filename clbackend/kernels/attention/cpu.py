"""Attention on a CPU, where each lane of a vector has a query of its own."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator
from dataclasses import replace

from clbackend.ir.sizes import is_free, known_equal, reaches
from clbackend.ir.values import FLOAT32, TensorType, Value, ceil_div, round_up
from clbackend.kernels.attention.task import Attention
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.cpu.scratch import launch_with_scratch
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Preference, Settings, Variant, on_cpu
from clbackend.kernels.work import Work

_CHUNK = 96  # Keys whose scores and values stay in the first cache. Every tile's height divides it.
_MOST_ROWS_IN_PLACE = 256
_FEWEST_LANES = 8


def _heights(lanes: int, target: Target) -> tuple[int, int]:
    """A tile's keys in the first product, and its columns in the second, as far as the registers allow."""
    return (6, 4) if target.vector_lanes < lanes <= 16 else (8, 8)


def _compacted(matrices: View, rows: int) -> Generator[Work, None, View]:
    """Keys or values that lie among other heads' fill few sets of a cache. Many queries repay a copy."""
    by_row = matrices if known_equal(matrices.strides[-1], 1) else matrices.swapped
    if known_equal(by_row.strides[-2:], (by_row.shape[-1], 1)) or (
        not is_free(rows) and rows <= _MOST_ROWS_IN_PLACE
    ):
        return matrices
    shape = tuple(
        1 if known_equal(stride, 0) else length
        for length, stride in zip(by_row.shape, by_row.strides, strict=True)
    )
    target = View.of(Value(TensorType(shape, FLOAT32)))
    yield Copy(replace(by_row, shape=shape), target)
    compact = target.broadcast_to(by_row.shape)
    return compact if by_row is matrices else compact.swapped


def _emit(task: Attention, target: Target, lanes: int) -> Iterator[Work]:
    if lanes > _FEWEST_LANES or not is_free(task.rows):
        keys, values = (
            (yield from _compacted(task.keys, task.rows)),
            (yield from _compacted(task.values, task.rows)),
        )
        task = replace(task, keys=keys, values=values)
    arguments, padded_width = task.arguments(by_inverse=False), round_up(task.width, 8)
    row_blocks = ceil_div(task.rows, lanes)
    arguments["scalars"] |= {"row_blocks": row_blocks, "depth": task.depth}
    arguments["scalars"] |= {"width": task.width, "padded_width": padded_width}
    yield launch_with_scratch(
        "attention/cpu",
        task.matrices * row_blocks,
        (_CHUNK + task.depth + padded_width) * lanes * FLOAT32.itemsize,
        target,
        **arguments,
        lanes=lanes,
        heights=_heights(lanes, target),
        chunk=_CHUNK,
    )


def _settings(task: Attention, target: Target) -> list[Settings]:
    if not task.has_small_heads:
        return []
    rows = math.inf if is_free(task.rows) else task.rows
    widths = (it for it in (32, 16) if it <= 2 * target.vector_lanes and rows > it // 2)
    return [{"lanes": it} for it in (*widths, _FEWEST_LANES)]


def preferences(task: Attention, target: Target) -> list[Preference]:
    """Where there may be more keys than queries, a call is likely to be a decoder's step, with few."""
    if not (task.has_small_heads and is_free(task.rows)) or known_equal(task.length, task.queries.shape[-2]):
        return []
    return [Preference(ONLINE.name, {"lanes": _FEWEST_LANES}, reaches(_FEWEST_LANES - task.rows, 0))]


ONLINE = Variant("online", _emit, _settings, on_cpu)
