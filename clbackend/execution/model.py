"""A module on one device: its weights, its state and its compiled functions."""

from __future__ import annotations

import logging
from _thread import RLock
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from clbackend.compiler.graphs import Example, Graphs, WasCut
from clbackend.compiler.known_contents import InputsNeeded
from clbackend.compiler.passes import optimize
from clbackend.compiler.schedule import Graph
from clbackend.compiler.specialization import Contents
from clbackend.errors import DeviceError, Error, ShapeError, UnsupportedError
from clbackend.execution.executable import Executable
from clbackend.execution.function import Call, CompiledFunction
from clbackend.execution.loans import all_loans
from clbackend.execution.steering import Held, Steering
from clbackend.execution.weights import WeightStore
from clbackend.execution.workspaces import Workspaces
from clbackend.ir.module import Declaration
from clbackend.ir.state import State
from clbackend.ir.values import Array, Shape, TensorType, Value
from clbackend.kernels.variants import Selector
from clbackend.limits import MAX_SHAPE_ELEMENTS
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.memory import Block
from clbackend.threads import new_reentrant_lock

log = logging.getLogger("clbackend")


class Results(NamedTuple):
    arrays: list[Array]
    indices: Sequence[int]  # Of those tensors, in the function. Its outputs come first.
    calls: Sequence[Call]  # Their graphs have the function's other tensors.


