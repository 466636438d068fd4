"""The recurrent family: one launch steps through time, with a work-group for each sequence of the batch."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import field

from clbackend.kernels.steps import Number, Work, launch
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Task, Variant, register
from clbackend.records import record
from clbackend.values import Value


@record(eq=False)
class Recurrence(Task):
    """The arguments of `kernels_cl/recurrent/<template>.cl.mako`, which an operator adds part by part."""

    family = "recurrence"
    template: str
    sequences: int
    inputs: dict[str, Value] = field(default_factory=dict)
    outputs: dict[str, Value] = field(default_factory=dict)
    scalars: dict[str, Number] = field(default_factory=dict)
    constants: dict[str, Hashable] = field(default_factory=dict)

    @property
    def reads(self) -> Sequence[Value]:
        return list(self.inputs.values())

    @property
    def writes(self) -> Sequence[Value]:
        return list(self.outputs.values())

    @property
    def signature(self) -> str:
        weights = self.inputs.get("recurrent") or self.inputs["diagonal"]
        return f"{self.template} {self.sequences}x{self.scalars['steps']} {weights.type}"


def _emit(task: Recurrence, target: Target, workers: int = 1) -> Iterator[Work]:
    yield launch(
        f"recurrent/{task.template}",
        task.sequences * workers,
        reads=task.inputs,
        writes=task.outputs,
        scalars=task.scalars,
        group=workers,
        workers=workers,
        **task.constants,
    )


def _group_sizes(task: Recurrence, target: Target) -> list[Settings]:
    return [{"workers": size} for size in (128, 64, 32) if size <= target.max_group_size]


register(Recurrence, Variant("groups", _emit, _group_sizes, ("mali", "gpu")), Variant("portable", _emit))
