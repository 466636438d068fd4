"""The recurrent family's task, and its launches."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from clbackend.ir.sizes import Interval, Length, smaller
from clbackend.ir.values import Value, ceil_div
from clbackend.kernels.gpu import watchdog
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Task
from clbackend.kernels.work import Launch, Number, launch

# What a phase's activations and its barrier cost a work-item, in the watchdog's steps.
_STEPS_BESIDE_SUMS = 32


class Product(NamedTuple):
    """The names of a matrix, and of the vector that each sequence multiplies it by."""

    weights: str
    vector: str


@dataclass(frozen=True)
class Phase:
    """A block of a template, which runs for `count` independent indices of each sequence."""

    name: str
    count: Length
    elements: Length = 0  # How many each index reads in loops.
    product: Product | None = None  # Whose rows those loops sum.
    # Whether it is part of the phase before it, once the state's product is summed beforehand.
    can_join: bool = False

    @property
    def steps_each(self) -> Length:
        return self.elements + _STEPS_BESIDE_SUMS


@dataclass(frozen=True, eq=False)
class Recurrence(Task):
    """The arguments of `kernels_cl/recurrent/<template>.cl.mako`, which an operator adds part by part."""

    family = "recurrence"
    template: str
    sequences: Length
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
        return f"{self.template} {self.sequences}x{self.steps} {weights.type}"

    @property
    def multiply_adds(self) -> Length:
        each_step = sum(it.count * it.elements for it in self.phases)
        return each_step * self.sequences * self.steps

    @property
    def states(self) -> dict[str, Value]:
        """The outputs that go on from an input `<name>_before`."""
        return {name: it for name, it in self.outputs.items() if f"{name}_before" in self.inputs}

    @property
    def steps(self) -> int:
        return cast(int, self.scalars["steps"])

    @property
    def products(self) -> list[Product]:
        return [phase.product for phase in self.phases if phase.product]

    @property
    def is_hybrid(self) -> bool:
        return "codes" in self.outputs

    def add_product_phases(self, name: str, count: Length, product: Product) -> None:
        """For `count` rows of each matrix in the weights. Hybrid ones need the vector quantized first."""
        rows, length = self.inputs[product.weights].shape
        searched = length if self.is_hybrid else 0  # Every work-item finds the extremes itself.
        if searched:
            self.phases.append(Phase(f"{product.vector}_codes", length, searched))
        self.phases.append(Phase(name, count, rows // count * length + searched, product))

    def launch(
        self, items: Length, times: Interval, workers: int = 1, phase: str | None = None, **place: Length
    ) -> Launch:
        return launch(
            f"recurrent/{self.template}",
            items,
            reads=self.inputs,
            writes=self.outputs,
            scalars={**self.scalars, **place, "first_time": times.start, "end_time": times.stop},
            group=None if phase else workers,
            workers=workers,
            phase=phase,
            **{"sharing": (), **self.constants},
        )

    def most_times(self, target: Target, workers: int) -> Length:
        """How many time steps the watchdog allows a launch with a group of `workers` for each sequence."""
        per_worker = sum(ceil_div(it.count, workers) * it.steps_each for it in self.phases)
        per_group = sum(max(it.count, workers) * it.steps_each for it in self.phases)
        in_group = min(
            watchdog.group_steps(target) // per_worker, watchdog.group_steps(target, workers) // per_group
        )
        return smaller(in_group, watchdog.launch_steps(target) // (per_group * self.sequences))

    def in_groups(self, target: Target, most_times: Length, workers: int) -> Launch:
        """A work-group takes each sequence through time."""
        whole = self.launch(self.sequences * workers, Interval(0, self.steps), workers=workers)
        return watchdog.resumed(whole, target, "first_time", "end_time", self.steps, most_times)

    def spread(self, target: Target, phase: Phase, time: int) -> Iterator[Launch]:
        """One work-item for each index of each sequence."""
        budget, times = watchdog.launch_steps(target), Interval(time, time + 1)
        for items in watchdog.pieces(self.sequences * phase.count, phase.steps_each, budget):
            yield self.launch(items.size, times, 1, phase.name, first_item=items.start, width=phase.count)

    def resumed(self, target: Target) -> Iterator[Launch]:
        """Fills the states, for phases that are spread."""
        for name, state in self.states.items():
            if state is not self.inputs[f"{name}_before"]:
                yield from self.spread(target, Phase(f"{name}_before", state.size // self.sequences), 0)
