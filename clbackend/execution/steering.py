"""The host's part in control flow: it runs segment after segment, and reads only conditions and sizes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING

import numpy as np

from clbackend.errors import ShapeError
from clbackend.execution.function import Call
from clbackend.execution.held import Held, Stack
from clbackend.ir.module import Branches, Loop
from clbackend.ir.outline import Control, Outline, Span, Stage, decision_of
from clbackend.ir.values import ALIGNMENT, Array, Shape
from clbackend.kernels.work import Fault
from clbackend.runtime.opencl.memory import Place

if TYPE_CHECKING:
    from clbackend.execution.model import CompiledModel


class _Step:
    """A segment, with the call that it last made. A loop's next turn mostly makes the same."""

    def __init__(self, outline: Outline, span: Span) -> None:
        segment = outline.segments[span]
        self.span, self.lent, self.inputs_among = span, segment.lent, _getter(segment.inputs)
        self.shapes: list[Shape] | None = None  # For which the call is known to serve.

    def take(self, call: Call) -> None:
        self.executable, self.plan, self.outputs = call.executable, call.plan, call.output_indices
        self.overwritten = call.executable.overwritten
        self.suits_caller = call.executable.suits_caller(call.plan) and self.span.role != "constants"


class _Frame:
    """A function as the host runs it, however often within one call."""

    def __init__(self, outline: Outline, index: int) -> None:
        function = outline.functions[index]
        self.index, self.inputs, self.outputs_among = index, function.inputs, _getter(function.outputs)
        self.repeated = [number for number, count in Counter(function.outputs).items() if count > 1]
        self.tensors: dict[int, Held] = {}
        self.steps = self.steps_for(outline, function.stages)

    def steps_for(self, outline: Outline, stages: Sequence[Stage]) -> list[_Step | Control]:
        """Also takes the constants that they need."""
        for number, array in outline.functions[self.index].constants.items():
            self.tensors[number] = Held.of(array)
        return [stage if isinstance(stage, Control) else _Step(outline, stage) for stage in stages]