class CompiledModel:
    """Takes dense inputs of the right types. Threads may share it, and take turns if it has state."""

    def __init__(
        self, graphs: Graphs, engine: Engine, selector: Selector, keeps_every_tensor: bool = False
    ) -> None:
        engine.check_usable()
        self.graphs, self._engine, self._selector = graphs, engine, selector
        self.latest: dict[int, Sequence[Call]] = {}  # By function: all that its latest call ran.
        self._keeps_every_tensor = keeps_every_tensor
        self._lock = new_reentrant_lock()
        self._weights, self._workspaces = WeightStore(engine, graphs.module.release_pages), Workspaces(engine)
        self._functions: dict[int, CompiledFunction] = {}
        self._constants: dict[Declaration, Held] = {}
        self._is_closed = False
        self.reset()

    @property
    def has_state(self) -> bool:
        return bool(self.graphs.variables)

    def turn(self) -> AbstractContextManager[Any]:
        """Hold this while a call is submitted."""
        return self._lock if self.graphs.variables else nullcontext()

    def compile(self, index: int, shapes: tuple[Shape, ...]) -> None:
        """All that can be done for a function before it is called. The `shapes` may be placeholders."""
        if index not in self.latest:
            with self._locked():
                if (likely := self._function(index).likely_shapes(shapes)) != shapes:
                    self._compile_for(index, likely)
                self._compile_for(index, shapes)

    def prepare(self, index: int, shapes: Sequence[Shape]) -> Call | None:
        """None where shapes follow from the contents of tensors, so that planning has to wait for a call."""
        with suppress(InputsNeeded, WasCut):
            call = self.call_for(index, tuple(shapes), None)
            call.executable.prepare(call.plan)
            return call
        return None

    def call_for(
        self, index: int, shapes: tuple[Shape, ...], contents_of: Callable[[int], Any] | None
    ) -> Call:
        """Raises `WasCut` for a function that has stages, and `InputsNeeded` if it lacks `contents_of`."""
        function = self._function(index)
        if index in self.graphs.stages:
            raise WasCut
        call = function.calls.get(shapes)
        while call is None:
            positions = sorted(self.graphs.shape_inputs[index])
            if positions and contents_of is None:
                raise InputsNeeded(frozenset(positions))
            contents = (
                {it: np.asarray(contents_of(it)).ravel().tolist() for it in positions} if contents_of else {}
            )
            try:
                call = function.call_for(shapes, contents)
            except InputsNeeded:
                continue  # More such inputs are known now.
            except ShapeError as error:
                if index < 0:
                    raise
                given = ", ".join(str(list(shape)) for shape in shapes)
                raise ShapeError(f"the model cannot take inputs of shape {given}: {error}") from error
        self.latest[index] = (call,)
        return call

    def run(self, index: int, arrays: Sequence[Array]) -> Results:
        try:
            call = self.call_for(index, tuple([it.shape for it in arrays]), arrays.__getitem__)
        except WasCut:
            inputs = [Held(TensorType(it.shape, it.dtype), None, it) for it in arrays]
            steering, tensors = self.steer(index, inputs)
            indices = [*self.graphs.functions[index].outputs, *(tensors if self._keeps_every_tensor else ())]
            return Results(steering.read([tensors[it] for it in indices]), indices, steering.outermost)
        with self.turn():
            return Results(call.executable.run(call.plan, arrays), call.graph.output_indices, (call,))

    def steer(self, index: int, inputs: Sequence[Held]) -> tuple[Steering, dict[int, Held]]:
        """Run a function that has stages. If it is refused on the way, the state is put back."""
        steering = Steering(self.graphs, self._engine, self.call_for, self._constant)
        with self.turn():
            saved = self._copies_of_states()
            try:
                tensors = steering.run(index, inputs)
            except BaseException:
                self._restore_states(saved)
                raise
        self.latest[index] = [*steering.calls.values()]
        return steering, tensors

    def reset(self) -> None:
        with self._locked():
            self._reset_states(self._weights.states)
            self._run_initializers()

    def reset_states(self, states: Iterable[State]) -> None:
        with self._locked():
            self._reset_states(states)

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
        self._is_closed = True
        self._functions, self._constants, self.latest = {}, {}, {}
        self._weights, self._workspaces = WeightStore(self._engine), Workspaces(self._engine)

    def check_open(self) -> None:
        self._engine.check_usable()
        if self._is_closed:
            raise DeviceError("the Model has been closed")

    def _locked(self) -> RLock:
        self.check_open()
        return self._lock

    def _function(self, index: int) -> CompiledFunction:
        self.check_open()
        if (compiled := self._functions.get(index)) is None:
            function = self.graphs.functions[index]
            free = [
                (at, axis) for at, it in enumerate(function.inputs) for axis in function.tensors[it].free_axes
            ]
            infer = partial(_infer, self.graphs, index, self._keeps_every_tensor)
            build = partial(
                _build, self.graphs, self._engine, self._selector, self._weights, self._workspaces, index < 0
            )
            compiled = self._functions.setdefault(index, CompiledFunction(infer, build, free, self._lock))
        return compiled

    def _compile_for(self, index: int, shapes: tuple[Shape, ...]) -> None:
        """Whatever is wrong with made-up sizes is left for a call to find."""
        while index in self.graphs.stages or not self._try_to_compile(index, shapes):
            examples = self.graphs.rehearse(index, shapes)
            self._free_segments(index, shapes, examples)
            if all(self._try_to_compile(*it) for it in examples):
                self.latest[index] = [call for it in examples for call in self.latest.get(it.function, ())]
                return

    def _free_segments(self, index: int, shapes: tuple[Shape, ...], examples: Sequence[Example]) -> None:
        """A segment's lengths that follow from free ones are free too. Other lengths show which those are."""
        if (grown := self._function(index).grown_shapes(shapes)) != shapes:
            with suppress(UnsupportedError):
                others = dict(self.graphs.rehearse(index, grown))
                for function, given in examples:
                    self._function(function).expect(given, others.get(function, given))

    def _try_to_compile(self, index: int, shapes: tuple[Shape, ...]) -> bool:
        """False if the function turned out to need cutting."""
        try:
            self.call_for(index, shapes, lambda it: self.graphs.ones_for(index, shapes)[it])
        except WasCut:
            return False
        except DeviceError:
            raise
        except Error as error:
            log.debug("nothing is compiled ahead for inputs of shape %s: %s", shapes, error)
        return True

    def _constant(self, tensor: Declaration) -> Held:
        if tensor not in self._constants:
            value = Value(tensor.type_with(tensor.shape), tensor.contents)
            with self._lock:
                place = self._weights.constants([value])[value]
            self._constants[tensor] = Held(
                value.type, place, value.data if value.size <= MAX_SHAPE_ELEMENTS else None
            )
        return self._constants[tensor]

    def _reset_states(self, states: Iterable[State]) -> None:
        for state in states:
            if state in self._weights.states:
                self.write_state(state, state.initial_contents())

    def _run_initializers(self) -> None:
        for index in self.graphs.module.initializers:
            self.run(index, ())

    def _copies_of_states(self) -> dict[State, Block]:
        return {state: self._copy_of(block) for state, block in self._weights.states.items()}

    def _restore_states(self, saved: Mapping[State, Block]) -> None:
        for state, block in self._weights.states.items():
            before = saved.get(state) or self._engine.upload(state.initial_contents())
            self._engine.copy(block, 0, before, 0, state.type.nbytes)

    def _copy_of(self, block: Block) -> Block:
        copy = self._engine.pool.allocate(block.nbytes)
        self._engine.copy(copy, 0, block, 0, block.nbytes)
        return copy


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
    is_segment: bool,
    graph: Graph,
) -> Executable:
    try:
        schedule = optimize(graph, selector.target, owns_inputs=is_segment)
        loans = all_loans(schedule, for_relay=selector.target.relays) if is_segment else []
        return Executable(engine, schedule, selector, weights, workspaces, loans, joins=True)
    finally:
        graphs.release_constants()
