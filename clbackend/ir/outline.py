"""All that it takes to run a module, short of compiling it, as plain data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from clbackend.errors import ShapeError
from clbackend.ir.module import Branches, Entry, Loop
from clbackend.ir.state import Variable, VariableKey
from clbackend.ir.values import Array, Shape, TensorType
from clbackend.storable import storable

Axis = tuple[int, int]  # An input's position, and one of its axes.


@storable
class Span(NamedTuple):
    """The name of a segment: a function, and its operations from `start` up to `stop`.

    A "whole" is a function without cuts that callers run. It takes and gives what the function does.
    A "part" is run by the host among others, and may overwrite its inputs.
    "constants" has no operations. It gives the large constants that the next stage or the caller needs.
    """

    function: int
    start: int
    stop: int
    role: Literal["whole", "part", "constants"]


@storable
class Unit(NamedTuple):
    """A segment, and how it is to be compiled."""

    span: Span
    owns_inputs: bool  # Whether it may overwrite them.
    keeps_every_tensor: bool
    # Its inputs and outputs, which are part of its name since they depend on how much could be folded.
    ends: tuple[tuple[int, ...], tuple[int, ...]]


@storable
class Segment(NamedTuple):
    """What is compiled as one. Tensors have the numbers that they have in its function."""

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    lent: tuple[int, ...] = ()  # The positions of the inputs that are needed later, and so must not change.
    free_axes: tuple[Axis, ...] = ()
    shape_inputs: tuple[int, ...] = ()  # The positions of those whose contents decide shapes, ascending.


@storable
class Control(NamedTuple):
    """A loop or a branch that the host steers."""

    position: int  # Among its function's operations.
    label: str
    action: Loop | Branches
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    lent: tuple[int, ...]  # As for a segment. An input that is given twice counts too.


Stage = Span | Control


@storable
class FunctionOutline(NamedTuple):
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    stages: tuple[Stage, ...]
    constants: Mapping[int, Array]  # The small ones that go to control flow, or are outputs.

    @property
    def whole(self) -> Span | None:
        """Its one segment, unless the host has to steer."""
        first = self.stages[0] if self.stages else None
        return first if isinstance(first, Span) and first.role == "whole" else None

    def pieces_of(self, span: Span) -> tuple[Stage, ...]:
        """The stages that have taken the place of a segment which was cut."""
        return tuple(it for it in self.stages if _lies_within(it, span))


@storable
class Example(NamedTuple):
    """A likely call of a segment."""

    span: Span
    shapes: tuple[Shape, ...]
    contents: Mapping[int, tuple[Any, ...]]  # The elements of its shape inputs, by position.


@storable
class TensorOutline(NamedTuple):
    name: str
    type: TensorType  # For the input shapes that the file stores.
    free_axes: tuple[int, ...]
    has_rank: bool


@storable
class Interface(NamedTuple):
    """What a caller sees of a function."""

    tensors: Mapping[int, TensorOutline]  # Its inputs and outputs.
    stored_shapes: tuple[Shape, ...]
    typical_shapes: tuple[Shape, ...]  # With likelier lengths in place of placeholders.
    is_inferred: bool  # Whether the outputs' types follow from the stored ones. Else they are as declared.
    likely: tuple[Example, ...]  # What to compile at load.


@storable
class Outline(NamedTuple):
    """A call may show that more cuts, shape inputs or variables are needed. That makes a new outline."""

    entries: Mapping[str, Entry]
    initializers: tuple[int, ...]
    interfaces: Mapping[int, Interface]  # Of the main function, the entries and the initializers.
    functions: Mapping[int, FunctionOutline]  # Those, and what the host calls for their control flow.
    segments: Mapping[Span, Segment]
    variables: Mapping[VariableKey, Variable]

    @property
    def callable_functions(self) -> list[int]:
        return sorted({0, *(entry.function for entry in self.entries.values())})

    def shape_inputs(self, index: int) -> tuple[int, ...]:
        """Of a function without cuts."""
        whole = self.functions[index].whole
        return self.segments[whole].shape_inputs if whole else ()


def decision_of(contents: Array) -> int:
    if contents.size != 1:
        raise ShapeError(f"a condition must be one element, not shape {contents.shape}")
    return int(contents.item())


def _lies_within(stage: Stage, span: Span) -> bool:
    if isinstance(stage, Control):
        return span.start <= stage.position < span.stop
    return span.start <= stage.start and stage.stop <= span.stop
