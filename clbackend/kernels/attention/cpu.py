"""Attention on a CPU. Each lane of a vector has a query of its own, unless there are only a few of those."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator
from dataclasses import replace

from clbackend.ir.sizes import Length, is_free, known_equal, larger, reaches, smaller
from clbackend.ir.values import FLOAT32, TensorType, Value, ceil_div, round_up
from clbackend.kernels.attention.task import Attention
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.cpu.scratch import launch_with_scratch
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Preference, Settings, Variant, on_cpu
from clbackend.kernels.work import Work, launch

_CHUNK = 96  # Keys whose scores and values stay in the first cache. Every tile's height divides it.
_MOST_ROWS_IN_PLACE = 256
_FEWEST_LANES = 8
_FEW_CHUNK = 32
_LEAST_SPAN = 128  # Keys that are worth a work-item of their own, and a launch that merges.
_ITEMS_PER_CORE = 4


def _heights(lanes: int, target: Target) -> tuple[int, int]:
    """A tile's keys in the first product, and its columns in the second, as far as the registers allow."""
    return (6, 4) if target.vector_lanes < lanes <= 16 else (8, 8)


def _compacted(matrices: View, rows: Length) -> Generator[Work, None, View]:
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
    sides = {"keys": task.keys, "values": task.values}
    yield launch_with_scratch(
        "attention/cpu",
        task.matrices * row_blocks,
        (_CHUNK + task.depth + padded_width) * lanes * FLOAT32.itemsize,
        target,
        **arguments,
        lanes=lanes,
        heights=_heights(lanes, target),
        chunk=_CHUNK,
        dense=tuple(name for name, side in sides.items() if known_equal(side.strides[-1], 1)),
    )


def _settings(task: Attention, target: Target) -> list[Settings]:
    if not task.has_small_heads:
        return []
    rows = math.inf if is_free(task.rows) else task.rows
    widths = (it for it in (32, 16) if it <= 2 * target.vector_lanes and rows > it // 2)
    return [{"lanes": it} for it in (*widths, _FEWEST_LANES)]


def _emit_few(task: Attention, target: Target) -> Iterator[Work]:
    """Where the matrices are too few for the cores, their keys are shared out in parts."""
    arguments, row_blocks = task.arguments(by_inverse=False), ceil_div(task.rows, _FEWEST_LANES)
    blocks, cores = task.matrices * row_blocks, target.compute_units
    wanted = ceil_div(_ITEMS_PER_CORE * cores, blocks) * reaches(cores, 2)
    parts = larger(smaller(wanted, task.length // _LEAST_SPAN), 1)
    found = Value(TensorType((task.all_rows * parts, task.width + 2), FLOAT32))
    merging = {name: it for name, it in arguments["scalars"].items() if name.startswith("y_")}
    arguments["scalars"] |= {"row_blocks": row_blocks, "parts": parts}
    result, arguments["writes"] = arguments["writes"], {**arguments["writes"], "found": found}
    yield launch_with_scratch(
        "attention/cpu_few",
        blocks * parts,
        _FEWEST_LANES * (_FEW_CHUNK + task.depth + task.width) * FLOAT32.itemsize,
        target,
        **arguments,
        depth=task.depth,
        width=task.width,
        height=_FEWEST_LANES,
        chunk=_FEW_CHUNK,
    )
    yield launch(
        "attention/cpu_merge",
        task.all_rows * reaches(parts, 2),
        reads={"found": found},
        writes=result,
        scalars={**merging, "beta": task.beta, "parts": parts, "width": task.width},
        zeroes_undefined=task.zeroes_undefined,
    )


def _few_settings(task: Attention, target: Target) -> list[Settings]:
    has_vectors = task.has_small_heads and task.depth % _FEWEST_LANES == task.width % _FEWEST_LANES == 0
    return [{}] if has_vectors and all(known_equal(side.strides[-1], 1) for side in task.sides) else []


def preferences(task: Attention, target: Target) -> list[Preference]:
    """Where there may be more keys than queries, a call is likely to be a decoder's step, with few."""
    if not task.has_small_heads or (is_free(task.rows) and known_equal(task.length, task.queries.shape[-2])):
        return []
    has_few_rows = reaches(_FEWEST_LANES - task.rows, 0)
    if _few_settings(task, target):
        return [Preference(FEW_QUERIES.name, {}, has_few_rows)]
    return [Preference(ONLINE.name, {"lanes": _FEWEST_LANES}, has_few_rows)]


ONLINE = Variant("online", _emit, _settings, on_cpu)
FEW_QUERIES = Variant("by_depth", _emit_few, _few_settings, on_cpu)
