"""A checked module, and its graph for any input shapes."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from clbackend import limits
from clbackend.compiler.folding import FoldedConstants
from clbackend.compiler.inference import CutNeeded, Inference, UnsupportedModelError
from clbackend.compiler.known_contents import InputsNeeded
from clbackend.compiler.schedule import Graph
from clbackend.compiler.segments import cut, is_control, whole
from clbackend.compiler.shape_arithmetic import Elements
from clbackend.compiler.stored_limits import check_graph
from clbackend.errors import Error, ShapeError
from clbackend.ir.module import Branches, Function, Loop, Module, Operation
from clbackend.ir.sizes import is_free
from clbackend.ir.state import Variables
from clbackend.ir.values import Shape, TensorType


class WasCut(Exception):
    """The function has just been given `stages`, and runs by those from now on."""


class Example(NamedTuple):
    """A likely call of a segment."""

    function: int
    shapes: tuple[Shape, ...]


class Graphs:
    """Making one raises `UnsupportedModelError`, with all the reasons, if the module cannot run."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.functions = dict(module.functions)  # And their segments, whose numbers are negative.
        self.variables = Variables()
        # By function: the graph for the input shapes that the file stores. It is absent where those are
        # mere placeholders, or where shapes follow from the contents of tensors.
        self.stored: dict[int, Graph] = {}
        # By function: the positions of the inputs that shapes were found to follow from.
        self.shape_inputs: defaultdict[int, frozenset[int]] = defaultdict(frozenset)
        # For a function that the host steers through: its segments, and the control flow between them.
        self.stages: dict[int, Sequence[int | Operation]] = {}
        self._folded = FoldedConstants(module.stored_bytes)

        problems = list(module.refusals)
        for index in (*module.initializers, *module.callable_functions):
            try:
                self._check(index)
            except UnsupportedModelError as error:
                problems += error.problems
            except Error:
                if not problems:
                    raise
        if problems:
            raise UnsupportedModelError(problems)

    def infer(self, index: int, shapes: Sequence[Shape], contents: Mapping[int, Elements]) -> Graph:
        """Raises `InputsNeeded` unless `contents` has all that shapes follow from, or else `WasCut`."""
        is_static = not any(is_free(it) for shape in shapes for it in shape)
        if is_static and index in self.stored and tuple(shapes) == self.functions[index].stored_shapes:
            return self.stored[index]
        variables = Variables(self.variables)  # A pass that fails must not decide the type of a variable.
        try:
            graph = Inference(self.functions, variables, self._folded).graph(index, shapes, contents)
        except InputsNeeded as needed:
            self.shape_inputs[index] |= needed.positions
            raise
        except CutNeeded as needed:
            self._cut(index, needed)
            raise WasCut from None
        check_graph(graph, variables.values())
        self.variables = variables
        return graph

    def stages_of(self, callee: int) -> Sequence[int | Operation]:
        """For a function that control flow calls turn by turn."""
        if callee not in self.stages:
            segment = whole(self.functions[callee])
            self.stages[callee] = [self._add(segment)] if segment.operations or segment.outputs else []
        return self.stages[callee]

    def rehearse(self, index: int, shapes: Sequence[Shape]) -> list[Example]:
        """Go through every stage and branch once, with 1 for each size that the data decides."""
        examples: dict[int, Example] = {}
        problems: list[str] = []
        self._rehearse(
            index, dict(zip(self.functions[index].inputs, shapes, strict=True)), examples, problems
        )
        if problems:
            raise UnsupportedModelError(problems)
        return [it for it in examples.values() if it.function not in self.stages]

    def likely_graphs(self, index: int) -> list[Graph]:
        """For the input shapes that the file stores: the function's graph, or those of its segments."""
        if index in self.stored:
            return [self.stored[index]]
        examples = self.rehearse(index, self.functions[index].stored_shapes) if index in self.stages else []
        return [self.infer(*it, self.ones_for(*it)) for it in examples]

    def ones_for(self, index: int, shapes: Sequence[Shape]) -> dict[int, Elements]:
        function = self.functions[index]
        return {
            it: np.ones(math.prod(shapes[it]), function.tensors[function.inputs[it]].dtype).tolist()
            for it in sorted(self.shape_inputs[index])
        }

    def stored_type(self, index: int, tensor: int) -> TensorType:
        """Inferred where the stored input shapes allow, and otherwise as declared."""
        declared = self.functions[index].tensors[tensor]
        return (
            self.stored[index].values[tensor].type
            if index in self.stored
            else declared.type_with(declared.shape)
        )

    def release_constants(self) -> None:
        """Give back the host memory that reading and folding constants have taken."""
        self._folded.release()
        self.module.release_pages()

    def _check(self, index: int) -> None:
        function = self.functions[index]
        try:
            self.stored[index] = self.infer(index, function.stored_shapes, {})
        except (InputsNeeded, WasCut):
            self.rehearse(index, function.stored_shapes)
        except ShapeError:
            if not any(function.tensors[it].free_axes for it in function.inputs):
                raise

    def _cut(self, index: int, needed: CutNeeded) -> None:
        function = self.functions[index]
        operation = function.operations[needed.position]
        if not (needed.position or is_control(operation)):
            problem = (
                f"a variable, or a tensor of over {limits.MAX_SHAPE_ELEMENTS} elements, decides its shape"
            )
            raise UnsupportedModelError([f"operator {operation.label}: {problem}"])
        stages = cut(function, needed.position, needed.constants)
        self.stages[index] = [it if isinstance(it, Operation) else self._add(it) for it in stages]
        self.shape_inputs.pop(index, None)

    def _add(self, segment: Function) -> int:
        self.functions[number := -len(self.functions)] = segment
        return number

    def _rehearse(
        self, index: int, shapes: dict[int, Shape], examples: dict[int, Example], problems: list[str]
    ) -> None:
        """Adds what it infers to `shapes`, which are by tensor. Declared ones stand in for the rest."""
        tensors = self.functions[index].tensors
        pending: list[int | Operation] = [index]
        while pending:
            stage = pending.pop()
            inputs = stage.inputs if isinstance(stage, Operation) else self.functions[stage].inputs
            given = tuple(shapes.get(it, tensors[it].shape) for it in inputs if it is not None)
            if isinstance(stage, Operation):
                for callee, passed in _callees(stage, given):
                    function, inner = self.functions[callee], {}
                    if callee not in examples:
                        examples[callee], inner = (
                            Example(callee, passed),
                            dict(zip(function.inputs, passed, strict=True)),
                        )
                        self.stages_of(callee)
                        self._rehearse(callee, inner, examples, problems)
                    if len(function.outputs) == len(stage.outputs):
                        shapes |= {
                            it: inner[at]
                            for it, at in zip(stage.outputs, function.outputs, strict=True)
                            if at in inner
                        }
            elif stage in self.stages:
                pending += reversed(self.stages[stage])
            else:
                try:
                    graph = self.infer(stage, given, self.ones_for(stage, given))
                    shapes |= {at: it.shape for at, it in graph.values.items()}
                    examples[stage] = Example(stage, given)
                except (InputsNeeded, WasCut):
                    pending.append(stage)
                except UnsupportedModelError as error:
                    problems += error.problems
                except Error:
                    continue  # Only real sizes can tell.


def _callees(control: Operation, shapes: tuple[Shape, ...]) -> list[tuple[int, tuple[Shape, ...]]]:
    if isinstance(control.action, Loop):
        return [(control.action.condition, shapes), (control.action.body, shapes)]
    assert isinstance(control.action, Branches)
    return [(it, shapes[1:]) for it in control.action.functions]
