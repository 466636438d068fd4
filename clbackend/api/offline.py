"""What a target would do with a graph, found without a device."""

from __future__ import annotations

from clbackend.api.model_plan import ModelPlan
from clbackend.compiler.joining import with_joined_launches
from clbackend.compiler.passes import optimize
from clbackend.compiler.recipe_writer import RecipeWriter
from clbackend.compiler.schedule import Graph
from clbackend.compiler.selection import Selection, select_kernels
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Selector


def model_selection(graph: Graph, selector: Selector) -> Selection:
    """With the launches that a device would get."""
    return with_joined_launches(select_kernels(optimize(graph, selector.target), selector))


def plan_of(*selections: Selection) -> ModelPlan:
    """For static lengths, and one target."""
    return ModelPlan.of(selections[0].target, *((RecipeWriter(it).recipe(), {}) for it in selections))


def plan_without_device(*graphs: Graph, target: Target | None = None) -> ModelPlan:
    return plan_of(*(model_selection(it, Selector(target or Target())) for it in graphs))
