"""What `Model.plan()` returns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from clbackend.compiler.recipe import Recipe
from clbackend.execution.layouts import Layouts
from clbackend.execution.plan import pieces_of
from clbackend.ir.size_programs import Lengths, Registers
from clbackend.kernels.target import Target


@dataclass(frozen=True)
class PlanStep:
    operators: tuple[str, ...]  # Those that it serves, each as its position in the file and name: "12 ADD".
    kernel: str  # The family, variant and settings; or the template, for a kernel that has no variants.
    where: str  # "device" or "host".


@dataclass(frozen=True, repr=False)
class ModelPlan(Sequence[PlanStep]):
    """The steps of one inference, in order. Operators that were folded or became views have none."""

    steps: tuple[PlanStep, ...]
    activation_bytes: int
    peak_live_bytes: int  # The largest set of activations live together, which no plan can go below.

    @staticmethod
    def of(target: Target, *calls: tuple[Recipe, Lengths]) -> ModelPlan:
        """Several segments take turns with one arena."""
        steps, planned, least = list[PlanStep](), 0, 0
        for recipe, lengths in calls:
            registers = recipe.sizes(lengths)
            layouts = Layouts(recipe.tenants, target)
            arena = layouts.arena(registers, registers[recipe.parts])
            planned, least = (
                max(planned, arena.nbytes),
                max(least, layouts.peak_live_bytes(registers, arena.lanes)),
            )
            steps += _commands(recipe, registers)
        return ModelPlan(tuple(steps), planned, least)

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, index: Any) -> Any:
        return self.steps[index]

    def __repr__(self) -> str:
        width = max((len(step.kernel) for step in self.steps), default=0)
        lines = [
            f"{it.where:<6}  {it.kernel:<{width}}  {', '.join(it.operators)}".rstrip() for it in self.steps
        ]
        memory = f"{self.activation_bytes:,} bytes of activations, {self.peak_live_bytes:,} live at most"
        return "\n".join([*lines, f"{len(self)} steps; {memory}"])


def _commands(recipe: Recipe, registers: Registers) -> Iterator[PlanStep]:
    """The steps and members that have work. One that is cut comes once for each piece."""
    pieces, positions = pieces_of(recipe, registers, recipe.launches.items(registers)), count()
    for parts in recipe.steps:
        if parts[0].items is None:
            yield PlanStep(parts[0].labels, parts[0].name, "host")
            continue
        position = next(positions)
        if working := [it for it in parts if it.items is not None and registers[it.items] > 0]:
            labels = tuple(dict.fromkeys(label for part in working for label in part.labels))
            step = PlanStep(labels, " + ".join(part.name for part in working), "device")
            yield from [step] * (len(pieces[position]) if position in pieces else 1)
