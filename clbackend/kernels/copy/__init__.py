"""The strided copy family: every operator that only moves data."""

from __future__ import annotations

from collections.abc import Iterator

from clbackend.kernels.copy import gpu
from clbackend.kernels.copy.rows import ROWS, SHORT_ROWS
from clbackend.kernels.copy.shuffles import SHUFFLES
from clbackend.kernels.copy.task import Copy, fill
from clbackend.kernels.copy.tiles import LOCAL_TILES, REGISTER_TILES
from clbackend.kernels.copy.view import View, slice_bounds
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Variant, register
from clbackend.kernels.work import Work

__all__ = ["Copy", "View", "fill", "slice_bounds"]


def _word_by_word(task: Copy, target: Target) -> Iterator[Work]:
    return task.bounded_launches("words", task.pattern.size, 1, target, task.pattern.axes)


_ON_CPU = (ROWS, REGISTER_TILES, SHUFFLES, SHORT_ROWS)
register(Copy, *_ON_CPU, gpu.RUNS, LOCAL_TILES, *gpu.OTHERS, Variant("portable", _word_by_word))
