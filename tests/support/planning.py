"""Models and schedules taken as far as a test needs."""

from clbackend.api.network import Network
from clbackend.compiler.passes import optimize
from clbackend.compiler.selection import select_kernels
from clbackend.execution.building import executable_of
from clbackend.execution.weights import WeightStore
from clbackend.importers.reader import read_model
from clbackend.ir.values import Value


def graph_of(content):
    return Network(read_model(content)).graphs.stored[0]


def selection_of(content, selector):
    return select_kernels(optimize(graph_of(content), selector.target), selector)


class MixedWeights(WeightStore):
    """Knows constants by their bytes, since their keys tell them apart only within one model."""

    def constants(self, values):
        return super().constants([Value.constant(it.data) for it in values])


def run_schedule(engine, schedule, selector, arrays):
    """Its jobs may come from several models."""
    executable, _ = executable_of(engine, schedule, selector, MixedWeights(engine))
    return executable.run(executable.plan(), arrays)
