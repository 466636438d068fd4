"""Where a loaded model gets its executables: from the library, or else from the compiler."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from clbackend.collector import collecting_seldom
from clbackend.compiler.guard import Order
from clbackend.execution.executable import Compilation, Executable
from clbackend.execution.function import Call
from clbackend.execution.library import Library
from clbackend.execution.weights import States, WeightStore
from clbackend.execution.workspaces import Workspaces
from clbackend.importers.source import ModelSource
from clbackend.ir.outline import Outline
from clbackend.ir.state import Variable, VariableKey
from clbackend.ir.values import Value
from clbackend.kernels.variants import Selector
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.memory import Place

if TYPE_CHECKING:
    from clbackend.compiler.graphs import Graphs
    from clbackend.execution.building import Compiled, Inspection

log = logging.getLogger("clbackend")


class Maker:
    """Its executables share weights, state and workspaces. One thread at a time may use it."""

    def __init__(
        self,
        graphs: Callable[[], Graphs],
        engine: Engine,
        selector: Selector,
        states: States,
        source: ModelSource | None,
        variables: Mapping[VariableKey, Variable],
    ) -> None:
        self._graphs, self._engine, self._selector = graphs, engine, selector
        self._states, self._variables = states, variables
        self._weights = WeightStore(engine, lambda: graphs().module.release_pages())
        self._workspaces = Workspaces(engine)
        self._library = source and Library(source, engine, selector, self._weights)

    @collecting_seldom()
    def executable(self, order: Order) -> Executable | Outline:
        found = self._library.find(order) if self._library else None
        if found is None or not self._knows_state_of(found):
            if isinstance(compiled := self._compile(order), Outline):
                return compiled
            found = self._library.add(compiled.compilation) if self._library else compiled.compilation
        return Executable(self._engine, found, self._states, self._workspaces)

    def inspected(self, call: Call) -> Inspection:
        compiled = self._compile(call.executable.compilation.guard.order)
        assert not isinstance(compiled, Outline)
        executable = Executable(self._engine, compiled.compilation, self._states, self._workspaces)
        return compiled.inspection(executable, call.order)

    def let_linger(self, executables: Iterable[Executable]) -> None:
        if self._library:
            self._library.let_linger(it.compilation for it in executables)

    def closed(self) -> Maker:
        """One that holds no memory. Calls that are under way go on with this one."""
        if self._library:
            self._library.end_lingering()
        return Maker(self._graphs, self._engine, self._selector, States(self._engine), None, {})

    def _knows_state_of(self, compilation: Compilation) -> bool:
        """A variable that only a call has shown must be found again, for the outline to have it."""
        known = self._variables
        return all(it.key in known and known[it.key].type == it.type for it in compilation.recipe.states)

    def _compile(self, order: Order) -> Compiled | Outline:
        from clbackend.execution.compiling import compile_segment

        log.debug("compiling a model for inputs of shapes %s", order.shapes)
        return compile_segment(
            self._graphs(),
            self._engine,
            self._selector,
            self._weights,
            order,
            partial(self._meanwhile, order),
        )

    def _meanwhile(self, order: Order, weights: Sequence[Value]) -> Sequence[Place]:
        places = self._weights.constants(weights)
        if self._library:
            self._library.save_ahead(order, places)
        return places
