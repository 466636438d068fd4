"""Each operator that draws random numbers has a generator among the model's variables."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from clbackend.importers.tflite.file import TfliteOperator, TfliteSubgraph
from clbackend.importers.tflite.node import Application, Bind
from clbackend.ir.state import State, Variables
from clbackend.ir.values import Value
from clbackend.ops.builder import Builder
from clbackend.ops.movement.variables import AssignVariable

_DRAWING = ("MULTINOMIAL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM")


def generator_of(subgraph: int, operator: TfliteOperator, variables: Variables) -> State:
    return variables.generator(subgraph, operator.outputs[0], _seeds(operator))


def restarts(index: int, callee: TfliteSubgraph) -> Iterator[Bind]:
    """The reference prepares a subgraph anew for each operator that calls it, which seeds its generators."""
    for operator in callee.operators:
        if operator.name in _DRAWING and operator.outputs and any(_seeds(operator)):
            yield partial(_restart, index, operator)


def _restart(subgraph: int, operator: TfliteOperator, builder: Builder) -> Application:
    generator = generator_of(subgraph, operator, builder.variables)
    return AssignVariable(), [generator, Value.constant(generator.variable.initial_contents())]


def _seeds(operator: TfliteOperator) -> tuple[int, int]:
    """The reference keeps only the low 32 bits of each, as a signed number."""
    seed, seed2 = ((operator.options.get(it, 0) + 2**31) % 2**32 - 2**31 for it in ("seed", "seed2"))
    return seed, seed2
