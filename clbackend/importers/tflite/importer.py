"""From a checked file to a Module."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from clbackend import limits
from clbackend.errors import ModelError, UnsupportedError
from clbackend.importers.mapping import release_pages
from clbackend.importers.model_file import ModelFile
from clbackend.importers.tflite import structure
from clbackend.importers.tflite.counted import COUNTED, split_in_two
from clbackend.importers.tflite.file import TfliteFile, TfliteOperator, TfliteSubgraph, TfliteTensor
from clbackend.importers.tflite.generators import restarts
from clbackend.importers.tflite.node import Application, Bind, FileNode, Reader, expansion
from clbackend.importers.tflite.operators import READERS
from clbackend.importers.tflite.resources import STATE_OPERATORS, Handle, Resources
from clbackend.importers.tflite.support import can_hold, is_supported, unsupported_names
from clbackend.ir.module import Action, Branches, Declaration, Entry, Function, Loop, Module, Operation
from clbackend.ir.values import INT8
from clbackend.ops.builder import Builder
from clbackend.ops.movement.reshape import Identity

Handles = tuple[Handle | None, ...]  # For each input or output: the variable that it names, if any.


def import_module(file: ModelFile) -> Module:
    assert isinstance(file, TfliteFile)
    refusals = unsupported_names(file)
    if not refusals:
        structure.check_structure(file)
    initializers = [] if refusals else structure.initializer_subgraphs(file)
    importer = _Importer(file, follows_calls=not refusals)
    for index in (*initializers, *structure.entry_subgraphs(file)):
        importer.functions[index] = importer.function(index, runs_once=index in initializers)[0]
    entries = {name: Entry(it.subgraph, it.inputs, it.outputs) for name, it in file.signatures.items()}
    release = partial(release_pages, file.content)
    return Module(importer.functions, entries, initializers, refusals, len(file.content), release)


@dataclass
class _Draft:
    tensors: list[Declaration] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)

    def declare(self, tensor: Declaration) -> int:
        self.tensors.append(tensor)
        return len(self.tensors) - 1


@dataclass(frozen=True)
class _Scope:
    """A subgraph within a function: the function's own, or a composite's, whose operators join those."""

    draft: _Draft
    subgraph: TfliteSubgraph
    indices: Sequence[int]  # In the function, of each of its tensors.
    resources: Resources
    prefix: str = ""  # Of labels.

    def add(self, label: str, inputs: Sequence[int | None], outputs: Sequence[int], action: Action) -> None:
        ins = tuple(None if it is None else self.indices[it] for it in inputs)
        self.draft.operations.append(Operation(label, ins, tuple(self.indices[it] for it in outputs), action))

    def apply(self, label: str, inputs: Sequence[int | None], outputs: Sequence[int], bind: Bind) -> None:
        declared = [self.draft.tensors[self.indices[it]] for it in outputs]
        self.add(label, inputs, outputs, expansion(bind, declared))

    def numeric(self, tensors: Sequence[int | None]) -> list[int]:
        return [it for it in tensors if it is not None and self.subgraph.tensors[it].type_name != "RESOURCE"]

    def handles(self, tensors: Sequence[int | None]) -> Handles:
        return tuple(None if it is None else self.resources.handles.get(it) for it in tensors)

    def take_handles(self, tensors: Sequence[int], handles: Handles) -> None:
        self.resources.handles |= {it: handle for it, handle in zip(tensors, handles, strict=False) if handle}


class _Importer:
    """A subgraph that control flow calls becomes a function for each set of variables that it is passed."""

    def __init__(self, file: TfliteFile, follows_calls: bool) -> None:
        self.functions: dict[int, Function] = {}
        self._file, self._follows_calls = file, follows_calls
        self._callees: dict[tuple[int, Handles], tuple[int, Handles]] = {}
        self._turns: dict[tuple[int, int], int] = {}  # By the functions of a condition and a body.
        self._operators = self._tensors = 0

    def function(
        self, index: int, handles: Handles | None = None, runs_once: bool = False
    ) -> tuple[Function, Handles]:
        """With `handles` it is a callee, whose resource inputs and outputs are then left out."""
        subgraph, draft = self._file.subgraphs[index], _Draft()
        indices = [draft.declare(_declaration(it, (index, at))) for at, it in enumerate(subgraph.tensors)]
        scope = _Scope(draft, subgraph, indices, Resources(subgraph, runs_once))
        scope.take_handles(subgraph.inputs, handles or ())
        self._add_operators(scope)
        inputs, outputs = (
            it if handles is None else scope.numeric(it) for it in (subgraph.inputs, subgraph.outputs)
        )
        return Function(draft.tensors, draft.operations, tuple(inputs), tuple(outputs)), scope.handles(
            subgraph.outputs
        )

    def _add_operators(self, scope: _Scope) -> None:
        subgraph = scope.subgraph
        self._count(len(subgraph.operators) + 1, len(subgraph.tensors))
        for position, operator in enumerate(subgraph.operators):
            label = scope.prefix + structure.label_of(position, operator)
            used = (subgraph.tensors[it] for it in (*operator.inputs, *operator.outputs) if it is not None)
            is_control = operator.name in structure.CONTROL_FLOW
            if not (is_supported(operator) and all(map(can_hold, used))) or (
                is_control and not self._follows_calls
            ):
                scope.add(label, operator.inputs, operator.outputs, None)
            elif operator.definition:
                from clbackend.importers.tflite.operators.custom import read_custom

                self._add_read(scope, operator, label, read_custom)
            elif operator.name == "STABLEHLO_COMPOSITE":
                self._add_decomposition(scope, operator, label)
            elif is_control:
                self._add_control(scope, operator, label)
            elif operator.name in STATE_OPERATORS:
                scope.apply(label, *scope.resources.translate(operator))
            elif operator.name in COUNTED:
                self._add_counted(scope, operator, label)
            else:
                self._add_read(scope, operator, label, READERS[operator.name])

    def _add_read(self, scope: _Scope, operator: TfliteOperator, label: str, read: Reader) -> None:
        bind = partial(_bind, read, self._file, scope.subgraph, operator)
        scope.apply(label, operator.inputs, operator.outputs, bind)

    def _add_counted(self, scope: _Scope, operator: TfliteOperator, label: str) -> None:
        inputs = [None if index is None else scope.indices[index] for index in operator.inputs]
        outputs = [scope.indices[index] for index in operator.outputs]
        scope.draft.operations += split_in_two(operator.name, label, inputs, outputs, scope.draft.tensors)

    def _add_decomposition(self, outer: _Scope, operator: TfliteOperator, label: str) -> None:
        (index,) = structure.called_by_operator(operator)
        subgraph, draft = self._file.subgraphs[index], outer.draft
        written = {it for inner in subgraph.operators for it in inner.outputs}
        shared = {
            inner: it
            for inner, it in zip(subgraph.outputs, operator.outputs, strict=True)
            if inner in written
        }
        shared |= dict(zip(subgraph.inputs, (it for it in operator.inputs if it is not None), strict=True))
        indices = [
            outer.indices[shared[at]] if at in shared else draft.declare(_declaration(it, (index, at)))
            for at, it in enumerate(subgraph.tensors)
        ]
        scope = _Scope(draft, subgraph, indices, Resources(subgraph, False), f"{label} > ")
        scope.take_handles(subgraph.inputs, outer.handles(operator.inputs))
        self._restart_generators(outer, operator, label)
        self._add_operators(scope)
        outer.take_handles(operator.outputs, scope.handles(subgraph.outputs))
        for inner, it in zip(scope.numeric(subgraph.outputs), outer.numeric(operator.outputs), strict=True):
            if indices[inner] != outer.indices[it]:
                copy = expansion(_identity, [draft.tensors[outer.indices[it]]])
                draft.operations.append(Operation(label, (indices[inner],), (outer.indices[it],), copy))

    def _add_control(self, scope: _Scope, operator: TfliteOperator, label: str) -> None:
        is_loop = operator.name.endswith("WHILE")
        handles = scope.handles(operator.inputs[0 if is_loop else 1 :])
        numbers, results = zip(
            *(self._callee(it, handles) for it in structure.called_by_operator(operator)), strict=True
        )
        if len({handles, results[1]} if is_loop else set(results)) > 1:
            raise UnsupportedError(f"operator {label}: which variable it gives depends on the data")
        scope.take_handles(operator.outputs, results[-1])
        self._restart_generators(scope, operator, label)
        inputs, outputs = scope.numeric(operator.inputs), scope.numeric(operator.outputs)
        if not is_loop:
            scope.add(label, inputs, outputs, Branches(numbers))
            return
        carried = [scope.indices[it] for it in inputs]
        (first,) = self._inline(scope.draft, self.functions[numbers[0]], carried, f"{label} > ")
        loop = Loop(self._with_condition(*numbers), len(carried))
        ends = tuple(scope.indices[it] for it in outputs)
        scope.draft.operations.append(Operation(label, (first, *carried), ends, loop))

    def _with_condition(self, condition: int, body: int) -> int:
        """A function that runs a loop's body and then its condition, so that a turn takes one segment."""
        if (condition, body) not in self._turns:
            draft, function = _Draft(), self.functions[body]
            inputs = [draft.declare(replace(function.tensors[it], contents=None)) for it in function.inputs]
            results = self._inline(draft, function, inputs)
            outputs = *self._inline(draft, self.functions[condition], results), *results
            self._turns[condition, body] = self._add(
                Function(draft.tensors, draft.operations, tuple(inputs), outputs)
            )
        return self._turns[condition, body]

    def _inline(
        self, draft: _Draft, function: Function, inputs: Sequence[int], prefix: str = ""
    ) -> list[int]:
        """Adds a function's operations to the draft, and gives its outputs."""
        self._count(len(function.operations), len(function.tensors))
        given = dict(zip(function.inputs, inputs, strict=True))
        numbers = [
            given[at] if at in given else draft.declare(tensor) for at, tensor in enumerate(function.tensors)
        ]
        for operation in function.operations:
            reads = tuple(None if it is None else numbers[it] for it in operation.inputs)
            writes = tuple(numbers[it] for it in operation.outputs)
            draft.operations.append(Operation(prefix + operation.label, reads, writes, operation.action))
        return [numbers[it] for it in function.outputs]

    def _restart_generators(self, scope: _Scope, caller: TfliteOperator, label: str) -> None:
        for index in structure.called_by_operator(caller):
            for restart in restarts(index, self._file.subgraphs[index]):
                scope.apply(label, (), (), restart)

    def _callee(self, index: int, handles: Handles) -> tuple[int, Handles]:
        if (index, handles) not in self._callees:
            function, results = self.function(index, handles)
            self._callees[index, handles] = self._add(function), results
        return self._callees[index, handles]

    def _add(self, function: Function) -> int:
        number = len(self._file.subgraphs) + len(self._callees) + len(self._turns)
        self.functions[number] = function
        return number

    def _count(self, operators: int, tensors: int) -> None:
        self._operators += operators
        self._tensors += tensors
        owner = "the model, with its calls"
        limits.check_limit(owner, self._operators, "operators", 2 * limits.MAX_OPERATORS)
        limits.check_limit(owner, self._tensors, "tensors", 4 * limits.MAX_TENSORS)


def _declaration(tensor: TfliteTensor, place: tuple[int, int]) -> Declaration:
    free_axes = tuple(axis for axis, length in enumerate(tensor.shape_signature) if length == -1)
    if not tensor.is_variable:
        return Declaration(tensor.name, tensor.shape, tensor.dtype, tensor.quant, free_axes, tensor.contents)
    # The reference starts int8 state at its zero point, but that of every other type at 0.
    quant, initial = tensor.quant, None
    if tensor.dtype == INT8 and quant is not None and quant.axis is None:
        initial = np.broadcast_to(np.int8(quant.zero_point), tensor.shape)
    return Declaration(tensor.name, tensor.shape, tensor.dtype, quant, variable=place, initial=initial)


def _bind(
    read: Reader, file: TfliteFile, subgraph: TfliteSubgraph, operator: TfliteOperator, builder: Builder
) -> Application:
    if not operator.outputs:
        raise ModelError("it has no output")
    node = FileNode(file, subgraph, operator, builder)
    application = read(node)
    node.check_no_surplus()
    return application


def _identity(builder: Builder) -> Application:
    return Identity(), builder.inputs
