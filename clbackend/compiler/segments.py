"""Cutting functions where the host must read a condition or a size from the device."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from clbackend import limits
from clbackend.ir.module import Branches, Function, Loop, Operation
from clbackend.ir.outline import Axis, Control, FunctionOutline, Segment, Span, Stage
from clbackend.ir.values import Array, Value


class Segments:
    """A module's functions as stages. What a segment takes and gives follows from its name alone.

    `fold` gives a function in which every tensor that follows from constants is declared as a constant.
    """

    def __init__(self, functions: Mapping[int, Function], fold: Callable[[Function], Function]) -> None:
        self.outlines: dict[int, FunctionOutline] = {}
        self.segments: dict[Span, Segment] = {}
        self._functions, self._fold = functions, fold
        self._folded: dict[int, Function] = {}

    def add_whole(self, index: int) -> Span:
        """A function that callers run, before any cut."""
        function = self._functions[index]
        span = Span(index, 0, len(function.operations), "whole")
        self.outlines[index] = FunctionOutline(function.inputs, function.outputs, (span,), {})
        self.segments[span] = Segment(function.inputs, function.outputs)
        self.free(span, declared_free_axes(function))
        return span

    def function_of(self, span: Span) -> Function:
        """The segment as a function of its own, with the same tensor numbers."""
        if span.role == "whole":
            return self._functions[span.function]
        function, segment = self._folded_function(span.function), self.segments[span]
        operations = function.operations[span.start : span.stop]
        return Function(function.tensors, operations, segment.inputs, segment.outputs)

    def free(self, span: Span, axes: Collection[Axis]) -> None:
        segment = self.segments[span]
        self.segments[span] = segment._replace(free_axes=tuple(sorted({*segment.free_axes, *axes})))

    def add_shape_inputs(self, span: Span, positions: Collection[int]) -> None:
        segment = self.segments[span]
        self.segments[span] = segment._replace(
            shape_inputs=tuple(sorted({*segment.shape_inputs, *positions}))
        )

    def cut(self, span: Span, position: int) -> None:
        """Before the function's operation at `position`, or around it if it is control flow."""
        index = span.function
        operation = self._functions[index].operations[position]
        del self.segments[span]
        pieces: list[Stage] = [*self._parts(index, span.start, position)]
        if isinstance(operation.action, Loop | Branches):
            pieces += self._constants(index, position, _present(operation.inputs))
            inputs = tuple(_present(operation.inputs))
            lent = _lent(inputs, _read_from(self._functions[index], position + 1))
            pieces.append(
                Control(position, operation.label, operation.action, inputs, operation.outputs, lent)
            )
            for callee in operation.action.functions:
                self._add_callee(callee)
            position += 1
        pieces += self._parts(index, position, span.stop)
        if span.role == "whole":
            pieces += self._constants(index, span.stop, self._functions[index].outputs)
        outline = self.outlines[index]
        at = outline.stages.index(span)
        self.outlines[index] = outline._replace(
            stages=(*outline.stages[:at], *pieces, *outline.stages[at + 1 :])
        )

    def _add_callee(self, index: int) -> None:
        if index not in self.outlines:
            function = self._functions[index]
            end = len(function.operations)
            self.outlines[index] = FunctionOutline(function.inputs, function.outputs, (), {})
            stages = *self._parts(index, 0, end), *self._constants(index, end, function.outputs)
            self.outlines[index] = self.outlines[index]._replace(stages=stages)

    def _parts(self, index: int, start: int, stop: int) -> list[Span]:
        """The segment of those operations, or none if it would have nothing to do.

        It gives what it computes for later stages, and a copy of each variable tensor that the host hands on.
        """
        function = self._folded_function(index)
        tensors, later = function.tensors, function.operations[stop:]
        operations = [it for it in function.operations[start:stop] if not _is_folded(function, it)]
        written = {number for operation in operations for number in operation.outputs}
        inputs = _distinct(
            number
            for number in _inputs_of(operations)
            if not (number in written or tensors[number].contents or tensors[number].variable)
        )
        needed = _read_from(function, stop)
        outputs = [number for number in needed if number in written]
        if not later or later[0].is_control:
            handed_on = _inputs_of(later[:1]) if later else function.outputs
            outputs += [number for number in handed_on if tensors[number].variable]
        if not (operations or outputs):
            return []
        span = Span(index, start, stop, "part")
        self.segments[span] = Segment(inputs, _distinct(outputs), _lent(inputs, needed))
        return [span]

    def _constants(self, index: int, position: int, handed_on: Iterable[int]) -> list[Span]:
        """The small ones among those tensors join the outline. Large ones get a segment."""
        tensors, outline = self._folded_function(index).tensors, self.outlines[index]
        small: dict[int, Array] = {}
        large = []
        for number in handed_on:
            tensor = tensors[number]
            if tensor.contents and math.prod(tensor.shape) <= limits.MAX_SHAPE_ELEMENTS:
                small[number] = Value(tensor.type_with(tensor.shape), tensor.contents).data.copy()
            elif tensor.contents:
                large.append(number)
        self.outlines[index] = outline._replace(constants={**outline.constants, **small})
        if not large:
            return []
        span = Span(index, position, position, "constants")
        self.segments[span] = Segment((), _distinct(large))
        return [span]

    def _folded_function(self, index: int) -> Function:
        if index not in self._folded:
            function = self._functions[index]
            tensors = list(function.tensors)
            for number in function.inputs:  # What the caller gives replaces what the file stores.
                tensors[number] = replace(tensors[number], contents=None)
            self._folded[index] = self._fold(replace(function, tensors=tensors))
        return self._folded[index]


def declared_free_axes(function: Function) -> list[Axis]:
    inputs = [function.tensors[number] for number in function.inputs]
    return [(position, axis) for position, tensor in enumerate(inputs) for axis in tensor.free_axes]


def _is_folded(function: Function, operation: Operation) -> bool:
    return bool(operation.outputs) and all(function.tensors[it].contents for it in operation.outputs)


def _read_from(function: Function, position: int) -> list[int]:
    """The tensors that the operations from there on read, or that the function gives."""
    return [*_inputs_of(function.operations[position:]), *function.outputs]


def _lent(inputs: Sequence[int], needed_later: Iterable[int]) -> tuple[int, ...]:
    uses = Counter([*inputs, *needed_later])
    return tuple(position for position, number in enumerate(inputs) if uses[number] > 1)


def _inputs_of(operations: Sequence[Operation]) -> Iterator[int]:
    for operation in operations:
        yield from _present(operation.inputs)


def _present(numbers: Iterable[int | None]) -> list[int]:
    return [it for it in numbers if it is not None]


def _distinct(numbers: Iterable[int]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(numbers))
