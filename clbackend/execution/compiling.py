"""Compiling a model's segments. A process that finds them all in the library never imports this."""

from __future__ import annotations

from collections.abc import Sequence

from clbackend.compiler.graphs import Graphs
from clbackend.compiler.guard import Contents, Order
from clbackend.compiler.loans import all_loans
from clbackend.compiler.passes import optimize
from clbackend.compiler.schedule import Graph
from clbackend.execution.building import Built, Compiled, Meanwhile, build, compile_order
from clbackend.execution.weights import WeightStore
from clbackend.ir.outline import Outline, Unit
from clbackend.ir.values import Shape
from clbackend.kernels.variants import Selector
from clbackend.runtime.opencl.engine import Engine


def compile_segment(
    graphs: Graphs,
    engine: Engine,
    selector: Selector,
    weights: WeightStore,
    order: Order,
    meanwhile: Meanwhile,
) -> Compiled | Outline:
    """Gives a newer outline if the segment needs one."""
    unit = order.function
    assert isinstance(unit, Unit)

    def infer(shapes: Sequence[Shape], contents: Contents) -> Graph | Outline:
        graph = graphs.infer(unit.span, shapes, contents)
        return graph.with_every_tensor() if unit.keeps_every_tensor and isinstance(graph, Graph) else graph

    def build_graph(graph: Graph, cores: int | None = None) -> Built:
        schedule = optimize(graph, selector.target, unit.owns_inputs)
        loans = all_loans(schedule) if unit.owns_inputs else ()
        return build(engine, schedule, selector, loans, joins=True, meanwhile=meanwhile, cores=cores)

    try:
        return compile_order(order, infer, build_graph, weights)
    finally:
        graphs.release_constants()
