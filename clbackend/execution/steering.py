"""The host's part in control flow: it runs segment after segment, and reads only conditions and sizes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from clbackend.errors import ShapeError
from clbackend.execution.function import Call
from clbackend.execution.held import Held, Stack
from clbackend.ir.module import Branches, Loop
from clbackend.ir.outline import Control, Outline, Span, Stage, decision_of
from clbackend.ir.values import Array, Shape
from clbackend.kernels.work import Fault
from clbackend.runtime.opencl.memory import Place

if TYPE_CHECKING:
    from clbackend.execution.model import CompiledModel


class _Step:
    """A segment, with the call that it last made. A loop's next turn mostly makes the same."""

    def __init__(self, outline: Outline, span: Span) -> None:
        self.span, self.segment = span, outline.segments[span]
        self.call: Call | None = None
        self.shapes: list[Shape] | None = None


class _Frame:
    """A function as the host runs it, once or for all of a loop's turns."""

    def __init__(self, outline: Outline, index: int) -> None:
        self.index, self.function = index, outline.functions[index]
        self.tensors: dict[int, Held] = {}
        self.steps = self.steps_for(outline, self.function.stages)
        self.repeated = [number for number, count in Counter(self.function.outputs).items() if count > 1]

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
        self._unchecked: list[tuple[Fault, Place]] = []

    def run(self, index: int, inputs: Sequence[Held]) -> dict[int, Held]:
        """The function's tensors by number, its outputs among them."""
        frame = _Frame(self._model.outline, index)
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

    def _call(self, frame: _Frame, inputs: Sequence[Held]) -> list[Held]:
        tensors, steps = frame.tensors, frame.steps
        tensors.update(zip(frame.function.inputs, inputs, strict=True))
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
        return [tensors[number] for number in frame.function.outputs]

    def _control(self, control: Control, tensors: dict[int, Held]) -> None:
        inputs = [tensors[number] for number in control.inputs]
        lent = [inputs[position] for position in control.lent if inputs[position].is_scratch]
        for tensor in lent:
            tensor.is_scratch = False
        try:
            if isinstance(control.action, Branches):
                branch = control.action.chosen(self._decision(inputs[0]))
                results = self._call(_Frame(self._model.outline, branch), inputs[1:])
            else:
                results = self._loop(control.action, inputs)
        except ShapeError as error:
            raise ShapeError(f"operator {control.label}: {error}") from error
        for tensor in lent:
            tensor.is_scratch = tensor not in results  # Or it has two names now.
        tensors.update(zip(control.outputs, results, strict=True))

    def _loop(self, loop: Loop, inputs: list[Held]) -> list[Held]:
        body, tensors = _Frame(self._model.outline, loop.body), inputs
        carried, stacked = loop.carried, loop.stacked
        stacks = [Stack(self._engine, empty) for empty in inputs[stacked]]
        while self._decision(tensors[0]):
            tensors = self._call(body, tensors[carried])
            for stack, tensor in zip(stacks, tensors[stacked], strict=True):
                stack.push(tensor)
        return [*tensors[carried], *(stack.finished() for stack in stacks)]

    def _segment(self, step: _Step, tensors: dict[int, Held]) -> bool:
        """False if it has been cut."""
        inputs = [tensors[number] for number in step.segment.inputs]
        shapes = [tensor.type.shape for tensor in inputs]
        if shapes != step.shapes or step.segment.shape_inputs:
            step.call = self._model.call_for(step.span, tuple(shapes), lambda at: self._contents(inputs[at]))
            if step.call is None:
                return False
            step.shapes, step.segment = shapes, self._model.outline.segments.get(step.span, step.segment)
            self.calls[step.span] = step.call
        call = step.call
        assert call is not None
        arrays = [it.contents for it in inputs if it.contents is not None]
        if step.span.role == "constants":
            results = self._constants(step.span, call)
        elif len(arrays) == len(inputs) and not self._unchecked and call.executable.suits_caller(call.plan):
            computed = call.executable.run(call.plan, arrays)
            results = [
                Held(it, None, array, True)
                for it, array in zip(call.plan.output_types, computed, strict=True)
            ]
        else:
            results = self._start(call, inputs, step.segment.lent)
        tensors.update(zip(call.output_indices, results, strict=True))
        return True

    def _constants(self, span: Span, call: Call) -> list[Held]:
        """They are placed once, and never overwritten."""
        if span not in self._model.constants:
            self._model.constants[span] = [Held(it.type, it.place) for it in self._start(call, (), ())]
        return self._model.constants[span]

    def _start(self, call: Call, inputs: Sequence[Held], lent: Sequence[int]) -> list[Held]:
        engine, allocate = self._engine, self._engine.pool.allocate
        sources, reused = [it.on_device(engine) for it in inputs], {}
        for position, output in call.executable.overwritten.items():
            tensor = inputs[position]
            if not tensor.is_scratch or position in lent:
                sources[position] = engine.duplicate(sources[position], tensor.type.nbytes)
            reused[output] = sources[position]
        described = call.plan.output_types
        places = [reused.get(at) or (allocate(it.nbytes), 0) for at, it in enumerate(described)]
        reports = [(it, (allocate(it.type.nbytes), 0)) for it in call.plan.faults]
        call.executable.start(call.plan, sources, [*places, *(place for _, place in reports)])
        self._unchecked += reports
        return [Held(*it, is_scratch=True) for it in zip(described, places, strict=True)]

    def _decision(self, tensor: Held) -> int:
        return decision_of(self._contents(tensor))

    def _contents(self, tensor: Held) -> Array:
        if tensor.contents is None:
            (tensor.contents,) = self.read([tensor])
        elif self._unchecked:
            self.read([])
        return tensor.contents
