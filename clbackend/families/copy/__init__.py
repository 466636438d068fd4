"""The strided copy family: every operator that only moves data."""

from __future__ import annotations

from collections.abc import Iterator

from clbackend.families.copy.task import Copy, fill
from clbackend.families.copy.view import View
from clbackend.kernels.steps import Work
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Variant, register

__all__ = ["Copy", "View", "fill"]


def _word_by_word(task: Copy, target: Target) -> Iterator[Work]:
    yield task.launch("words", task.pattern.size, task.pattern.axes)


register(Copy, Variant("portable", _word_by_word))
