"""Single operators on a device, each as a function of one node: what eager calls keep between calls."""

from __future__ import annotations

import inspect
import math
from bisect import bisect_right
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, islice

from clbackend.bounded_cache import BoundedCache
from clbackend.compiler.guard import Contents, Order
from clbackend.compiler.passes import optimize
from clbackend.compiler.schedule import Graph, Schedule
from clbackend.compiler.specialization import Infer
from clbackend.compiler.tracing import graph_of
from clbackend.errors import UnsupportedError
from clbackend.execution.building import Built, Compiled, build, compile_order
from clbackend.execution.executable import Executable
from clbackend.execution.free_options import with_lengths, without_lengths
from clbackend.execution.function import Call, CompiledFunction
from clbackend.execution.weights import WeightStore
from clbackend.execution.workspaces import Workspaces
from clbackend.ir.values import Shape, TensorType, Value
from clbackend.kernels.variants import Selector
from clbackend.ops.operator import Operator
from clbackend.runtime.opencl.engine import Engine
from clbackend.threads import new_reentrant_lock

Types = tuple[TensorType | None, ...]
_Functions = list[tuple[tuple[Shape, ...], CompiledFunction]]  # Each with the shapes of its first call.

CALLS_KEPT, BYTES_KEPT = 512, 128 * 2**20
_OPERATORS_KEPT, _FUNCTIONS_KEPT_EACH = 256, 16
_MOST_KEPT_SCRATCH_BYTES = 8 * 2**20
# Beside so many elements, a last axis that short is a layout, such as RGB, and deserves its own kernel.
_SHORT_AXIS, _MANY_ELEMENTS = 16, 2**14


class CompiledOperators:
    """A call joins the function of an earlier one whose shapes are like its own, which frees what differs."""

    def __init__(self, engine: Engine, selector: Selector) -> None:
        self.calls = BoundedCache[tuple[Operator, Types], Call](CALLS_KEPT, BYTES_KEPT)
        self._functions = BoundedCache[Hashable, _Functions](_OPERATORS_KEPT, BYTES_KEPT)
        self._make = partial(_make, engine, selector, Workspaces(engine, _MOST_KEPT_SCRATCH_BYTES))
        self._lock = new_reentrant_lock()

    def add(self, operator: Operator, types: Types) -> Call:
        check_present(operator, types)
        shapes = tuple(it.shape for it in types if it is not None)
        signs, lengths = without_lengths(operator)
        key = signs, *(it and replace(it, shape=(0,) * len(it.shape)) for it in types)
        with self._lock:
            functions = self._functions.get(key, [])
            alike = (it for it in functions if _are_alike(it[0], shapes, operator.first_parameter))
            entry = next(alike, None) or (
                shapes,
                CompiledFunction(None, partial(self._make, partial(_graph, signs, types))),
            )
            call = entry[1].call_for((*shapes, lengths), {})
            assert isinstance(call, Call)
            others = islice((it for it in functions if it is not entry), _FUNCTIONS_KEPT_EACH - 1)
            self._keep_functions(key, [entry, *others])
            self.calls.keep(
                (operator, types), call, call.plan.nbytes + sum(call.executable.compilation.holdings.values())
            )
            return call

    def _keep_functions(self, key: Hashable, functions: _Functions) -> None:
        """The first always stays."""
        totals = list(accumulate(function.nbytes for _, function in functions))
        count = max(bisect_right(totals, BYTES_KEPT), 1)
        self._functions.keep(key, functions[:count], totals[count - 1])


def _are_alike(before: Sequence[Shape], after: Sequence[Shape], first_parameter: int | None) -> bool:
    """Whether just one length has changed, or else no last axis has. Weights must keep their shapes."""
    if first_parameter is not None and before[first_parameter:] != after[first_parameter:]:
        return False
    pairs = list(zip(before, after, strict=True))
    last_axes = [it for old, new in pairs if old[-1:] != new[-1:] for it in (old, new)]
    if any(it[-1] < _SHORT_AXIS and math.prod(it[:-1]) >= _MANY_ELEMENTS for it in last_axes):
        return False
    changes = {it for old, new in pairs for it in zip(old, new, strict=True) if it[0] != it[1]}
    return len(changes) <= 1 or not last_axes


def _graph(signs: Operator, types: Types, shapes: Sequence[Shape], _: Contents) -> Graph:
    """The last of `shapes` has the lengths among the operator's options."""
    given = iter(shapes)
    values = [None if it is None else Value(replace(it, shape=next(given))) for it in types]
    return graph_of(with_lengths(signs, shapes[-1]), values)


def _make(
    engine: Engine, selector: Selector, workspaces: Workspaces, infer: Infer, order: Order
) -> Executable:
    def build_graph(graph: Graph) -> Built:
        schedule = Schedule.of(graph) if len(graph.nodes) == 1 else optimize(graph)
        return build(engine, schedule, selector, [*graph.inputs, *graph.outputs, *schedule.faults])

    compiled = compile_order(order, infer, build_graph, WeightStore(engine))
    assert isinstance(compiled, Compiled)
    return Executable(engine, compiled.compilation, workspaces=workspaces)


def check_present(operator: Operator, types: Types) -> None:
    parameters = list(inspect.signature(operator.configure).parameters.values())
    for position, given in enumerate(types):
        parameter = parameters[min(position, len(parameters) - 1)]
        if given is None and parameter.annotation == "TensorType":
            raise UnsupportedError(
                f"{operator.name}: input {position} must be a tensor or an array, not None"
            )
