"""Combining rows into the places that indices name."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from clbackend.ir.sizes import Length, larger, smaller
from clbackend.ir.values import Value, ceil_div
from clbackend.kernels.gpu import watchdog
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Task, Variant, register
from clbackend.kernels.work import Work, launch

_CPU_COLUMNS = 1024


@dataclass(frozen=True, eq=False)
class ScatterRows(Task):
    """y[places[i], :] = operation(y[places[i], :], x[i, :]) for each i in turn, unless its place is -1.

    `operation` is one of `ordered/combine.cl.mako`. `y` has contents already, in `rows` rows.
    """

    family = "scatter"
    y: Value
    x: Value
    places: Value
    rows: Length
    width: Length
    operation: str

    @property
    def reads(self) -> Sequence[Value]:
        return [self.x, self.places]

    @property
    def writes(self) -> Sequence[Value]:
        return [self.y]

    @property
    def signature(self) -> str:
        return f"{self.operation} {self.x.dtype} {self.places.size}>{self.rows}x{self.width}"


def _by_owner(task: ScatterRows, target: Target) -> Iterator[Work]:
    """Each work-item owns a block of `y` and reads every place, so there are no more bands than pay off."""
    columns = _CPU_COLUMNS if target.is_cpu else 1
    strips = ceil_div(task.width, columns)
    wanted = target.compute_units if target.is_cpu else target.threads
    band = ceil_div(task.rows, larger(smaller(wanted // strips, task.rows), 1))
    items = ceil_div(task.rows, band) * strips
    budget = smaller(watchdog.group_steps(target), watchdog.launch_steps(target) // items)
    sizes = {"width": task.width, "columns": columns, "strips": strips, "band": band}
    whole = launch(
        "ordered/scatter",
        items,
        reads={"x": task.x, "places": task.places},
        writes={"y": task.y},
        scalars={**sizes, "start": 0, "stop": task.places.size},
        group=1 if target.is_cpu else None,
        operation=task.operation,
    )
    yield watchdog.resumed(whole, target, "start", "stop", task.places.size, budget)


register(ScatterRows, Variant("portable", _by_owner))
