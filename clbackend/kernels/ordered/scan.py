"""Running sums."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from clbackend.ir.sizes import Length, divides, smaller
from clbackend.ir.values import Value
from clbackend.kernels.gpu import watchdog
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Task, Variant, register
from clbackend.kernels.work import Work, launch


@dataclass(frozen=True, eq=False)
class Scan(Task):
    """Along the middle axis of `x`, seen as [outer, length, inner]. No length is 0."""

    family = "scan"
    y: Value
    x: Value
    outer: Length
    length: Length
    inner: Length
    exclusive: bool
    reverse: bool

    @property
    def reads(self) -> Sequence[Value]:
        return [self.x]

    @property
    def writes(self) -> Sequence[Value]:
        return [self.y]

    @property
    def signature(self) -> str:
        return f"{self.x.dtype} {self.outer}x{self.length}x{self.inner}"


def _by_line(task: Scan, target: Target) -> Iterator[Work]:
    lanes = next(it for it in ((16, 4, 1) if target.is_cpu else (4, 1)) if divides(it, task.inner))
    strips = task.inner // lanes
    budget = smaller(watchdog.group_steps(target), watchdog.launch_steps(target) // (task.outer * task.inner))
    sizes = {
        "strips": strips,
        "plane": task.length * task.inner,
        "origin": (task.length - 1) * task.inner if task.reverse else 0,
        "stride": -task.inner if task.reverse else task.inner,
    }
    whole = launch(
        "ordered/scan",
        task.outer * strips,
        reads={"x": task.x},
        writes={"y": task.y},
        scalars={**sizes, "start": 0, "stop": task.length},
        lanes=lanes,
        exclusive=task.exclusive,
    )
    yield watchdog.resumed(whole, target, "start", "stop", task.length, budget)


register(Scan, Variant("portable", _by_line))
