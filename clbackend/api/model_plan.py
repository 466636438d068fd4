"""What `Model.plan()` returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from clbackend.compiler.joining import with_joined_launches
from clbackend.compiler.passes import optimize
from clbackend.compiler.recipe import Recipe, Step, make_recipe
from clbackend.compiler.schedule import Graph
from clbackend.ir.dimensions import STATIC, Sizes
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Selector
from clbackend.kernels.work import Launch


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
    def of(*parts: tuple[Recipe, Sizes]) -> ModelPlan:
        """Several segments take turns with one arena."""
        steps = (step for recipe, sizes in parts for step in recipe.commands_at(sizes))
        arenas = [recipe.arena(sizes) for recipe, sizes in parts]
        planned, least = (
            max(it, default=0) for it in ([it.nbytes for it in arenas], [it.peak_live_bytes for it in arenas])
        )
        return ModelPlan(tuple(map(_describe, steps)), planned, least)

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


def plan_without_device(*graphs: Graph, target: Target | None = None) -> ModelPlan:
    return ModelPlan.of(*((model_recipe(it, Selector(target or Target())), STATIC) for it in graphs))


def model_recipe(graph: Graph, selector: Selector) -> Recipe:
    """With the launches that a device would get."""
    return with_joined_launches(make_recipe(optimize(graph, selector.target), selector))


def _describe(step: Step) -> PlanStep:
    return PlanStep(step.labels, step.name, "device" if isinstance(step.action, Launch) else "host")
