"""The recurrent family: a launch steps through time, with a work-group for each sequence of the batch.

A long sequence takes several launches. Where even one time step is too much for a work-group, each of its
phases is launched on its own, across the whole device. A sum is always one work-item's, so no cut changes it.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import cast

from clbackend.ir.sizes import Interval, smaller
from clbackend.ir.values import Value, ceil_div
from clbackend.kernels.gpu import watchdog
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Task, Variant, on_gpu, register
from clbackend.kernels.work import Launch, Number, Work, launch

# What a phase's activations and its barrier cost a work-item, in the watchdog's steps.
_STEPS_BESIDE_SUMS = 32


@dataclass(frozen=True)
class Phase:
    """A block of a template, which runs for `count` independent indices of each sequence."""

    name: str
    count: int
    elements: int = 0  # How many each index reads in loops.

    @property
    def steps_each(self) -> int:
        return self.elements + _STEPS_BESIDE_SUMS


@dataclass(frozen=True, eq=False)
class Recurrence(Task):
    """The arguments of `kernels_cl/recurrent/<template>.cl.mako`, which an operator adds part by part."""

    family = "recurrence"
    template: str
    sequences: int
    inputs: dict[str, Value] = field(default_factory=dict)
    outputs: dict[str, Value] = field(default_factory=dict)
    scalars: dict[str, Number] = field(default_factory=dict)
    constants: dict[str, Hashable] = field(default_factory=dict)
    phases: list[Phase] = field(default_factory=list)  # Of one time step, in order.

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

    @property
    def multiply_adds(self) -> int:
        each_step = sum(it.count * it.elements for it in self.phases)
        return each_step * self.sequences * cast(int, self.scalars["steps"])

    @property
    def states(self) -> dict[str, Value]:
        """The outputs that go on from an input `<name>_before`."""
        return {name: it for name, it in self.outputs.items() if f"{name}_before" in self.inputs}

    def add_product_phases(self, name: str, count: int, vector: str, length: int, matrices: int = 1) -> None:
        """For `count` rows of each matrix times `vector`, which hybrid weights need quantized first."""
        searched = length if "codes" in self.outputs else 0  # Every work-item finds the extremes itself.
        if searched:
            self.phases.append(Phase(f"{vector}_codes", length, searched))
        self.phases.append(Phase(name, count, matrices * length + searched))

    def launch(
        self, items: int, times: Interval, workers: int = 1, phase: str | None = None, **place: int
    ) -> Launch:
        resumed = {f"{name}_before": it for name, it in self.states.items() if times.start}
        return launch(
            f"recurrent/{self.template}",
            items,
            reads=self.inputs | resumed,
            writes=self.outputs,
            scalars={**self.scalars, **place, "first_time": times.start, "end_time": times.stop},
            group=None if phase else workers,
            workers=workers,
            phase=phase,
            **self.constants,
        )


def _emit(task: Recurrence, target: Target, workers: int = 1) -> Iterator[Work]:
    per_worker = sum(ceil_div(it.count, workers) * it.steps_each for it in task.phases)
    per_group = sum(max(it.count, workers) * it.steps_each for it in task.phases)
    most_times = smaller(
        min(watchdog.group_steps(target) // per_worker, watchdog.group_steps(target, workers) // per_group),
        watchdog.launch_steps(target) // (per_group * task.sequences),
    )
    length = cast(int, task.scalars["steps"])
    if most_times:
        for times in watchdog.pieces(length, 1, most_times):
            yield task.launch(task.sequences * workers, times, workers=workers)
        return
    for name, state in task.states.items():
        yield from _spread(task, target, Phase(f"{name}_before", state.size // task.sequences), 0)
    for time in range(length):
        for phase in task.phases:
            yield from _spread(task, target, phase, time)


def _spread(task: Recurrence, target: Target, phase: Phase, time: int) -> Iterator[Launch]:
    """One work-item for each index of each sequence."""
    for items in watchdog.pieces(
        task.sequences * phase.count, phase.steps_each, watchdog.launch_steps(target)
    ):
        yield task.launch(
            items.size, Interval(time, time + 1), 1, phase.name, first_item=items.start, width=phase.count
        )


def _group_sizes(task: Recurrence, target: Target) -> list[Settings]:
    return [{"workers": size} for size in (128, 64, 32) if size <= target.max_group_size]


register(Recurrence, Variant("groups", _emit, _group_sizes, on_gpu), Variant("portable", _emit))
