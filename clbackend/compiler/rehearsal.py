"""Going through a function's stages with no data, to find each segment's free lengths and likely calls."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from clbackend.compiler.guard import Contents
from clbackend.compiler.inference import UnsupportedModelError
from clbackend.compiler.schedule import Graph
from clbackend.compiler.segments import Segments
from clbackend.compiler.specialization import with_fixed_lengths, with_free_lengths
from clbackend.errors import Error
from clbackend.ir.module import Branches, Function, Loop
from clbackend.ir.outline import Axis, Control, Example, Outline, Span, Stage
from clbackend.ir.sizes import example_of, is_free
from clbackend.ir.values import TYPICAL_LENGTH, Shape, Value

# A length that grows from 0 is compiled for 0, perhaps for 1, and for the rest.
_TURNS = 3
_MOST_CALLS = 2 * _TURNS  # Of one function, or nested loops would take exponential time.
_MOST_LIKELY_TURNS = 2**16  # A higher limit stands for none.
_FEW_OPERATIONS = 16  # So many cost little to compile for a call that may never come.


class _Sketch(NamedTuple):
    """What is known of a tensor between stages."""

    shape: Shape  # In one likely call.
    free_axes: frozenset[int]
    elements: tuple[Any, ...] | None = None  # Where they follow from shapes.


_Sketches = tuple[_Sketch, ...]


class Rehearsal:
    """Frees the axes of `segments` that it finds to be free. `infer` may cut them on the way."""

    def __init__(
        self,
        functions: Mapping[int, Function],
        segments: Segments,
        infer: Callable[[Span, Sequence[Shape], Contents], Graph | Outline],
    ) -> None:
        self.problems: list[str] = []
        self._functions, self._segments, self._infer = functions, segments, infer
        self._examples: list[Example] = []
        self._calls: defaultdict[int, dict[_Sketches, _Sketches]] = defaultdict(dict)
        self._emptied: dict[tuple[int, int], Shape] = {}  # By function and tensor, if every count is 0.

    @property
    def examples(self) -> list[Example]:
        """Of the segments that the given shapes suit, with ones for any size that the data decides."""
        shape_inputs = {span: segment.shape_inputs for span, segment in self._segments.segments.items()}
        return [it for it in self._examples if shape_inputs.get(it.span) == tuple(it.contents)]

    def run(self, span: Span, inputs: Sequence[int], shapes: Sequence[Shape], free: Collection[Axis]) -> None:
        """A segment, or the stages that it has become."""
        sketches = {
            number: _Sketch(shape, frozenset(axis for at, axis in free if at == position))
            for position, (number, shape) in enumerate(zip(inputs, shapes, strict=True))
        }
        self._stages(span.function, [span], sketches)

    def _stages(self, index: int, stages: Sequence[Stage], sketches: dict[int, _Sketch]) -> None:
        pending = list(reversed(stages))
        while pending:
            stage = pending.pop()
            if isinstance(stage, Control):
                results = self._control(stage.action, self._sketches(index, stage.inputs, sketches))
                sketches.update(zip(stage.outputs, results, strict=True))
            elif stage not in self._segments.segments:
                pending += reversed(self._segments.outlines[index].pieces_of(stage))
            elif not self._segment(stage, sketches):
                pending.append(stage)

    def _sketches(self, index: int, numbers: Sequence[int], sketches: Mapping[int, _Sketch]) -> _Sketches:
        """What the file declares stands in for what could not be inferred."""

        def unlisted(number: int) -> _Sketch:
            if (constant := self._segments.outlines[index].constants.get(number)) is not None:
                return _Sketch(constant.shape, frozenset(), tuple(constant.ravel().tolist()))
            declared = self._functions[index].tensors[number]
            return _Sketch(declared.shape, frozenset(declared.free_axes))

        return tuple(sketches.get(number) or unlisted(number) for number in numbers)

    def _control(self, action: Loop | Branches, given: _Sketches) -> _Sketches:
        if isinstance(action, Branches):
            return reduce(_merged, (self._call(branch, given[1:]) for branch in action.functions))
        carried, rows = given[action.carried], given[action.stacked]
        turns = _likely_turns(action, carried)
        for _ in range(_TURNS):
            results = self._call(action.body, carried)
            carried, rows = _merged(carried, results[action.carried]), results[action.stacked]
        stacks = (
            _Sketch((turns, *row.shape), frozenset({0, *(axis + 1 for axis in row.free_axes)}))
            for row in rows
        )
        return *carried, *stacks

    def _call(self, index: int, given: _Sketches) -> _Sketches:
        calls, outline = self._calls[index], self._segments.outlines[index]
        if given not in calls:
            if len(calls) == _MOST_CALLS:
                return next(reversed(calls.values()))
            sketches = dict(zip(outline.inputs, given, strict=True))
            self._stages(index, outline.stages, sketches)
            calls[given] = self._sketches(index, outline.outputs, sketches)
        return calls[given]

    def _segment(self, span: Span, sketches: dict[int, _Sketch]) -> bool:
        """Adds the sketches of its outputs. False if it has changed instead, and must be tried again."""
        segment = self._segments.segments[span]
        given = self._sketches(span.function, segment.inputs, sketches)
        self._segments.free(span, [(at, axis) for at, it in enumerate(given) for axis in it.free_axes])
        tensors = self._functions[span.function].tensors
        contents = {
            at: given[at].elements
            or tuple(np.ones(math.prod(given[at].shape), tensors[segment.inputs[at]].dtype).tolist())
            for at in segment.shape_inputs
        }
        example = Example(span, tuple(it.shape for it in given), contents)
        try:
            graph = self._graph(example)
        except UnsupportedModelError as error:
            self.problems += error.problems
            return True
        except Error:
            return True  # Only real sizes can tell.
        if isinstance(graph, Outline):
            return False
        sketches.update(zip(segment.outputs, (_sketch_of(it, graph) for it in graph.outputs), strict=True))
        counts = [at for at in segment.shape_inputs if not (given[at].elements or given[at].shape)]
        for likely in (self._with_nothing_counted(example, counts), example):
            if likely and likely not in self._examples:
                self._examples.append(likely)
        return True

    def _with_nothing_counted(self, example: Example, counts: Sequence[int]) -> Example | None:
        """A mask often selects nothing, and empty tensors need a compilation of their own."""
        span, segment = example.span, self._segments.segments[example.span]
        inputs = zip(segment.inputs, example.shapes, strict=True)
        shapes = tuple(self._emptied.get((span.function, number), shape) for number, shape in inputs)
        empty = Example(span, shapes, {**example.contents, **dict.fromkeys(counts, (0,))})
        if empty == example or span.role != "part" or span.stop - span.start > _FEW_OPERATIONS:
            return None
        with suppress(Error):
            if isinstance(graph := self._graph(empty), Graph):
                for number, value in zip(segment.outputs, graph.outputs, strict=True):
                    if not example_of(value.size):
                        self._emptied[span.function, number] = tuple(map(example_of, value.shape))
                return empty
        return None

    def _graph(self, example: Example) -> Graph | Outline:
        infer, free = partial(self._infer, example.span), self._segments.segments[example.span].free_axes
        made = None
        if free or example.contents:
            with suppress(Exception):  # Fixed lengths say what is wrong, and compiling reports the rest.
                made = with_free_lengths(infer, example.shapes, example.contents, free)
        made = made or with_fixed_lengths(infer, example.shapes, example.contents)
        return made if isinstance(made, Outline) else made.graph


def _sketch_of(value: Value, graph: Graph) -> _Sketch:
    """A length of 0 is always compiled as a fixed one, and so hides whether it is free."""
    free_axes = frozenset(axis for axis, length in enumerate(value.shape) if is_free(length) or not length)
    elements = graph.known.get(value)
    return _Sketch(
        tuple(map(example_of, value.shape)),
        free_axes,
        None if elements is None else tuple(map(example_of, elements)),
    )


def _likely_turns(loop: Loop, carried: _Sketches) -> int:
    """A stack often meets a tensor of the length that gave the limit, and then must be as long."""
    limit = None if loop.limit is None else carried[loop.limit].elements
    return limit[0] if limit and 0 < limit[0] <= _MOST_LIKELY_TURNS else TYPICAL_LENGTH


def _merged(earlier: _Sketches, later: _Sketches) -> _Sketches:
    """For tensors that may be either. An axis in which they differ is free."""
    merged = []
    for old, new in zip(earlier, later, strict=True):
        free_axes = new.free_axes
        if len(old.shape) == len(new.shape):
            free_axes |= old.free_axes | {axis for axis, it in enumerate(new.shape) if it != old.shape[axis]}
        merged.append(_Sketch(new.shape, free_axes, new.elements if new.elements == old.elements else None))
    return tuple(merged)
