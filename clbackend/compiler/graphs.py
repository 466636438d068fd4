"""A checked module, and its graph for any input shapes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

from clbackend import limits
from clbackend.compiler.arena import lifetimes_of, peak_bytes
from clbackend.compiler.folding import FoldedConstants
from clbackend.compiler.inference import ACTIVATION_SHAPES, Inference, UnsupportedModelError
from clbackend.compiler.known_contents import InputsNeeded
from clbackend.compiler.schedule import Graph
from clbackend.compiler.shape_arithmetic import Elements
from clbackend.errors import Error, ShapeError
from clbackend.ir.module import Module
from clbackend.ir.sizes import example_of, is_free
from clbackend.ir.state import State, Variables
from clbackend.ir.values import Shape, TensorType


class Graphs:
    """Making one raises `UnsupportedModelError`, with all the reasons, if the module cannot run."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.variables = Variables()
        # By function: the graph for the input shapes that the file stores. It is absent where those are
        # mere placeholders, or where shapes follow from the contents of inputs.
        self.stored: dict[int, Graph] = {}
        # By function: the positions of the inputs that shapes were found to follow from.
        self.shape_inputs = dict.fromkeys(module.functions, frozenset[int]())
        self._folded = FoldedConstants(module.stored_bytes)

        problems = list(module.refusals)
        for index in module.functions:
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
        """Raises `InputsNeeded` unless `contents` has all that shapes follow from."""
        is_static = not any(is_free(it) for shape in shapes for it in shape)
        if is_static and index in self.stored and tuple(shapes) == self.module.functions[index].stored_shapes:
            return self.stored[index]
        variables = Variables(self.variables)  # A pass that fails must not decide the type of a variable.
        try:
            graph = Inference(self.module.functions[index], variables, self._folded).graph(shapes, contents)
        except InputsNeeded as needed:
            self.shape_inputs[index] |= needed.positions
            raise
        check_memory(_peak_bytes(graph) + sum(state.type.nbytes for state in variables.values()))
        self.variables = variables
        return graph

    def stored_type(self, index: int, tensor: int) -> TensorType:
        """Inferred where the stored input shapes allow, and otherwise as declared."""
        declared = self.module.functions[index].tensors[tensor]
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
        function = self.module.functions[index]
        try:
            self.stored[index] = self.infer(index, function.stored_shapes, {})
        except InputsNeeded:
            self._check_shape_arithmetic(index)
        except ShapeError:
            if not any(function.tensors[it].free_axes for it in function.inputs):
                raise

    def _check_shape_arithmetic(self, index: int) -> None:
        """Refuse now what no contents could mend: an operator that the host cannot evaluate."""
        function = self.module.functions[index]
        ones = {
            it: [1] * self.stored_type(index, function.inputs[it]).size for it in self.shape_inputs[index]
        }
        inference = Inference(function, Variables(self.variables), self._folded)
        with suppress(Error, InputsNeeded):
            inference.graph(function.stored_shapes, ones)
        if problems := [problem for problem in inference.problems if ACTIVATION_SHAPES in problem]:
            raise UnsupportedModelError(problems)


def check_memory(nbytes: int) -> None:
    limits.check_limit("the model", nbytes, "bytes of activations and state", limits.MAX_MEMORY_BYTES)


def _peak_bytes(graph: Graph) -> int:
    """The largest set of activations that are live together, before any pass has run."""
    uses = [graph.inputs, *((*node.inputs, *node.outputs) for node in graph.nodes), graph.outputs]
    spans = lifetimes_of(
        [it for it in use if it and not (it.is_constant or isinstance(it, State))] for use in uses
    )
    return peak_bytes(list(spans.values()), [example_of(it.type.nbytes) for it in spans])
