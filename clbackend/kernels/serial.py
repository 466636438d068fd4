"""Work that one work-item must do in order. On a GPU it stops now and then, and a new launch goes on."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from clbackend.ir.sizes import Length
from clbackend.ir.values import Value
from clbackend.kernels.gpu import watchdog
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Task, Variant, register
from clbackend.kernels.work import Number, Work, launch


@dataclass(frozen=True, eq=False)
class Serial(Task):
    """Of the `steps`, a launch takes those from `first_step` to `end_step`. It may read its outputs."""

    family = "serial"
    template: str
    steps: Length
    inputs: Mapping[str, Value]
    outputs: Mapping[str, Value]
    scalars: Mapping[str, Number]
    constants: Mapping[str, Any] = field(default_factory=dict)

    @property
    def reads(self) -> Sequence[Value]:
        return list(self.inputs.values())

    @property
    def writes(self) -> Sequence[Value]:
        return list(self.outputs.values())

    @property
    def signature(self) -> str:
        return f"{self.template} {self.steps}"


def _emit(task: Serial, target: Target) -> Iterator[Work]:
    scalars = {**task.scalars, "steps": task.steps, "first_step": 0, "end_step": task.steps}
    whole = launch(
        task.template, 1, reads=task.inputs, writes=task.outputs, scalars=scalars, **task.constants
    )
    yield watchdog.resumed(whole, target, "first_step", "end_step", task.steps, watchdog.group_steps(target))


register(Serial, Variant("portable", _emit))
