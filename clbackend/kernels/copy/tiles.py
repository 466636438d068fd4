"""True transposes: one axis is contiguous in the source, and another in the target."""

from __future__ import annotations

import math
from collections.abc import Iterator

from clbackend.ir.sizes import Length, is_free, known_equal, larger, typical
from clbackend.ir.values import CACHE_LINE, ceil_div
from clbackend.kernels.copy.task import Axis, Copy, spans
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant, on_cpu, with_local_memory
from clbackend.kernels.work import Work

_LOCAL_TILE = 32
_CROWDING_BYTES = 2048


def is_transpose(task: Copy, least: int) -> bool:
    *outer, written = task.pattern.axes
    if not known_equal(written.y_stride, 1) or all(not known_equal(axis.x_stride, 1) for axis in outer):
        return False
    return all(is_free(it.length) or it.length >= least for it in (split(task)[1], written))


def has_sides(task: Copy, columns: int, rows: int) -> Length:
    """For `Variant.suits`: whether the axes that reads and writes run along are that long."""
    _, read, written = split(task)
    return spans(read.length, columns) * spans(written.length, rows)


def split(task: Copy) -> tuple[list[Axis], Axis, Axis]:
    """The outer axes, the one that reads run along, and the one that writes run along."""
    *outer, written = task.pattern.axes
    read = next(axis for axis in reversed(outer) if known_equal(axis.x_stride, 1))
    return [axis for axis in outer if axis is not read], read, written


def _plane(read: Axis, written: Axis) -> dict[str, Length]:
    return {
        "columns": read.length,
        "y_column": read.y_stride,
        "rows": written.length,
        "x_row": written.x_stride,
    }


def _goes_by_lines(task: Copy) -> bool:
    """Whether the rows of either side crowd into a few sets of the cache, and both have many whole lines."""
    _, read, written = split(task)
    word, sizes = task.pattern.word.itemsize, (read.length, written.length, read.y_stride, written.x_stride)
    if any(map(is_free, sizes)) or min(read.length, written.length) * word < 8 * CACHE_LINE:
        return False
    return any(it * word % _CROWDING_BYTES == 0 for it in (read.y_stride, written.x_stride))


def _register_settings(task: Copy, target: Target) -> list[Settings]:
    word = task.pattern.word.itemsize
    side = 16 // word
    if not is_transpose(task, side):
        return []
    length = split(task)[2].length
    fills_lines = target.vector_lanes == 16 and not is_free(length) and length * word >= CACHE_LINE
    blocks = [(2048, 256), (1024, 64), (512, 512), (128, 128)]
    if _goes_by_lines(task):
        blocks.insert(0, blocks.pop(2))
    return [
        {"block_columns": columns // word, "block_rows": rows // word}
        | ({"squares": 4} if fills_lines else {})
        for columns, rows in blocks
    ]


def _usual_squares(task: Copy) -> int:
    """How many are transposed at once, in vectors of up to 256 bits."""
    return 2 if typical(split(task)[2].length) * task.pattern.word.itemsize >= 32 else 1


def _suits_registers(task: Copy, **_: int) -> Length:
    side = 16 // task.pattern.word.itemsize
    return has_sides(task, side, side * _usual_squares(task))


def _emit_registers(
    task: Copy, target: Target, block_columns: int, block_rows: int, squares: int = 0
) -> Iterator[Work]:
    outer, read, written = split(task)
    column_blocks, row_blocks = (
        larger(read.length // block_columns, 1),
        larger(written.length // block_rows, 1),
    )
    yield task.launch(
        "register_tiles",
        math.prod(axis.length for axis in outer) * column_blocks * row_blocks,
        outer,
        _plane(read, written)
        | {"block_columns": block_columns, "block_rows": block_rows}
        | {"column_blocks": column_blocks, "row_blocks": row_blocks},
        group=1,
        by_lines=_goes_by_lines(task),
        squares=squares or _usual_squares(task),
        # The inner loop takes the longer axis, which keeps the streams few and long.
        rows_outside=typical(read.length) >= typical(written.length),
    )


def _local_settings(task: Copy, target: Target) -> list[Settings]:
    if task.pattern.word.itemsize < 4 or not is_transpose(task, _LOCAL_TILE // 2):
        return []
    return [{"group": group} for group in (256, 128, 64) if group <= target.max_group_size]


def _emit_local(task: Copy, target: Target, group: int) -> Iterator[Work]:
    outer, read, written = split(task)
    tiles = ceil_div(read.length, _LOCAL_TILE) * ceil_div(written.length, _LOCAL_TILE)
    items = math.prod(axis.length for axis in outer) * tiles * group
    return task.bounded_launches(
        "local_tiles",
        items,
        _LOCAL_TILE**2 // group,
        target,
        outer,
        _plane(read, written),
        group=group,
        side=_LOCAL_TILE,
        lines=group // _LOCAL_TILE,
    )


REGISTER_TILES = Variant("register_tiles", _emit_registers, _register_settings, on_cpu, _suits_registers)
LOCAL_TILES = Variant("local_tiles", _emit_local, _local_settings, with_local_memory)
