"""What a traced function has called, and the module that does the same."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from clbackend.execution.free_options import with_lengths, without_lengths
from clbackend.execution.model import CompiledModel
from clbackend.ir.constants import Constant
from clbackend.ir.module import Branches, Declaration, Function, Loop, Module, Operation
from clbackend.ir.sizes import fixed
from clbackend.ir.values import INT64, Array, Shape, TensorType, Value
from clbackend.ops.builder import Builder
from clbackend.ops.operator import Operator


class Callee(NamedTuple):
    model: CompiledModel
    function: int


class Step(NamedTuple):
    action: Operator | Callee
    inputs: tuple[int | None, ...]
    outputs: tuple[int, ...]
    lengths: Shape  # Those that `without_lengths` has taken out of the operator's options.


class Varying(NamedTuple):
    """What has differed between the traces of one function. Its module takes that as further inputs."""

    constants: frozenset[int] = frozenset()
    lengths: frozenset[tuple[int, int]] = frozenset()  # A step's position, and one among its lengths.

    def lengths_by_step(self) -> dict[int, list[int]]:
        positions: dict[int, list[int]] = {}
        for step, position in sorted(self.lengths):
            positions.setdefault(step, []).append(position)
        return positions


class Recording:
    """Tensors are known by their position among the `types`."""

    def __init__(self) -> None:
        self.types: list[TensorType] = []
        self.constants: dict[int, Array] = {}
        self.steps: list[Step] = []
        self.inputs: list[int] = []
        self.outputs: list[int] = []

    def add_input(self, described: TensorType) -> int:
        self.inputs.append(self._add(described))
        return self.inputs[-1]

    def add_constant(self, contents: Array) -> int:
        self.constants[number := self._add(TensorType(contents.shape, contents.dtype))] = contents
        return number

    def add_step(
        self, action: Operator | Callee, inputs: Sequence[int | None], types: Sequence[TensorType]
    ) -> tuple[int, ...]:
        action, lengths = without_lengths(action) if isinstance(action, Operator) else (action, ())
        self.steps.append(Step(action, tuple(inputs), tuple(map(self._add, types)), lengths))
        return self.steps[-1].outputs

    @property
    def form(self) -> Hashable:
        """All but its lengths and the contents of its constants."""
        kinds = tuple((len(it.shape), it.dtype, it.quant) for it in self.types)
        steps = tuple(step._replace(lengths=()) for step in self.steps)
        return kinds, steps, tuple(self.inputs), tuple(self.outputs)

    @property
    def models(self) -> list[CompiledModel]:
        return list(
            dict.fromkeys(step.action.model for step in self.steps if isinstance(step.action, Callee))
        )

    def varying_from(self, other: Recording, known: Varying) -> Varying:
        """The other has the same form."""
        constants = [
            number
            for number in self.constants.keys() - known.constants
            if self.types[number] != other.types[number]
            or self.constants[number].tobytes() != other.constants[number].tobytes()
        ]
        lengths = [
            (at, position)
            for at, (ours, theirs) in enumerate(zip(self.steps, other.steps, strict=True))
            for position, length in enumerate(ours.lengths)
            if length != theirs.lengths[position]
        ]
        return Varying(known.constants.union(constants), known.lengths.union(lengths))

    def varying_lengths(self, varying: Varying) -> list[Array]:
        """The last inputs of the module. They count from 0, as the contents of a shape input do."""
        return [
            np.array([self.steps[at].lengths[it] - 1 for it in positions], INT64)
            for at, positions in varying.lengths_by_step().items()
        ]

    def module(self, varying: Varying, free_axes: Mapping[int, Collection[int]]) -> Module:
        return _Linker(self, varying, free_axes).module()

    def _add(self, described: TensorType) -> int:
        self.types.append(replace(described, layout=None) if described.layout else described)
        return len(self.types) - 1


class _Linker:
    """Writes each model's operations out in the main function, so that the passes see no border."""

    def __init__(
        self, recording: Recording, varying: Varying, free_axes: Mapping[int, Collection[int]]
    ) -> None:
        self._recording, self._varying = recording, varying
        self._modules = {model: model.graphs().module for model in recording.models}
        self._function_numbers: dict[Callee, int] = {}  # Of those that the models' control flow calls.
        self._functions: dict[int, Function] = {}
        self._tensors = [
            Declaration("", fixed(it.shape), it.dtype, it.quant, tuple(free_axes.get(number, ())))
            for number, it in enumerate(recording.types)
        ]
        for number in recording.constants.keys() - varying.constants:
            contents = Constant.of(recording.constants[number])
            self._tensors[number] = replace(self._tensors[number], contents=contents)

    def module(self) -> Module:
        recording, operations = self._recording, list[Operation]()
        inputs, varying = (
            [*recording.inputs, *sorted(self._varying.constants)],
            self._varying.lengths_by_step(),
        )
        for at, (action, given, results, lengths) in enumerate(recording.steps):
            if isinstance(action, Callee):
                operations += self._written_out(action, f"{at} model > ", given, results)
                continue
            if positions := varying.get(at, []):
                inputs.append(self._declare(Declaration("", (len(positions),), INT64)))
                given = *given, inputs[-1]
            expansion = partial(_apply, action, lengths, positions)
            operations.append(Operation(f"{at} {action.name}", given, results, expansion))
        main = Function(self._tensors, operations, tuple(inputs), tuple(recording.outputs))
        modules = list(self._modules.values())
        nbytes = sum(it.stored_bytes for it in modules) + sum(
            it.nbytes for it in recording.constants.values()
        )
        return Module({0: main, **self._functions}, {}, (), (), nbytes, partial(_release_pages, modules))

    def _written_out(
        self, callee: Callee, prefix: str, given: Sequence[int | None], results: Sequence[int]
    ) -> Iterator[Operation]:
        function = self._own_copy(callee)
        numbers = dict(enumerate(map(self._declare, function.tensors)))

        def handed_over(sources: Sequence[int | None], targets: Sequence[int]) -> Operation:
            return Operation(prefix, tuple(sources), tuple(targets), _hand_over)

        yield handed_over(given, [numbers[it] for it in function.inputs])
        for operation in function.operations:
            yield Operation(
                prefix + operation.label,
                tuple(None if it is None else numbers[it] for it in operation.inputs),
                tuple(numbers[it] for it in operation.outputs),
                operation.action,
            )
        yield handed_over([numbers[it] for it in function.outputs], results)

    def _own_copy(self, callee: Callee) -> Function:
        """With constants and functions that no other model's are taken for."""
        function, owner = self._modules[callee.model].functions[callee.function], callee.model
        position = list(self._modules).index(owner)
        tensors = [
            replace(it, contents=it.contents and it.contents.within(position)) for it in function.tensors
        ]
        operations = list(function.operations)
        for at, operation in enumerate(operations):
            if isinstance(action := operation.action, Loop):
                action = replace(action, body=self._function_number(Callee(owner, action.body)))
            elif isinstance(action, Branches):
                numbers = tuple(self._function_number(Callee(owner, it)) for it in action.functions)
                action = replace(action, functions=numbers)
            operations[at] = replace(operation, action=action)
        return replace(function, tensors=tensors, operations=operations)

    def _function_number(self, callee: Callee) -> int:
        if callee not in self._function_numbers:
            self._function_numbers[callee] = number = len(self._function_numbers) + 1
            self._functions[number] = self._own_copy(callee)
        return self._function_numbers[callee]

    def _declare(self, tensor: Declaration) -> int:
        self._tensors.append(tensor)
        return len(self._tensors) - 1


def _apply(signs: Operator, lengths: Shape, varying: Sequence[int], builder: Builder) -> Sequence[Value]:
    inputs, given = list(builder.inputs), list(lengths)
    if varying:
        inputs.pop()
        for position, length in zip(varying, builder.sizes(len(inputs)), strict=True):
            given[position] = length + 1
    return builder.apply_many(with_lengths(signs, tuple(given)), *inputs)


def _hand_over(builder: Builder) -> Sequence[Value]:
    return [builder.input(position) for position in range(len(builder.inputs))]


def _release_pages(modules: Sequence[Module]) -> None:
    for module in modules:
        module.release_pages()
