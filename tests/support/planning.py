"""Models and schedules taken as far as a test needs."""

from clbackend.api.network import Network
from clbackend.compiler.passes import optimize
from clbackend.compiler.recipe import make_recipe
from clbackend.execution.executable import Executable
from clbackend.execution.weights import WeightStore
from clbackend.importers.reader import read_model
from clbackend.ir.values import Value


def graph_of(content):
    return Network(read_model(content)).graphs.stored[0]


def recipe_of(content, selector):
    return make_recipe(optimize(graph_of(content), selector.target), selector)


class MixedWeights(WeightStore):
    """Knows constants by their bytes, since their keys tell them apart only within one model."""

    def constants(self, values):
        twins = {it: Value.constant(it.data) for it in values if it.is_constant}
        places = super().constants(twins.values())
        return {it: places[twin] for it, twin in twins.items()}


def run_schedule(engine, schedule, selector, arrays):
    """Its jobs may come from several models."""
    executable = Executable(engine, schedule, selector, MixedWeights(engine))
    return executable.run(executable.plan(), arrays)
