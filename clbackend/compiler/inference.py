"""From a module's function to a Graph, with every shape inferred and every constant folded."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from clbackend import limits
from clbackend.compiler import small_branches
from clbackend.compiler.folding import FoldedConstants
from clbackend.compiler.known_contents import KnownContents
from clbackend.compiler.schedule import Graph
from clbackend.errors import Error, ModelError, UnsupportedError
from clbackend.ir.free_elements import Elements, as_array
from clbackend.ir.module import Branches, Expansion, Function, Loop, Operation
from clbackend.ir.outline import decision_of
from clbackend.ir.sizes import fixed, is_free
from clbackend.ir.state import State, Variables
from clbackend.ir.values import Shape, TensorType, Value
from clbackend.limits import check_indexable
from clbackend.ops.builder import Builder
from clbackend.ops.movement.reshape import Identity
from clbackend.ops.operator import Node

# The most operations that a loop is unrolled to, since each costs time at load. Others run turn by turn.
MOST_UNROLLED = 2**13
_PROBLEMS_SHOWN = 50


class UnsupportedModelError(UnsupportedError):
    """Everything that keeps a model from running, one entry of `problems` each."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = list(dict.fromkeys(problems))
        super().__init__(self.problems)

    def __str__(self) -> str:
        hidden = len(self.problems) - _PROBLEMS_SHOWN
        listed = "; ".join(self.problems[:_PROBLEMS_SHOWN]) + (f"; and {hidden} more" if hidden > 0 else "")
        if any(it.startswith("custom operator") for it in self.problems):
            listed += (
                ". A program can define a custom operator with clb.custom_operator, before it loads the model"
            )
        return f"the model needs what is not supported: {listed}"


class Need(NamedTuple):
    """The operation at `position` needs a condition or a size that follows from the contents of tensors."""

    position: int
    inputs: frozenset[int]  # The positions of the inputs that give it. With none, only the device can.


class _Unknown(Exception):
    """Ends an operation that asks for what is not known. With the `inputs` of a `Need`."""

    def __init__(self, inputs: frozenset[int] = frozenset()) -> None:
        self.inputs = inputs


@dataclass(frozen=True)
class _Frame:
    """One call of a function."""

    function: Function
    values: dict[int, Value]
    prefix: str = ""  # Of labels.


