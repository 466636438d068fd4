"""Models and schedules taken as far as a test needs."""

from dataclasses import replace

from clbackend.api.network import Network
from clbackend.compiler.passes import optimize
from clbackend.compiler.recipe_writer import RecipeWriter
from clbackend.compiler.selection import select_kernels
from clbackend.execution.building import build
from clbackend.execution.executable import Executable
from clbackend.execution.plan import pieces_of
from clbackend.execution.weights import States, WeightStore
from clbackend.importers.reader import read_model
from clbackend.ir.values import Value
from clbackend.kernels.work import Piece


def graph_of(content):
    return Network(read_model(content)).graphs.stored[0]


def selection_of(content, selector):
    return select_kernels(optimize(graph_of(content), selector.target), selector)


class MixedWeights(WeightStore):
    """Knows constants by their bytes, since their keys tell them apart only within one model."""

    def constants(self, values):
        return super().constants([Value.constant(it.data) for it in values])


class MixedStates(States):
    """Likewise for variables, of which each graph has its own."""

    def block(self, variable):
        return super().block(replace(variable, key=(id(variable),)))


def run_schedule(engine, schedule, selector, arrays):
    """Its jobs may come from several models."""
    compilation = build(engine, schedule, selector).compilation(MixedWeights(engine))
    executable = Executable(engine, compilation, MixedStates(engine))
    return executable.run(executable.plan(), arrays)


def pieces_by_step(selection):
    """The commands of each launch, as a plan for static lengths has them."""
    recipe = RecipeWriter(selection).recipe()
    registers = recipe.sizes({})
    items = recipe.launches.items(registers)
    cut = pieces_of(recipe, registers, items)
    return [cut.get(position, [Piece(count, {})]) for position, count in enumerate(items.tolist())]
