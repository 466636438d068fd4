"""A model's plans and state on one device: the inside of both `Model` and `Interpreter`."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from clbackend.api.context import Context, engine_of, selector_of
from clbackend.api.eager import inherited_checks
from clbackend.api.tensor import Tensor, settle
from clbackend.compiler.passes import optimize
from clbackend.compiler.schedule import Graph
from clbackend.errors import DeviceError, ShapeError, UnsupportedError
from clbackend.execution.executable import Executable
from clbackend.execution.storage import SharedMemory, initial_contents
from clbackend.importers.tflite.graph_builder import InputsNeeded
from clbackend.importers.tflite.network import BuiltGraph, Network
from clbackend.ir.values import Array, Shape
from clbackend.kernels.work import State

PLANS_KEPT = 8

Input = Array | Tensor


@dataclass(frozen=True)
class Planned:
    built: BuiltGraph
    executable: Executable
    device_inputs: tuple[int, ...]  # Positions. The other inputs decide shapes, and are part of the plan.


class Runner:
    """Takes dense inputs of the right types. One lock covers all plans, because they share state."""

    def __init__(
        self, network: Network, context: Context, precision: str = "fp32", keeps_every_tensor: bool = False
    ) -> None:
        self.network, self.context, self._engine = network, context, engine_of(context)
        self._engine.check_usable()
        if precision not in ("fp32", "fp16"):
            raise UnsupportedError(f'precision must be "fp32" or "fp16", not {precision!r}')
        if precision == "fp16" and not self._engine.target.supports_fp16:
            raise UnsupportedError(f'precision="fp16" needs cl_khr_fp16, which {context.device.name} lacks')
        self._selector = selector_of(context, use_fp16=precision == "fp16")
        self._keeps_every_tensor = keeps_every_tensor
        self._lock = threading.RLock()
        self._is_closed = False
        self._plans: OrderedDict[tuple[Hashable, ...], Planned] = OrderedDict()  # Most recently used last.
        self._shared = SharedMemory(self._engine)
        self._states = self._shared.states
        self._initializers = [self._compile(graph) for graph in network.initializers]
        self.reset()

    def run(self, subgraph: int, arrays: Sequence[Array]) -> tuple[Planned, list[Array]]:
        self._engine.check_usable()
        shapes = tuple([it.shape for it in arrays])
        with self._lock:
            if planned := self._plans.get(key := (subgraph, shapes)):  # No input of it decides a shape.
                self._plans.move_to_end(key)
                return planned, planned.executable.run(arrays)
            planned = self._plan(subgraph, shapes, arrays)
            return planned, planned.executable.run([arrays[it] for it in planned.device_inputs])

    def enqueue(self, subgraph: int, inputs: Sequence[Input]) -> list[Tensor]:
        """Start an inference, and return its outputs without waiting for them."""
        engine = self._engine
        with self._locked():
            planned = self._plan(subgraph, tuple([it.shape for it in inputs]), inputs)
            checks = inherited_checks(self.context, [it for it in inputs if isinstance(it, Tensor)])
            if checks and self._states:  # State must not advance on what a refused call has left.
                settle(self.context, checks)
            given = [inputs[position] for position in planned.device_inputs]
            sources = [it._place if isinstance(it, Tensor) else (engine.upload(it), 0) for it in given]
            types = [value.type for value in planned.executable.plan.schedule.outputs]
            places = [(engine.pool.allocate(it.nbytes), 0) for it in types]
            checks += tuple(planned.executable.start(sources, places))
            return [Tensor(self.context, *it, checks) for it in zip(types, places, strict=True)]

    def plan(self, subgraph: int, shapes: Sequence[Shape], inputs: Sequence[Input] | None = None) -> Planned:
        """Without `inputs`, raises `InputsNeeded` where shapes follow from their contents."""
        with self._locked():
            return self._plan(subgraph, tuple(shapes), inputs)

    def latest(self, subgraph: int) -> Planned:
        """The plan that was used last; before any was, that for the shapes which the file stores."""
        with self._locked():
            for key, planned in reversed(self._plans.items()):
                if key[0] == subgraph:
                    return planned
            if subgraph not in self.network.stored:
                raise ShapeError(
                    "the model's shapes follow from its inputs, so it has no plan until it gets some"
                )
            return self._plan(subgraph, self.network.stored_shapes(subgraph), None)

    def reset(self) -> None:
        with self._locked():
            self.reset_states(self._states)
            for initializer in self._initializers:
                initializer.run([])

    def reset_states(self, states: Iterable[State]) -> None:
        with self._locked():
            for state in states:
                if state in self._states:
                    self.write_state(state, initial_contents(state))

    def write_state(self, state: State, contents: Array) -> None:
        with self._locked():
            start, block = self._engine.begin(), self._engine.upload(contents)
            if state in self._states:
                self._engine.copy(self._states[state], 0, block, 0, state.type.nbytes)
                self._engine.end(start, [(self._states[state], 0)])
            else:
                self._states[state] = block

    def read_state(self, state: State) -> Array:
        with self._locked():
            contents = np.array(initial_contents(state))
            if state in self._states:
                self._engine.read([(self._states[state], 0, contents)])
            return contents

    def close(self) -> None:
        try:
            lock = self._locked()
        except DeviceError:  # Closed already, or forked while another thread may have held the lock.
            lock = threading.RLock()
        with lock:
            self._is_closed = True
            self._plans.clear()
            self._states.clear()
            self._initializers.clear()

    def _locked(self) -> threading.RLock:
        self._engine.check_usable()
        self._check_open()
        return self._lock

    def _check_open(self) -> None:
        if self._is_closed:
            raise DeviceError("the Model has been closed")

    def _plan(self, subgraph: int, shapes: tuple[Shape, ...], inputs: Sequence[Input] | None) -> Planned:
        while True:
            positions, known = self.network.shape_inputs[subgraph], {}
            key: tuple[Hashable, ...] = (subgraph, shapes)
            if positions:
                if inputs is None:
                    raise InputsNeeded(positions)
                known = {position: np.array(inputs[position]) for position in sorted(positions)}
                key += tuple((position, contents.tobytes()) for position, contents in known.items())
            if (planned := self._plans.get(key)) is not None:
                self._plans.move_to_end(key)
                return planned
            try:
                built = self._build(subgraph, shapes, known)
            except InputsNeeded:
                continue  # The network now knows of more such inputs.
            while len(self._plans) >= PLANS_KEPT + len(self.network.shape_inputs) - 1:
                self._plans.popitem(last=False)
            device_inputs = tuple(it for it in range(len(shapes)) if it not in known)
            planned = self._plans[key] = Planned(built, self._compile(built.graph), device_inputs)
            return planned

    def _build(self, subgraph: int, shapes: tuple[Shape, ...], known: dict[int, Array]) -> BuiltGraph:
        self._check_open()  # Another thread may have closed it while this one waited for the lock.
        built = self.network.stored.get(subgraph)
        if built is None or known or shapes != self.network.stored_shapes(subgraph):
            try:
                built = self.network.build(subgraph, shapes, known)
            except ShapeError as error:
                given = ", ".join(str(list(shape)) for shape in shapes)
                raise ShapeError(f"the model cannot take inputs of shape {given}: {error}") from error
        return built.with_every_tensor() if self._keeps_every_tensor else built

    def _compile(self, graph: Graph) -> Executable:
        return Executable(self._engine, optimize(graph), self._selector, self._shared)
