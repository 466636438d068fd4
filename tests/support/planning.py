"""Models and schedules taken as far as a test needs."""

from clbackend.api.network import Network
from clbackend.compiler.passes import optimize
from clbackend.compiler.recipe import make_recipe
from clbackend.execution.executable import Executable
from clbackend.importers.tflite.reader import read_model


def graph_of(content):
    return Network(read_model(content)).graphs.stored[0]


def recipe_of(content, selector):
    return make_recipe(optimize(graph_of(content)), selector)


def run_schedule(engine, schedule, selector, arrays):
    executable = Executable(engine, schedule, selector)
    return executable.run(executable.plan(), arrays)
