"""A checked model file, from which graphs are built for any input shapes. Needs no device."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from clbackend import limits
from clbackend.compiler.folding import Folder
from clbackend.compiler.schedule import Graph
from clbackend.errors import Error, ShapeError
from clbackend.importers.tflite import structure
from clbackend.importers.tflite.graph_builder import ACTIVATION_SHAPES, GraphBuilder, InputsNeeded
from clbackend.importers.tflite.model_file import ModelFile
from clbackend.importers.tflite.support import UnsupportedModelError, unsupported_names
from clbackend.importers.tflite.variables import Variables
from clbackend.ir.values import Array, Shape, Value
from clbackend.kernels.work import State


@dataclass(frozen=True)
class BuiltGraph:
    graph: Graph
    values: Mapping[int, Value]  # By the file's tensor index.
    output_indices: Sequence[int]  # The file's index of each of the graph's outputs.

    def with_every_tensor(self) -> BuiltGraph:
        """The same, with every inner tensor as a further output, which no pass will optimize away."""
        inner = {value for node in self.graph.nodes for value in node.outputs} - set(self.graph.outputs)
        indices = [*self.output_indices, *(index for index, value in self.values.items() if value in inner)]
        return BuiltGraph(
            replace(self.graph, outputs=[self.values[it] for it in indices]), self.values, indices
        )


class Network:
    """Making one raises `UnsupportedModelError`, with all the reasons, if the model cannot run."""

    def __init__(self, file: ModelFile) -> None:
        self.file = file
        self.variables = Variables()
        # What CALL_ONCE does beyond giving variables constant contents.
        self.initializers: list[Graph] = []
        # By subgraph: the graph for the input shapes that the file stores. It is absent where those are
        # mere placeholders, or where shapes follow from the contents of inputs.
        self.stored: dict[int, BuiltGraph] = {}
        # By subgraph: the positions of the inputs that shapes were found to follow from.
        self.shape_inputs: dict[int, frozenset[int]] = {}

        problems = unsupported_names(file)
        if not problems:
            structure.check_structure(file)
        steps = (
            [] if problems else [(self._add_initializer, it) for it in structure.initializer_subgraphs(file)]
        )
        steps += [(self._add_entry, it) for it in structure.entry_subgraphs(file)]
        folder = Folder(len(file.content))  # One allowance, however many subgraphs there are.
        for add, index in steps:
            try:
                add(index, folder)
            except UnsupportedModelError as error:
                problems += error.problems
            except Error:
                if not problems:
                    raise
        if problems:
            raise UnsupportedModelError(problems)

    def build(self, index: int, shapes: Sequence[Shape], known: Mapping[int, Array]) -> BuiltGraph:
        """The graph of a subgraph. Raises `InputsNeeded` unless `known` has all that shapes follow from."""
        return self._build(index, shapes, known, Folder(len(self.file.content)))

    def stored_shapes(self, index: int) -> tuple[Shape, ...]:
        subgraph = self.file.subgraphs[index]
        return tuple(subgraph.tensors[it].shape for it in subgraph.inputs)

    def _build(
        self,
        index: int,
        shapes: Sequence[Shape],
        known: Mapping[int, Array],
        folder: Folder,
        runs_once: bool = False,
    ) -> BuiltGraph:
        variables = self.variables.copy()  # A build that fails must not decide the type of a variable.
        builder = GraphBuilder(self.file, index, variables, folder, runs_once=runs_once)
        try:
            graph = builder.build(shapes, known)
        except InputsNeeded as needed:
            self.shape_inputs[index] |= needed.positions
            raise
        size = _peak_bytes(graph) + sum(state.type.nbytes for state in variables.states)
        limits.check_limit("the model", size, "bytes of activations and state", limits.MAX_MEMORY_BYTES)
        self.variables = variables
        return BuiltGraph(graph, builder.values, self.file.subgraphs[index].outputs)

    def _add_initializer(self, index: int, folder: Folder) -> None:
        graph = self._build(index, (), {}, folder, runs_once=True).graph
        if graph.nodes:
            self.initializers.append(graph)

    def _add_entry(self, index: int, folder: Folder) -> None:
        self.shape_inputs[index] = frozenset()
        subgraph = self.file.subgraphs[index]
        try:
            self.stored[index] = self._build(index, self.stored_shapes(index), {}, folder)
        except InputsNeeded:
            self._check_shape_arithmetic(index, folder)
        except ShapeError:
            if not any(-1 in subgraph.tensors[it].shape_signature for it in subgraph.inputs):
                raise

    def _check_shape_arithmetic(self, index: int, folder: Folder) -> None:
        """Refuse now what no contents could mend: an operator that the host cannot evaluate."""
        subgraph = self.file.subgraphs[index]
        tensors = {it: subgraph.tensors[subgraph.inputs[it]] for it in self.shape_inputs[index]}
        ones = {position: np.ones(tensor.shape, tensor.dtype) for position, tensor in tensors.items()}
        builder = GraphBuilder(self.file, index, self.variables.copy(), folder)
        with suppress(Error, InputsNeeded):
            builder.build(self.stored_shapes(index), ones)
        if problems := [problem for problem in builder.problems if ACTIVATION_SHAPES in problem]:
            raise UnsupportedModelError(problems)


def find_unsupported(file: ModelFile) -> list[str]:
    """Everything that keeps the model from running; empty if nothing does."""
    try:
        Network(file)
    except UnsupportedModelError as error:
        return error.problems
    return []


def _peak_bytes(graph: Graph) -> int:
    """The largest set of activations that are live together, before any pass has run."""
    uses = [graph.inputs, *((*node.inputs, *node.outputs) for node in graph.nodes), graph.outputs]
    lifetimes: dict[Value, tuple[int, int]] = {}
    for time, values in enumerate(uses):
        for value in values:
            if value is not None and value.data is None and not isinstance(value, State):
                lifetimes[value] = lifetimes.get(value, (time,))[0], time
    changes = [0] * (len(uses) + 1)
    for value, (first, last) in lifetimes.items():
        changes[first] += value.type.nbytes
        changes[last + 1] -= value.type.nbytes
    return max(accumulate(changes))
