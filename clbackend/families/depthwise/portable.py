"""The portable depthwise convolution: one output for each work-item, on weights as they are stored."""

from __future__ import annotations

from collections.abc import Iterator

from clbackend.families.depthwise.task import Depthwise
from clbackend.families.window import window_scalars
from clbackend.kernels.steps import Work, launch
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Variant


def _emit(task: Depthwise, target: Target) -> Iterator[Work]:
    formula = task.formula()
    sizes = {"filters": task.filters}
    sizes |= {"taps_y": task.rows.taps, "taps_x": task.columns.taps}
    sizes |= {"x_zero": task.x_zero, "weights_zero": task.weights_zero}
    yield launch(
        "depthwise/portable",
        task.y.size,
        reads={"x": task.x, "weights": task.weights, **formula.reads},
        writes={"y": task.y},
        scalars={**window_scalars(task.rows, task.columns), **sizes, **formula.scalars},
        formula=formula.lines,
        accumulator=task.accumulator,
    )


PORTABLE = Variant("portable", _emit)