class Steering:
    """One call of a function that has stages."""

    def __init__(self, model: CompiledModel) -> None:
        self.calls: dict[Span, Call] = {}  # The latest of each segment.
        self.outermost: list[Call] = []  # Those that number their tensors as the function does.
        self._model, self._engine = model, model.engine
        self._frames: dict[int, _Frame] = {}  # One each is enough, since no function calls itself.
        self._unchecked: list[tuple[Fault, Place]] = []

    def run(self, index: int, inputs: Sequence[Held]) -> dict[int, Held]:
        """The function's tensors by number, its outputs among them."""
        for tensor in inputs:
            if tensor.contents is not None and np.asarray(tensor.contents).ctypes.data % ALIGNMENT:
                tensor.contents = tensor.contents.copy()  # Or every turn of a loop would.
        frame = self._frame(index)
        self._call(frame, inputs)
        self.read([])
        self.outermost = [call for span, call in self.calls.items() if span.function == index]
        return frame.tensors

    def read(self, tensors: Sequence[Held]) -> list[Array]:
        """New arrays, with one wait. Raises what any segment so far has reported."""
        faults, self._unchecked = self._unchecked, []
        arrays = [np.empty(it.type.shape, it.type.dtype) for it in tensors]
        reports = [np.empty(fault.shape, fault.dtype) for fault, _ in faults]
        transfers = [(*place, words) for (_, place), words in zip(faults, reports, strict=True)]
        for tensor, array in zip(tensors, arrays, strict=True):
            if tensor.contents is None:
                transfers.append((*tensor.on_device(self._engine), array))
            else:
                array[...] = tensor.contents
        if transfers:
            self._engine.read(transfers)
        for (fault, _), words in zip(faults, reports, strict=True):
            fault.raise_if_reported(words)
        return arrays

    def _frame(self, index: int) -> _Frame:
        if index not in self._frames:
            self._frames[index] = _Frame(self._model.outline, index)
        return self._frames[index]

    def _call(self, frame: _Frame, inputs: Sequence[Held]) -> Sequence[Held]:
        tensors, steps = frame.tensors, frame.steps
        for position, number in enumerate(frame.inputs):
            tensors[number] = inputs[position]
        position = 0
        while position < len(steps):
            step = steps[position]
            if isinstance(step, Control):
                self._control(step, tensors)
            elif not self._segment(step, tensors):
                outline = self._model.outline
                pieces = outline.functions[frame.index].pieces_of(step.span)
                steps[position : position + 1] = frame.steps_for(outline, pieces)
                continue
            position += 1
        for number in frame.repeated:
            tensors[number].is_scratch = False
        return frame.outputs_among(tensors)

    def _control(self, control: Control, tensors: dict[int, Held]) -> None:
        inputs = [tensors[number] for number in control.inputs]
        lent = [inputs[position] for position in control.lent if inputs[position].is_scratch]
        for tensor in lent:
            tensor.is_scratch = False
        try:
            if isinstance(control.action, Branches):
                branch = control.action.chosen(decision_of(self._contents(inputs[0])))
                results = self._call(self._frame(branch), inputs[1:])
            else:
                results = self._loop(control.action, inputs)
        except ShapeError as error:
            raise ShapeError(f"operator {control.label}: {error}") from error
        for tensor in lent:
            tensor.is_scratch = tensor not in results  # Or it has two names now.
        tensors.update(zip(control.outputs, results, strict=True))

    def _loop(self, loop: Loop, inputs: Sequence[Held]) -> list[Held]:
        body, tensors = self._frame(loop.body), inputs
        carried = loop.carried
        stacks = [(at, Stack(self._engine, inputs[at])) for at in range(len(inputs))[loop.stacked]]
        while decision_of(self._contents(tensors[0])):
            tensors = self._call(body, tensors[carried])
            for position, stack in stacks:
                stack.push(tensors[position])
        return [*tensors[carried], *(stack.finished() for _, stack in stacks)]

    def _segment(self, step: _Step, tensors: dict[int, Held]) -> bool:
        """False if it has been cut."""
        inputs = step.inputs_among(tensors)
        if [tensor.type.shape for tensor in inputs] != step.shapes and not self._find_call(step, inputs):
            return False
        if step.suits_caller:
            self._run_in_caller(step, inputs, tensors)
        else:
            results = self._constants(step) if step.span.role == "constants" else self._start(step, inputs)
            tensors.update(zip(step.outputs, results, strict=True))
        return True

    def _find_call(self, step: _Step, inputs: Sequence[Held]) -> bool:
        shapes = [tensor.type.shape for tensor in inputs]
        call = self._model.call_for(step.span, tuple(shapes), lambda at: self._contents(inputs[at]))
        if call is None:
            return False
        self.calls[step.span] = call
        step.take(call)
        segment = self._model.outline.segments.get(step.span)
        step.shapes = shapes if segment and not segment.shape_inputs else None
        return True

    def _run_in_caller(self, step: _Step, inputs: Sequence[Held], tensors: dict[int, Held]) -> None:
        engine = self._engine
        arrays = [it.where_it_lies(engine) if it.contents is None else it.contents for it in inputs]
        if self._unchecked:
            self.read([])
        for position in step.overwritten:
            tensor = inputs[position]
            is_ours = tensor.is_scratch and position not in step.lent
            arrays[position] = tensor.where_it_lies(engine) if is_ours else arrays[position].copy()
        computed, types = step.executable.run(step.plan, arrays), step.plan.output_types
        for position, number in enumerate(step.outputs):
            tensors[number] = Held(types[position], None, computed[position], True)
        for position, output in step.overwritten.items():
            old = inputs[position]
            if output is not None and old.is_mapped and np.may_share_memory(old.contents, computed[output]):
                new = tensors[step.outputs[output]]
                new.place, new.is_mapped = old.place, True

    def _start(self, step: _Step, inputs: Sequence[Held]) -> list[Held]:
        engine, allocate, plan = self._engine, self._engine.pool.allocate, step.plan
        sources = [it.on_device(engine) for it in inputs]
        reused = step.executable.places_to_overwrite(
            plan, sources, lambda position: inputs[position].is_scratch and position not in step.lent
        )
        places = [
            reused.get(at) or (allocate(it.static_nbytes), 0) for at, it in enumerate(plan.output_types)
        ]
        reports = [(it, (allocate(it.type.static_nbytes), 0)) for it in plan.faults]
        step.executable.start(plan, sources, [*places, *(place for _, place in reports)])
        self._unchecked += reports
        return [Held(*it, is_scratch=True) for it in zip(plan.output_types, places, strict=True)]

    def _constants(self, step: _Step) -> list[Held]:
        """They are placed once, and never overwritten."""
        if step.span not in self._model.constants:
            self._model.constants[step.span] = [Held(it.type, it.place) for it in self._start(step, ())]
        return self._model.constants[step.span]

    def _contents(self, tensor: Held) -> Array:
        if tensor.contents is None:
            (tensor.contents,) = self.read([tensor])
        elif self._unchecked:
            self.read([])
        return tensor.contents


def _getter(numbers: Sequence[int]) -> Callable[[dict[int, Held]], Sequence[Held]]:
    if len(numbers) > 1:
        return itemgetter(*numbers)
    return lambda tensors: [tensors[number] for number in numbers]
