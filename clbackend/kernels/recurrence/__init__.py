"""The recurrent family: a launch steps through time, with a work-group for each sequence of the batch.

A long sequence takes several launches. Where even one time step is too much for a work-group, each of its
phases is launched on its own, across the whole device.
"""

from __future__ import annotations

from collections.abc import Iterator

from clbackend.kernels.recurrence import gpu
from clbackend.kernels.recurrence.task import Phase, Product, Recurrence
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Variant, register
from clbackend.kernels.work import Work

__all__ = ["Phase", "Product", "Recurrence"]


def _portable(task: Recurrence, target: Target) -> Iterator[Work]:
    """A sum is always one work-item's, so no cut changes it."""
    if most_times := task.most_times(target, 1):
        yield task.in_groups(target, most_times, 1)
        return
    yield from task.resumed(target)
    for time in range(task.steps):
        for phase in task.phases:
            yield from task.spread(target, phase, time)


register(Recurrence, *gpu.VARIANTS, Variant("portable", _portable), preferences=gpu.preferences)
