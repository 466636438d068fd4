"""A module on one device: its weights, its state and its compiled functions."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any

import numpy as np

from clbackend.compiler.graphs import Graphs
from clbackend.compiler.known_contents import InputsNeeded
from clbackend.compiler.passes import optimize
from clbackend.compiler.schedule import Graph
from clbackend.errors import DeviceError, ShapeError
from clbackend.execution.executable import Executable
from clbackend.execution.function import Call, CompiledFunction, Contents
from clbackend.execution.weights import WeightStore
from clbackend.execution.workspaces import Workspaces
from clbackend.ir.state import State
from clbackend.ir.values import Array, Shape
from clbackend.kernels.variants import Selector
from clbackend.runtime.opencl.engine import Engine


class CompiledModel:
    """Takes dense inputs of the right types. Threads may share it, and take turns if it has state."""

    def __init__(
        self, graphs: Graphs, engine: Engine, selector: Selector, keeps_every_tensor: bool = False
    ) -> None:
        engine.check_usable()
        self.graphs, self._engine = graphs, engine
        self.latest: dict[int, Call] = {}  # By function.
        self._lock = threading.RLock()
        self._weights = WeightStore(engine, graphs.module.release_pages)
        build = partial(_build, graphs, engine, selector, self._weights, Workspaces(engine))
        self._functions = {
            index: CompiledFunction(
                partial(_infer, graphs, index, keeps_every_tensor),
                build,
                [
                    (at, axis)
                    for at, it in enumerate(function.inputs)
                    for axis in function.tensors[it].free_axes
                ],
                self._lock,
            )
            for index, function in graphs.module.functions.items()
        }
        self.reset()

    @property
    def has_state(self) -> bool:
        return bool(self._weights.states)

    def turn(self) -> AbstractContextManager[Any]:
        """Hold this while a call is submitted."""
        return self._lock if self._weights.states else nullcontext()

    def compile(self, index: int, shapes: tuple[Shape, ...]) -> None:
        """All that can be done for a function before it is called. The `shapes` may be placeholders."""
        if not self.graphs.shape_inputs[index] and index not in self.latest:
            self._function(index).compile_ahead(shapes)
            with suppress(ShapeError, InputsNeeded):
                self.prepare(index, shapes)

    def prepare(self, index: int, shapes: Sequence[Shape]) -> Call:
        call = self.call_for(index, tuple(shapes), None)
        call.executable.prepare(call.plan)
        return call

    def call_for(self, index: int, shapes: tuple[Shape, ...], inputs: Sequence[Any] | None) -> Call:
        """Without `inputs`, raises `InputsNeeded` where shapes follow from their contents."""
        function = self._function(index)
        call = function.calls.get(shapes)
        while call is None:
            positions = self.graphs.shape_inputs[index]
            if positions and inputs is None:
                raise InputsNeeded(positions)
            contents = (
                {it: np.asarray(inputs[it]).ravel().tolist() for it in sorted(positions)} if inputs else {}
            )
            try:
                call = function.call_for(shapes, contents)
            except InputsNeeded:
                continue  # More such inputs are known now.
            except ShapeError as error:
                given = ", ".join(str(list(shape)) for shape in shapes)
                raise ShapeError(f"the model cannot take inputs of shape {given}: {error}") from error
        self.latest[index] = call
        return call

    def run(self, index: int, arrays: Sequence[Array]) -> tuple[Call, list[Array]]:
        call = self.call_for(index, tuple([it.shape for it in arrays]), arrays)
        with self.turn():
            return call, call.executable.run(call.plan, arrays)

    def reset(self) -> None:
        with self._locked():
            self.reset_states(self._weights.states)
            for index in self.graphs.module.initializers:
                self.run(index, ())

    def reset_states(self, states: Iterable[State]) -> None:
        with self._locked():
            for state in states:
                if state in self._weights.states:
                    self.write_state(state, state.initial_contents())

    def write_state(self, state: State, contents: Array) -> None:
        with self._locked():
            start, place = self._engine.begin(), (self._weights.state(state), 0)
            self._engine.copy(*place, self._engine.upload(contents), 0, state.type.nbytes)
            self._engine.end(start, [place])

    def read_state(self, state: State) -> Array:
        with self._locked():
            contents = np.empty(state.shape, state.dtype)
            self._engine.read([(self._weights.state(state), 0, contents)])
            return contents

    def close(self) -> None:
        """Calls that are under way keep what they need until they end."""
        self._functions, self.latest = {}, {}
        self._weights = WeightStore(self._engine)

    def check_open(self) -> None:
        self._function(0)

    def _locked(self) -> threading.RLock:
        self.check_open()
        return self._lock

    def _function(self, index: int) -> CompiledFunction:
        self._engine.check_usable()
        if (function := self._functions.get(index)) is None:
            raise DeviceError("the Model has been closed")
        return function


def _infer(
    graphs: Graphs, index: int, keeps_every_tensor: bool, shapes: Sequence[Shape], contents: Contents
) -> Graph:
    graph = graphs.infer(index, shapes, contents)
    return graph.with_every_tensor() if keeps_every_tensor else graph


def _build(
    graphs: Graphs,
    engine: Engine,
    selector: Selector,
    weights: WeightStore,
    workspaces: Workspaces,
    graph: Graph,
) -> Executable:
    try:
        return Executable(engine, optimize(graph), selector, weights, workspaces)
    finally:
        graphs.release_constants()
