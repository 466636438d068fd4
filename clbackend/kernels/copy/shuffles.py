"""Copies that interleave or separate a few streams, such as the planes of an RGB image.

A block of them is a fixed permutation from whole vectors to whole vectors, which is worked out here.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from clbackend.ir.sizes import Length, fixed, is_free, larger
from clbackend.ir.values import Array, round_up
from clbackend.kernels.copy.task import Axis, Copy, spans
from clbackend.kernels.cpu.sizing import cpu_share
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant, on_cpu
from clbackend.kernels.work import Work

_MOST_VECTORS = 16
_FAR = 2**36


@dataclass(frozen=True)
class Block:
    outer: list[Axis]
    along: Axis
    loads: list[int]  # Where each vector starts, in words.
    stores: list[int]
    sources: tuple[tuple[int, ...], ...]  # For each lane stored, its position among all the lanes loaded.


def find_block(axes: Sequence[Axis], lanes: int) -> Block | None:
    """Its `along` axis has a vector's length, unless that is free."""
    for index in reversed(range(len(axes))):
        along, others = axes[index], [*axes[:index], *axes[index + 1 :]]
        if any(map(is_free, along[1:])) or not (is_free(along.length) or along.length >= lanes):
            continue
        inner = [it for it in others if _is_within(it, along)]
        streams = math.prod(axis.length for axis in inner)
        if is_free(streams) or streams > _MOST_VECTORS:
            continue
        block = [along._replace(length=lanes), *inner]
        positions = np.indices(fixed(axis.length for axis in block)).reshape(len(block), -1).T
        # A free stride is taken to be far longer than any other, and unlike them.
        x, y = (
            positions
            @ [
                _FAR * (2 * _MOST_VECTORS) ** at if is_free(it[side]) else it[side]
                for at, it in enumerate(block)
            ]
            for side in (1, 2)
        )
        (loaded, load_order), store_order = np.unique(x, return_index=True), np.argsort(y)
        if _are_vectors(loaded, lanes) and _are_vectors(y[store_order], lanes):
            sources = np.searchsorted(loaded, x[store_order]).reshape(-1, lanes)
            loads, stores = (
                [sum(at * it[side] for at, it in zip(start, block, strict=True)) for start in starts.tolist()]
                for side, starts in (
                    (1, positions[load_order[::lanes]]),
                    (2, positions[store_order[::lanes]]),
                )
            )
            outer = [axis for axis in others if not _is_within(axis, along)]
            return Block(outer, along, loads, stores, tuple(map(tuple, sources.tolist())))
    return None


def _is_within(axis: Axis, along: Axis) -> bool:
    is_read_within = not is_free(axis.x_stride) and 0 < abs(axis.x_stride) < abs(along.x_stride)
    return is_read_within or (not is_free(axis.y_stride) and axis.y_stride < along.y_stride)


def _are_vectors(offsets: Array, lanes: int) -> bool:
    return offsets.size % lanes == 0 and bool((np.diff(offsets.reshape(-1, lanes)) == 1).all())


def _settings(task: Copy, target: Target) -> list[Settings]:
    word = task.pattern.word.itemsize
    widths = (32, 16) if word >= 4 else (16,)
    return [{"lanes": it // word} for it in widths if find_block(task.pattern.axes, it // word)]


def _suits(task: Copy, lanes: int) -> Length:
    block = find_block(task.pattern.axes, lanes)
    assert block is not None
    return spans(block.along.length, lanes)


def _emit(task: Copy, target: Target, lanes: int) -> Iterator[Work]:
    block = find_block(task.pattern.axes, lanes)
    assert block is not None
    span = round_up(cpu_share(task.pattern.size // len(block.stores), target, 1024), 64)
    pieces = larger(block.along.length // span, 1)
    scalars = {"length": block.along.length, "span": span, "pieces": pieces}
    scalars |= {f"load{index}": start for index, start in enumerate(block.loads)}
    scalars |= {f"store{index}": start for index, start in enumerate(block.stores)}
    yield task.launch(
        "shuffles",
        math.prod(axis.length for axis in block.outer) * pieces,
        block.outer,
        scalars,
        group=1,
        strides=tuple(block.along[1:]),
        loads=len(block.loads),
        sources=block.sources,
    )


SHUFFLES = Variant("shuffles", _emit, _settings, on_cpu, _suits)