class Inference:
    """One pass over one function, for one set of input shapes. Their lengths may be free.

    Control flow whose conditions are constants is written out: a loop is unrolled, and a branch taken.
    So are small branches whose condition only the device knows.
    """

    def __init__(
        self, functions: Mapping[int, Function], variables: Variables, folded: FoldedConstants
    ) -> None:
        self.variables = variables
        self.problems: list[str] = []
        self.sources: dict[Value, Node] = {}
        self._functions, self._folded = functions, folded
        self._nodes: list[Node] = []
        self._known = KnownContents()
        self._arithmetic: dict[Hashable, list[Value]] = {}  # Known results, by operation and operands.
        # What comes after an operation that cannot run. The declared types are taken on trust for these.
        self._assumed: set[Value] = set()
        self._unrolled = self._most_unrolled = 0

    def graph(
        self, function: Function, shapes: Sequence[Shape], contents: Mapping[int, Elements]
    ) -> Graph | Need:
        """`contents` has the elements of the inputs that decide shapes, by position."""
        frame = _Frame(function, {})
        for position, (number, shape) in enumerate(zip(function.inputs, shapes, strict=True)):
            if (tensor := function.tensors[number]).dtype is not None:
                value = frame.values[number] = Value(tensor.type_with(shape), name=tensor.name)
                check_indexable(f"input {position}", value.type)
                self._known.add_input(position, value, contents.get(position))
        for position, operation in enumerate(function.operations):
            self._most_unrolled = min(self._unrolled + MOST_UNROLLED, limits.MAX_OPERATORS)
            try:
                self._try_to_add(frame, operation)
            except _Unknown as unknown:
                return Need(position, unknown.inputs)
        holds_numbers = all(
            function.tensors[it].dtype is not None for it in (*function.inputs, *function.outputs)
        )
        if self.problems or self._assumed or not holds_numbers:
            raise UnsupportedModelError(self.problems)
        inputs, outputs = (
            [self._value(frame, it) for it in side] for side in (function.inputs, function.outputs)
        )
        evaluated, known = self._known.evaluated(), self._known.plain_elements()
        return Graph(self._nodes, inputs, outputs, frame.values, function.outputs, evaluated, known)

    def with_folded_constants(self, function: Function) -> Function:
        """The same function, but each tensor that follows from constants alone is declared as a constant."""
        tensors = list(function.tensors)
        frame = _Frame(replace(function, tensors=tensors), {})
        for operation in function.operations:
            if operation.is_control or not all(it is None or tensors[it].contents for it in operation.inputs):
                continue
            with suppress(Error, _Unknown):  # The graph of its segment will say what is wrong.
                self._add(frame, operation)
                results = {number: frame.values[number] for number in operation.outputs}
                if all(value.is_constant for value in results.values()):
                    for number, value in results.items():
                        tensors[number] = replace(
                            tensors[number], shape=fixed(value.shape), contents=value.contents
                        )
        return frame.function

    def elements(self, value: Value, keeps_floats_free: bool = False) -> Elements:
        if value in self._assumed:
            raise _Unknown
        if (elements := self._known.elements(value, keeps_floats_free)) is None:
            raise _Unknown(self._known.inputs_needed(value))
        return elements

    def add_node(self, node: Node) -> None:
        self.sources |= dict.fromkeys(node.outputs, node)
        is_static = not (node.operator.has_free_options or any(is_free(it.size) for it in node.outputs))
        if is_static and self._folded.fold(node):
            return
        self._known.add_node(node, not is_static)
        if not node.outputs or not all(it.is_constant for it in node.outputs):
            self._nodes.append(node)

    def _value(self, frame: _Frame, index: int) -> Value:
        if index not in frame.values:
            tensor = frame.function.tensors[index]
            declared = tensor.type_with(tensor.shape)
            if tensor.variable is not None:
                frame.values[index] = self.variables.declare(tensor.variable, declared, tensor.initial)
            elif tensor.contents is not None:
                frame.values[index] = Value(declared, tensor.contents, tensor.name)
            else:
                raise ModelError(f"tensor {index} is read before anything writes it")
        return frame.values[index]

    def _try_to_add(self, frame: _Frame, operation: Operation) -> None:
        """Goes on past whatever is unsupported, so that all of it can be listed at once."""
        is_in_doubt = any(it is not None and frame.values.get(it) in self._assumed for it in operation.inputs)
        try:
            self._add(frame, operation)
            if not is_in_doubt:
                return
        except UnsupportedError as error:
            self.problems.append(f"operator {frame.prefix}{operation.label}: {error}")
        except _Unknown:
            if operation.action is not None and not (self.problems or self._assumed):
                raise
        except Error as error:
            if not (self.problems or self._assumed):
                raise type(error)(f"operator {operation.label}: {error}") from error
        for index in operation.outputs:
            if (tensor := frame.function.tensors[index]).dtype is not None:
                declared = Value(TensorType(tensor.shape, tensor.dtype, tensor.quant))
                self._assumed.add(frame.values.setdefault(index, declared))

    def _add(self, frame: _Frame, operation: Operation) -> None:
        if operation.action is None:
            raise _Unknown
        inputs, label = (
            [None if it is None else self._value(frame, it) for it in operation.inputs],
            frame.prefix + operation.label,
        )
        if isinstance(operation.action, Loop | Branches):
            results = self._written_out(
                operation.action, [self._settled(it, label) for it in inputs if it], label
            )
        else:
            results = self._expanded(operation.action, operation.form, inputs, label)
        frame.values.update(zip(operation.outputs, results, strict=True))

    def _expanded(
        self, expand: Expansion, form: Hashable, inputs: Sequence[Value | None], label: str
    ) -> list[Value]:
        """Each layer of an export repeats the same shape arithmetic, which is most of its operations."""
        operands = self._known.keys_of(inputs) if form else None
        if operands is None:
            return list(expand(Builder(self, label, inputs)))
        if (results := self._arithmetic.get(key := (form, *operands))) is None:
            results = list(expand(Builder(self, label, inputs)))
            if self._known.keys_of(results):
                self._arithmetic[key] = results
        return results

    def _settled(self, value: Value, label: str) -> Value:
        """A callee gets what a variable tensor holds now, and cannot change it."""
        if not isinstance(value, State):
            return value
        self._nodes.append(Node.apply(Identity(), [value], label))
        return self._nodes[-1].outputs[0]

    def _written_out(self, control: Loop | Branches, values: list[Value], label: str) -> list[Value]:
        if isinstance(control, Branches):
            try:
                chosen = control.chosen(self._decision(values[0], control.follows_sizes))
            except _Unknown as unknown:
                if unknown.inputs or self.problems or self._assumed:
                    raise
                return self._all_branches(control, values, label)
            return self._call(chosen, values[1:], label)
        empty, turns = values[control.stacked], []
        while self._decision(values[0]):
            values = self._call(control.body, values[control.carried], label)
            turns.append(values[control.stacked])
        builder = Builder(self, label, ())
        stacks = [
            builder.join([builder.reshape(row, (1, *row.shape)) for row in rows], 0)
            for rows in zip(*turns, strict=True)
        ]
        return [*values[control.carried], *(stacks if turns else empty)]

    def _all_branches(self, control: Branches, values: list[Value], label: str) -> list[Value]:
        """Written out apart first, so that nothing of them stays if the host must steer after all."""
        if any(is_free(it.size) for it in values):
            raise _Unknown
        trial = Inference(self._functions, Variables(self.variables), self._folded)
        trial._most_unrolled = min(small_branches.MOST_OPERATIONS, self._most_unrolled - self._unrolled)
        try:
            results = [trial._call(it, values[1:], label) for it in control.functions]
            if trial.problems or trial._assumed or not small_branches.may_all_run(trial._nodes, results):
                raise _Unknown
            chosen = small_branches.selected(Builder(trial, label, ()), values[0], results)
        except Error as error:  # Only a call that takes the branch may fail for it.
            raise _Unknown from error
        self._unrolled += trial._unrolled
        self.sources |= trial.sources
        for node in trial._nodes:
            self.add_node(node)
        return chosen

    def _decision(self, value: Value, follows_sizes: bool = False) -> int:
        if self.problems or self._assumed:
            raise _Unknown
        if value.is_constant:
            return decision_of(value.data)
        if not follows_sizes:
            raise _Unknown
        return decision_of(as_array(self.elements(value), value))

    def _call(self, index: int, inputs: Sequence[Value], label: str) -> list[Value]:
        function = self._functions[index]
        self._unrolled += len(function.operations) + 1
        if self._unrolled > self._most_unrolled:
            raise _Unknown
        frame = _Frame(function, dict(zip(function.inputs, inputs, strict=True)), f"{label} > ")
        for operation in function.operations:
            self._try_to_add(frame, operation)
        return [self._settled(self._value(frame, it), label) for it in function.outputs]
