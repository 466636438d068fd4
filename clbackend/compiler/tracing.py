"""A graph that is written by direct calls of a builder, and not read from a module."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

from clbackend.compiler.folding import FoldedConstants
from clbackend.compiler.schedule import Graph
from clbackend.errors import UnsupportedError
from clbackend.ir.module import Expansion
from clbackend.ir.state import Variables
from clbackend.ir.values import Value
from clbackend.ops.builder import Builder, Composite
from clbackend.ops.operator import Node, Operator


class _Trace:
    def __init__(self) -> None:
        self.variables, self.nodes, self._folded = Variables(), list[Node](), FoldedConstants(0)
        self.sources: dict[Value, Node] = {}

    def add_node(self, node: Node) -> None:
        self.sources |= dict.fromkeys(node.outputs, node)
        if node.operator.has_free_options or not self._folded.fold(node):
            self.nodes.append(node)

    def elements(self, value: Value, keeps_floats_free: bool = False) -> NoReturn:
        raise UnsupportedError(f"an option depends on a tensor, {value.type}, that only the device knows")


def traced(expansion: Expansion, label: str, inputs: Sequence[Value | None]) -> Graph:
    trace = _Trace()
    outputs = expansion(Builder(trace, label, inputs))
    return Graph(trace.nodes, [it for it in inputs if it is not None], outputs)


def graph_of(operator: Operator, inputs: Sequence[Value | None]) -> Graph:
    """Of an eager call. It is one node, unless the operator is made of others."""
    if isinstance(operator, Composite):
        return traced(lambda builder: builder.apply_many(operator, *inputs), operator.name, inputs)
    node = Node.apply(operator, inputs)
    return Graph([node], [it for it in inputs if it is not None], node.outputs)
