"""A module on one device: its weights, its state and its compiled functions."""

from __future__ import annotations

import logging
from _thread import RLock
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from clbackend.errors import DeviceError, Error, ShapeError
from clbackend.execution.function import Call, CompiledFunction
from clbackend.execution.held import Held
from clbackend.execution.maker import Maker
from clbackend.execution.steering import Steering
from clbackend.execution.weights import States
from clbackend.ir.outline import Example, Outline, Segment, Span, Unit
from clbackend.ir.state import Variable, VariableKey
from clbackend.ir.values import Array, Shape
from clbackend.kernels.variants import Selector
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.memory import Block
from clbackend.threads import new_reentrant_lock

if TYPE_CHECKING:
    from clbackend.compiler.graphs import Graphs
    from clbackend.compiler.schedule import Graph
    from clbackend.execution.building import Inspection
    from clbackend.importers.source import ModelSource

log = logging.getLogger("clbackend")

ContentsOf = Callable[[int], Any]  # Gives an input, by position, as anything that NumPy can read.


class Results(NamedTuple):
    arrays: list[Array]
    indices: Sequence[int]  # Of those tensors, in the function. Its outputs come first.
    calls: Sequence[Call]  # The graphs of these have the function's other tensors.


class CompiledModel:
    """Takes dense inputs of the right types. Threads may share it, and take turns if it has state.

    It goes by the `outline`, and asks for the `graphs` only when there is something to compile.
    With a `source`, it first looks for what earlier loads of the same contents have compiled.
    """

    def __init__(
        self,
        outline: Outline,
        graphs: Callable[[], Graphs],
        engine: Engine,
        selector: Selector,
        keeps_every_tensor: bool = False,
        source: ModelSource | None = None,
    ) -> None:
        engine.check_usable()
        self.outline, self.graphs, self.engine, self.source = outline, graphs, engine, source
        self.latest: dict[int, Sequence[Call]] = {}  # By function: all that its latest call ran.
        self.constants: dict[Span, list[Held]] = {}  # What each segment of constants has given.
        self._keeps_every_tensor = keeps_every_tensor
        self._lock = new_reentrant_lock()
        self._states = States(engine)
        self._maker = Maker(graphs, engine, selector, self._states, source, outline.variables)
        self._functions: dict[tuple[Span, bool], CompiledFunction] = {}  # With whether the call donates.
        self._is_closed = False
        self.reset()

    @property
    def has_state(self) -> bool:
        return bool(self.outline.variables)

    def turn(self) -> AbstractContextManager[Any]:
        """Hold this while a call is submitted."""
        return self._lock if self.outline.variables else nullcontext()

    def compile(self, index: int, shapes: tuple[Shape, ...]) -> None:
        """All that can be done for a function before it is called. The `shapes` may be placeholders."""
        if index not in self.latest:
            with self._locked():
                self._compile_ahead(index, shapes)

    def prepare(self, index: int, shapes: Sequence[Shape]) -> Call | None:
        """None where shapes follow from the contents of tensors, so that planning has to wait for a call."""
        self.check_open()
        if call := self.whole_call(index, tuple(shapes), None):
            call.executable.prepare(call.plan)
        return call

    def whole_call(
        self, index: int, shapes: tuple[Shape, ...], contents_of: ContentsOf | None, donates: bool = False
    ) -> Call | None:
        """None for a function that the host must steer, or that needs `contents_of` and lacks it."""
        if (latest := self.latest.get(index)) and not donates:
            order = latest[0].order
            unit: Any = order.function
            if order.shapes == shapes and not (order.contents or unit.owns_inputs):  # As in a stream.
                return latest[0]
        self.check_open()
        if (span := self.outline.functions[index].whole) is None:
            return None
        try:
            call = self.call_for(span, shapes, contents_of, donates)
        except ShapeError as error:
            given = ", ".join(str(list(shape)) for shape in shapes)
            raise ShapeError(f"the model cannot take inputs of shape {given}: {error}") from error
        if call:
            self.latest[index] = (call,)
        return call

    def call_for(
        self, span: Span, shapes: tuple[Shape, ...], contents_of: ContentsOf | None, donates: bool = False
    ) -> Call | None:
        """None if the segment has been cut, or needs `contents_of` and lacks it.

        With `donates`, even a whole function may overwrite its inputs.
        """
        self.check_open()
        while segment := self.outline.segments.get(span):
            function = self._functions.get((span, donates)) or self._function(span, segment, donates)
            if call := function.calls.get(shapes):
                return call
            if contents_of:
                contents = {at: np.asarray(contents_of(at)).ravel().tolist() for at in segment.shape_inputs}
            elif segment.shape_inputs:
                return None
            else:
                contents = {}
            if isinstance(found := function.call_for(shapes, contents), Call):
                return found
            self._renew_outline()
        return None

    def run(self, index: int, arrays: Sequence[Array]) -> Results:
        if call := self.whole_call(index, tuple([it.shape for it in arrays]), arrays.__getitem__):
            return Results(self.run_whole(call, arrays), call.output_indices, (call,))
        steering, tensors = self.steer(index, [Held.of(array) for array in arrays])
        indices = [*self.outline.functions[index].outputs, *(tensors if self._keeps_every_tensor else ())]
        return Results(steering.read([tensors[it] for it in indices]), indices, steering.outermost)

    def run_whole(self, call: Call, arrays: Sequence[Array]) -> list[Array]:
        """What `whole_call` or `prepare` has given for inputs of these shapes."""
        if not self.outline.variables:
            return call.executable.run(call.plan, arrays)
        with self._lock:
            return call.executable.run(call.plan, arrays)

    def steer(self, index: int, inputs: Sequence[Held]) -> tuple[Steering, dict[int, Held]]:
        """Run a function that has stages. If it is refused on the way, the state is put back."""
        self.check_open()
        steering = Steering(self)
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
            self._reset_states(self._states)
            self._run_initializers()

    def reset_states(self, keys: Iterable[VariableKey]) -> None:
        with self._locked():
            self._reset_states(keys)

    def write_state(self, variable: Variable, contents: Array) -> None:
        with self._locked():
            start, place = self.engine.begin(), (self._states.block(variable), 0)
            self.engine.copy(*place, self.engine.upload(contents), 0, variable.type.static_nbytes)
            self.engine.end(start, [place])

    def read_state(self, variable: Variable) -> Array:
        with self._locked():
            contents = np.empty(variable.type.shape, variable.type.dtype)
            self.engine.read([(self._states.block(variable), 0, contents)])
            return contents

    def close(self) -> None:
        """Calls that are under way keep what they need until they end."""
        self._is_closed = True
        self._functions, self.constants, self.latest = {}, {}, {}
        self._states = States(self.engine)
        self._maker = self._maker.closed()

    def graph_of(self, call: Call) -> Graph:
        """Inferred anew, for that call's own lengths. It has the tensors that the call does not give."""
        unit, shapes, contents, *_ = call.order
        assert isinstance(unit, Unit)
        with self._locked():
            graph = self.graphs().infer(unit.span, shapes, contents)
        assert not isinstance(graph, Outline)
        return graph

    def inspected(self, call: Call) -> Inspection:
        """The same call compiled anew, with the compiler's own view of it."""
        with self._locked():
            return self._maker.inspected(call)

    def check_open(self) -> None:
        self.engine.check_usable()
        if self._is_closed:
            raise DeviceError("the Model has been closed")

    def _locked(self) -> RLock:
        self.check_open()
        return self._lock

    def _function(self, span: Span, segment: Segment, donates: bool = False) -> CompiledFunction:
        owns_inputs = donates or span.role != "whole"
        unit = Unit(span, owns_inputs, self._keeps_every_tensor, (segment.inputs, segment.outputs))
        cores = (int(self.engine.target.compute_units),) if self.engine.target.is_cpu else ()
        function = CompiledFunction(unit, self._maker.executable, segment.free_axes, self._lock, cores)
        return self._functions.setdefault((span, donates), function)

    def _renew_outline(self) -> None:
        """Under the lock, or one thread might put an older outline over another's."""
        with self._lock:
            self.outline = self.graphs().outline

    def _examples(self, index: int, shapes: tuple[Shape, ...]) -> Sequence[Example]:
        interface = self.outline.interfaces[index]
        if shapes == interface.stored_shapes:
            return interface.likely
        if (whole := self.outline.functions[index].whole) and not self.outline.shape_inputs(index):
            return [Example(whole, shapes, {})]
        examples = self.graphs().examples(index, shapes)
        self._renew_outline()
        return examples

    def _compile_ahead(self, index: int, shapes: tuple[Shape, ...]) -> None:
        while (calls := self._compile_examples(self._examples(index, shapes))) is None:
            continue  # A segment has been cut, and the outline has other examples now.
        if calls or not self.outline.functions[index].whole:
            self.latest[index] = calls
        self._maker.let_linger(it for function in self._functions.values() for it in function.executables)

    def _compile_examples(self, examples: Iterable[Example]) -> list[Call] | None:
        """Each segment's last call, or None if one was cut. What is wrong with made-up sizes is left."""
        calls: dict[Span, Call] = {}
        for span, shapes, contents in examples:
            segment = self.outline.segments.get(span)
            if segment is None or segment.shape_inputs != tuple(contents):
                continue
            try:
                found = self._function(span, segment).call_for(shapes, contents)
            except DeviceError:
                raise
            except Error as error:
                log.debug("nothing is compiled ahead for inputs of shape %s: %s", shapes, error)
                self.graphs().drop_likely(span, shapes)
                self._renew_outline()
                continue
            if not isinstance(found, Call):
                self._renew_outline()
                return None
            calls[span] = found
        return [*calls.values()]

    def _reset_states(self, keys: Iterable[VariableKey]) -> None:
        for key in keys:
            if key in self._states:
                variable = self.outline.variables[key]
                self.write_state(variable, variable.initial_contents())

    def _run_initializers(self) -> None:
        for index in self.outline.initializers:
            self.run(index, ())

    def _copies_of_states(self) -> dict[VariableKey, Block]:
        return {key: self._copy_of(block) for key, block in self._states.items()}

    def _restore_states(self, saved: Mapping[VariableKey, Block]) -> None:
        for key, block in self._states.items():
            variable = self.outline.variables[key]
            before = saved.get(key) or self.engine.upload(variable.initial_contents())
            self.engine.copy(block, 0, before, 0, variable.type.static_nbytes)

    def _copy_of(self, block: Block) -> Block:
        copy = self.engine.pool.allocate(block.nbytes)
        self.engine.copy(copy, 0, block, 0, block.nbytes)
        return copy
