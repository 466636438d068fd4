"""Copies on GPUs. Each work-item moves one small block, in the widest accesses that its rows allow."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from clbackend.ir.sizes import (
    Length,
    common_divisor,
    is_free,
    key_of,
    known_among,
    known_equal,
    larger,
    smaller,
    typical,
    volume,
)
from clbackend.ir.values import ceil_div
from clbackend.kernels.copy import shuffles, tiles
from clbackend.kernels.copy.task import Axis, Copy, spans
from clbackend.kernels.gpu.grid import bounded_launches, divisors
from clbackend.kernels.gpu.watchdog import STEPS_PER_ACCESS
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant, on_gpu
from clbackend.kernels.work import Number, Work

_VECTOR_BYTES = 16
_MOST_BLOCK_BYTES = 128  # Half of a Mali's registers.
_MOST_ACCESSES_IN_A_VECTOR = 4
_MOST_LOADS = 48  # Each takes a register, however narrow it is.
_MOST_TURNS, _LEAST_NEIGHBOURS = 16, 16  # So many work-items still read neighbouring vectors.


@dataclass(frozen=True)
class Side:
    """The vectors that a block loads or stores. Each starts on a multiple of `alignment` bytes."""

    lanes: int
    alignment: int
    moves: tuple[int, ...]  # For each vector, which kernel argument leads to it from the one before.


@dataclass(frozen=True, eq=False)
class _Blocks:
    grid: Sequence[
        tuple[Axis, int]
    ]  # Each axis, and how much of it a block takes. Work-items run along the last.
    loads: Sequence[Length]  # Where each vector starts, in words.
    load_lanes: int
    stores: Sequence[Length]
    sources: tuple[tuple[Length, ...], ...]  # For each lane stored, its position among all the lanes loaded.
    patch: int = 1  # Neighbouring work-items first take so many blocks along the last axis but one.
    is_run: bool = False  # Whether a work-item takes several along the last, where the device is full anyway.


def _alignments(task: Copy, grid: Sequence[tuple[Axis, int]]) -> tuple[int, int]:
    """In words, what divides the start of every block in x and in y. Zero if there is only zero."""
    grains = [
        (axis, common_divisor(step, axis.length)) for axis, step in grid if not known_equal(axis.length, step)
    ]
    return (
        common_divisor(task.pattern.x_offset, *(axis.x_stride * grain for axis, grain in grains)),
        common_divisor(task.pattern.y_offset, *(axis.y_stride * grain for axis, grain in grains)),
    )


def _side(
    name: str, starts: Sequence[Length], lanes: int, alignment: int, word: int
) -> tuple[Side, dict[str, Length]]:
    moves = [after - before for before, after in pairwise([0, *starts])]
    distinct = {key_of(move): move for move in moves}
    numbers = tuple(list(distinct).index(key_of(move)) for move in moves)
    side = Side(lanes, common_divisor(lanes, alignment, *starts) * word, numbers)
    return side, {f"{name}_move{index}": move for index, move in enumerate(distinct.values())}


def _launches(task: Copy, target: Target, blocks: _Blocks) -> Iterator[Work]:
    word, (x_alignment, y_alignment) = task.pattern.word.itemsize, _alignments(task, blocks.grid)
    loads, x_moves = _side("x", blocks.loads, blocks.load_lanes, x_alignment, word)
    stores, y_moves = _side("y", blocks.stores, len(blocks.sources[0]), y_alignment, word)
    scalars: dict[str, Number] = {**x_moves, **y_moves}
    counts = {}
    for index, (axis, step) in enumerate(blocks.grid):
        patch = blocks.patch if index == len(blocks.grid) - 2 else 1
        counts[f"count{index}"] = ceil_div(axis.length, step * patch)
        scalars |= {f"x_stride{index}": axis.x_stride, f"y_stride{index}": axis.y_stride}
        if step > 1:
            scalars |= {f"step{index}": step, f"last{index}": axis.length - step}
    turns: Length = 1
    if blocks.is_run:
        last = f"count{len(blocks.grid) - 1}"
        most = smaller(counts[last] // _LEAST_NEIGHBOURS, _MOST_TURNS)
        turns = larger(smaller(volume(counts.values()) // target.threads, most), 1)
        counts[last] = ceil_div(counts[last], turns)
    items = volume(counts.values()) * blocks.patch
    accesses = sum(len(it.moves) * it.lanes * word // it.alignment for it in (loads, stores))
    return bounded_launches(
        "copy/blocks",
        items,
        len(blocks.grid) + STEPS_PER_ACCESS * accesses * turns,
        target,
        reads={"x": task.x},
        writes={"y": task.y},
        scalars=scalars | divisors(items, **counts),
        rank=len(blocks.grid),
        patch=blocks.patch,
        is_run=blocks.is_run,
        loads=loads,
        stores=stores,
        sources=blocks.sources,
    )


def _whole(axes: Sequence[Axis]) -> list[tuple[Axis, int]]:
    return [(axis, 1) for axis in axes]


def _runs(task: Copy) -> _Blocks | None:
    """A vector of a plain run of memory, or of a fill."""
    *outer, run = task.pattern.axes
    lanes = _VECTOR_BYTES // task.pattern.word.itemsize
    if (
        not known_equal(run.y_stride, 1)
        or not known_among(run.x_stride, (0, 1))
        or not (is_free(run.length) or run.length >= lanes)
    ):
        return None
    sources = tuple(lane * run.x_stride for lane in range(lanes))
    return _Blocks(
        [*_whole(outer), (run, lanes)], [0], lanes if run.x_stride else 1, [0], (sources,), is_run=True
    )


def _transposed(task: Copy) -> _Blocks | None:
    """A rectangle, loaded by rows and stored by columns."""
    word = task.pattern.word.itemsize
    if not tiles.is_transpose(task, _VECTOR_BYTES // word):
        return None
    outer, read, written = tiles.split(task)

    def side(length: Length, alignment: int) -> int:
        return min(
            _VECTOR_BYTES // word,
            _MOST_ACCESSES_IN_A_VECTOR * common_divisor(_VECTOR_BYTES, length, alignment),
        )

    x_alignment, _ = _alignments(task, _whole([*outer, written]))
    _, y_alignment = _alignments(task, _whole([*outer, read]))
    columns, rows = side(read.length, x_alignment), side(written.length, y_alignment)
    columns = min(columns, _MOST_BLOCK_BYTES // (rows * word))
    if rows * columns > _MOST_LOADS * common_divisor(columns, read.length, x_alignment):
        rows //= 2
    # A warp covers a patch, so that its reads and its writes both fill cache lines.
    across = ceil_div(read.length, columns)
    return _Blocks(
        [*_whole(outer), (read, columns), (written, rows)],
        [row * written.x_stride for row in range(rows)],
        columns,
        [column * read.y_stride for column in range(columns)],
        tuple(tuple(range(column, rows * columns, columns)) for column in range(columns)),
        patch=4 if typical(across) >= 16 else common_divisor(across, 4),
    )


def _shuffled(task: Copy) -> _Blocks | None:
    word = task.pattern.word.itemsize
    for lanes in (it // word for it in (16, 8, 4) if it > word):
        block = shuffles.find_block(task.pattern.axes, lanes)
        if block and max(len(block.loads), len(block.stores)) * lanes * word <= _MOST_BLOCK_BYTES:
            grid = [*_whole(block.outer), (block.along, lanes)]
            width = common_divisor(lanes, _alignments(task, grid)[0], *block.loads)
            if len(block.loads) * lanes <= _MOST_LOADS * width:
                return _Blocks(grid, block.loads, lanes, block.stores, block.sources)
    return None


def _words(task: Copy) -> _Blocks:
    """One word, or all those of a short last axis."""
    *outer, last = task.pattern.axes
    count = (
        last.length if outer and not is_free(last.length) and last.length <= _MOST_ACCESSES_IN_A_VECTOR else 1
    )
    loads, stores = ([index * stride for index in range(count)] for stride in last[1:])
    grid = _whole(outer if known_equal(count, last.length) and outer else task.pattern.axes)
    return _Blocks(grid, loads, 1, stores, tuple((index,) for index in range(count)))


def _variant(name: str, find: Callable[[Copy], _Blocks | None]) -> Variant:
    def emit(task: Copy, target: Target) -> Iterator[Work]:
        blocks = find(task)
        assert blocks is not None
        return _launches(task, target, blocks)

    def settings(task: Copy, target: Target) -> list[Settings]:
        return [{}] if find(task) else []

    def suits(task: Copy) -> Length:
        blocks = find(task)
        assert blocks is not None
        return volume(spans(axis.length, step) for axis, step in blocks.grid if step > 1)

    return Variant(name, emit, settings, on_gpu, suits)


RUNS = _variant("runs", _runs)
OTHERS = (_variant("rectangles", _transposed), _variant("planes", _shuffled), _variant("words", _words))
