"""Which inputs and taps make an output of a GPU convolution.

Outputs that are equal modulo the stride form one *phase* of a transposed convolution. A phase is an ordinary
convolution at stride 1 over every stride-th tap, last tap first. Other convolutions have a single phase.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from clbackend.ir.sizes import Length, larger
from clbackend.ir.values import INT32, Array, Shape, TensorType, Value, ceil_div
from clbackend.kernels.convolution.task import Convolution
from clbackend.kernels.window import Window
from clbackend.kernels.work import tabulated
from clbackend.storable import storable


@dataclass(frozen=True, eq=False)
class Geometry:
    """What `convolution/gpu_geometry.cl.mako` needs."""

    kind: str  # "pointwise", "window" or "transposed".
    tap_phases: Array  # For each tap its phase, or the number of phases if no output has it.
    tap_order: Array  # The taps as the kernel visits them, phase after phase.
    scalars: dict[str, Length]
    tables: dict[str, Value]


def extent(task: Convolution) -> tuple[Length, Length, Length]:
    """The number of phases, and the most rows and columns that one has in an image."""
    (phases_y, height), (phases_x, width) = (_split(it, task.transposed) for it in (task.rows, task.columns))
    return phases_y * phases_x, height, width


def row_window(task: Convolution) -> Window:
    """The window along a row. For phases, one that is as narrow and reaches as far as any of theirs."""
    columns = task.columns
    if not task.transposed:
        return columns
    phases = _axis_phases(columns)
    before, width = -min(it.origin for it in phases), phases[-1].outputs
    last = reduce(larger, (it.origin + it.outputs + it.visits - 2 for it in phases))
    further_taps = last + before - width + 1  # They may be free, so one tap on a shorter row stands for them.
    return Window(columns.length - further_taps, width, before=before)


def _split(window: Window, transposed: bool) -> tuple[Length, Length]:
    stride = window.stride if transposed else 1
    return min(stride, window.outputs), ceil_div(window.outputs, stride)


def geometry_of(task: Convolution) -> Geometry:
    rows, columns = task.rows, task.columns
    one_phase = np.zeros(task.taps, int), np.arange(task.taps)
    if task.is_pointwise:
        return Geometry("pointwise", *one_phase, {}, {})
    scalars = {"height": rows.length, "width": columns.length}
    scalars |= {"out_height": rows.outputs, "out_width": columns.outputs}
    if task.transposed:
        return _transposed(task, scalars | {"spread_y": rows.stride, "spread_x": columns.stride})
    for axis, window in (("y", rows), ("x", columns)):
        scalars |= {f"stride_{axis}": window.stride, f"dilation_{axis}": window.dilation}
        scalars |= {f"visits_{axis}": window.taps, f"origin_{axis}": -window.before}
    return Geometry("window", *one_phase, scalars, {})


def _transposed(task: Convolution, scalars: dict[str, Length]) -> Geometry:
    by_row, by_column = _axis_phases(task.rows), _axis_phases(task.columns)
    of_row, of_column = ((np.arange(it.taps) - it.before) % it.stride for it in (task.rows, task.columns))
    count = len(by_row) * len(by_column)
    is_used = np.logical_and.outer(of_row < len(by_row), of_column < len(by_column))
    tap_phases = np.where(is_used, np.add.outer(of_row * len(by_column), of_column), count).ravel()
    order = np.lexsort((-np.arange(task.taps), tap_phases))

    first_taps = tuple(np.searchsorted(tap_phases[order], np.arange(count)).tolist())
    rows, columns = (tuple(it[:3] for it in side) for side in (by_row, by_column))
    widths = (it.outputs for it in by_column)
    phases = tabulated(TensorType((count, 8), INT32), _phase_table, rows, columns, first_taps, *widths)
    return Geometry("transposed", tap_phases, order, scalars, {"phases": phases})


@storable
def _phase_table(rows: Sequence[Shape], columns: Sequence[Shape], first_taps: Shape, *widths: int) -> Array:
    pairs = zip(product(rows, zip(columns, widths, strict=True)), first_taps, strict=True)
    facts = [(*row, *column, width, first_tap) for (row, (column, width)), first_tap in pairs]
    return np.array(facts, INT32).reshape(-1, 8)


class _Phase(NamedTuple):
    """Along one axis."""

    offset: int  # Its first output.
    visits: int  # How many taps it has.
    origin: int  # Its first input.
    outputs: Length


def _axis_phases(window: Window) -> list[_Phase]:
    phases = []
    for offset in range(_split(window, True)[0]):
        reached, first_tap = divmod(offset + int(window.before), window.stride)
        visits = ceil_div(window.taps - first_tap, window.stride)
        phases.append(
            _Phase(offset, visits, reached - visits + 1, ceil_div(window.outputs - offset, window.stride))
        )
    return phases
