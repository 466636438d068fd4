"""The host's part in control flow: it runs segment after segment, and reads only conditions and sizes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from clbackend.errors import ShapeError
from clbackend.execution.function import Call
from clbackend.ir.module import Branches
from clbackend.ir.outline import Control, Span, decision_of
from clbackend.ir.values import Array, TensorType
from clbackend.kernels.work import Fault
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.memory import Place

if TYPE_CHECKING:
    from clbackend.execution.model import CompiledModel


@dataclass(eq=False)
class Held:
    """A tensor between two segments. It has a place on the device, contents that the host knows, or both."""

    type: TensorType
    place: Place | None
    contents: Array | None = None
    is_scratch: bool = False  # Whether a segment gave it, so that a later one may overwrite it.

    @staticmethod
    def of(array: Array) -> Held:
        return Held(TensorType(array.shape, array.dtype), None, array)

    def on_device(self, engine: Engine) -> Place:
        if self.place is None:
            assert self.contents is not None
            self.place = engine.upload(self.contents), 0
        return self.place


_IsNeeded = Callable[[Held], bool]  # Whether anything will read it later.


class Steering:
    """One call of a function that has stages."""

    def __init__(self, model: CompiledModel) -> None:
        self.calls: dict[Span, Call] = {}  # The latest of each segment.
        self.outermost: list[Call] = []  # Those that number their tensors as the function does.
        self._model, self._engine = model, model.engine
        self._unchecked: list[tuple[Fault, Place]] = []

    def run(self, index: int, inputs: Sequence[Held]) -> dict[int, Held]:
        """The function's tensors by number, its outputs among them."""
        tensors = self._run(index, inputs, self.outermost, lambda _: False)
        self.read([])
        return tensors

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

    def _run(
        self, index: int, inputs: Sequence[Held], calls: list[Call], is_kept: _IsNeeded
    ) -> dict[int, Held]:
        outline = self._model.outline
        function = outline.functions[index]
        tensors = dict(zip(function.inputs, inputs, strict=True))

        def held(numbers: Sequence[int]) -> list[Held]:
            return [tensors.get(it) or Held.of(outline.functions[index].constants[it]) for it in numbers]

        def is_needed(tensor: Held) -> bool:
            later = [it if isinstance(it, Control) else segments[it] for it in pending]
            numbers = [*function.outputs, *(number for it in later for number in it.inputs)]
            return is_kept(tensor) or any(tensors.get(it) is tensor for it in numbers)

        pending, segments = [*reversed(function.stages)], outline.segments
        while pending:
            stage = pending.pop()
            if isinstance(stage, Control):
                results = self._control(stage, held(stage.inputs), is_needed)
                tensors.update(zip(stage.outputs, results, strict=True))
            elif stage.role == "constants":
                tensors.update(zip(segments[stage].outputs, self._constants(stage), strict=True))
            elif (computed := self._segment(stage, held(segments[stage].inputs), is_needed)) is not None:
                tensors |= computed
                calls.append(self.calls[stage])
            else:
                outline = self._model.outline
                segments = {**segments, **outline.segments}
                pending += reversed(outline.functions[index].pieces_of(stage))
        return tensors | dict(zip(function.outputs, held(function.outputs), strict=True))

    def _constants(self, span: Span) -> list[Held]:
        """They are placed once, and never overwritten."""
        if span not in self._model.constants:
            call = self._model.call_for(span, (), None)
            assert call is not None
            results = self._start(call, (), lambda _: True)
            self._model.constants[span] = [Held(it.type, it.place) for it in results]
        return self._model.constants[span]

    def _call(self, index: int, inputs: Sequence[Held], is_needed: _IsNeeded) -> list[Held]:
        tensors = self._run(index, inputs, [], is_needed)
        return [tensors[it] for it in self._model.outline.functions[index].outputs]

    def _control(self, operation: Control, inputs: list[Held], is_needed: _IsNeeded) -> list[Held]:
        control = operation.action
        try:
            if isinstance(control, Branches):
                branch = control.chosen(decision_of(self._contents(inputs[0])))
                return self._call(branch, inputs[1:], is_needed)
            while decision_of(self._contents(self._call(control.condition, inputs, lambda _: True)[0])):
                inputs = self._call(control.body, inputs, is_needed)
            return inputs
        except ShapeError as error:
            raise ShapeError(f"operator {operation.label}: {error}") from error

    def _segment(self, span: Span, inputs: Sequence[Held], is_needed: _IsNeeded) -> dict[int, Held] | None:
        """None if it has been cut."""
        shapes = tuple([it.type.shape for it in inputs])
        if (call := self._model.call_for(span, shapes, lambda it: self._contents(inputs[it]))) is None:
            return None
        self.calls[span] = call
        arrays = [it.contents for it in inputs if it.contents is not None]
        if len(arrays) == len(inputs) and not self._unchecked and call.executable.suits_caller(call.plan):
            computed = call.executable.run(call.plan, arrays)
            results = [
                Held(it, None, array, True)
                for it, array in zip(call.plan.output_types, computed, strict=True)
            ]
        else:
            results = self._start(call, inputs, is_needed)
        return dict(zip(call.graph.output_indices, results, strict=True))

    def _start(self, call: Call, inputs: Sequence[Held], is_needed: _IsNeeded) -> list[Held]:
        allocate = self._engine.pool.allocate
        sources, reused = [it.on_device(self._engine) for it in inputs], {}
        for position, output in call.executable.overwritten.items():
            tensor = inputs[position]
            if not tensor.is_scratch or inputs.count(tensor) > 1 or is_needed(tensor):
                sources[position] = self._copy_of(sources[position], tensor.type.nbytes)
            reused[output] = sources[position]
        described = call.plan.output_types
        places = [reused.get(at) or (allocate(it.nbytes), 0) for at, it in enumerate(described)]
        reports = [(it, (allocate(it.type.nbytes), 0)) for it in call.plan.faults]
        call.executable.start(call.plan, sources, [*places, *(place for _, place in reports)])
        self._unchecked += reports
        return [Held(*it, is_scratch=True) for it in zip(described, places, strict=True)]

    def _copy_of(self, source: Place, nbytes: int) -> Place:
        engine = self._engine
        start, place = engine.begin([source]), (engine.pool.allocate(nbytes), 0)
        engine.copy(*place, *source, nbytes)
        engine.end(start, [place])
        return place

    def _contents(self, tensor: Held) -> Array:
        if tensor.contents is None:
            (tensor.contents,) = self.read([tensor])
        elif self._unchecked:
            self.read([])
        return tensor.contents
