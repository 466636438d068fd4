"""Copies that interleave or separate a few streams, such as the planes of an RGB image.

A block of them is a fixed permutation from whole vectors to whole vectors, which is worked out here.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from clbackend.ir.values import Array, round_up
from clbackend.kernels.copy.task import Axis, Copy
from clbackend.kernels.cpu.sizing import cpu_share
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant
from clbackend.kernels.work import Work

_MOST_VECTORS = 16


@dataclass(frozen=True)
class Block:
    outer: list[Axis]
    along: Axis
    loads: list[int]  # Where each vector starts, in words.
    stores: list[int]
    sources: tuple[tuple[int, ...], ...]  # For each lane stored, its position among all the lanes loaded.


def find_block(axes: Sequence[Axis], lanes: int) -> Block | None:
    for index in reversed(range(len(axes))):
        along, others = axes[index], [*axes[:index], *axes[index + 1 :]]
        inner = [
            it for it in others if 0 < abs(it.x_stride) < abs(along.x_stride) or it.y_stride < along.y_stride
        ]
        if along.length < lanes or math.prod(axis.length for axis in inner) > _MOST_VECTORS:
            continue
        block = [along._replace(length=lanes), *inner]
        positions = np.indices([axis.length for axis in block]).reshape(len(block), -1).T
        x, y = (positions @ [axis[side] for axis in block] for side in (1, 2))
        loaded, stored = np.array(sorted(set(x.tolist()))), np.sort(y)
        if _are_vectors(loaded, lanes) and _are_vectors(stored, lanes):
            sources = np.searchsorted(loaded, x[np.argsort(y)]).reshape(-1, lanes)
            outer = [axis for axis in others if axis not in inner]
            starts = (loaded[::lanes].tolist(), stored[::lanes].tolist())
            return Block(outer, along, *starts, tuple(map(tuple, sources.tolist())))
    return None


def _are_vectors(offsets: Array, lanes: int) -> bool:
    return offsets.size % lanes == 0 and bool((np.diff(offsets.reshape(-1, lanes)) == 1).all())


def _settings(task: Copy, target: Target) -> list[Settings]:
    word = task.pattern.word.itemsize
    widths = (32, 16) if word >= 4 else (16,)
    return [{"lanes": it // word} for it in widths if find_block(task.pattern.axes, it // word)]


def _emit(task: Copy, target: Target, lanes: int) -> Iterator[Work]:
    block = find_block(task.pattern.axes, lanes)
    assert block is not None
    span = round_up(cpu_share(task.pattern.size // len(block.stores), target, 1024), 64)
    pieces = max(block.along.length // span, 1)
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


SHUFFLES = Variant("shuffles", _emit, _settings, ("cpu",))
