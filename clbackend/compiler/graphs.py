"""A checked module: its outline, and each segment's graph for any input shapes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from clbackend import limits
from clbackend.compiler.folding import FoldedConstants
from clbackend.compiler.guard import Contents
from clbackend.compiler.inference import Inference, Need, UnsupportedModelError
from clbackend.compiler.placeholders import accepted_shapes, typical_shapes, with_larger_pictures
from clbackend.compiler.rehearsal import Rehearsal
from clbackend.compiler.schedule import Graph
from clbackend.compiler.segments import Segments, declared_free_axes
from clbackend.compiler.stored_limits import check_graph
from clbackend.errors import Error, ShapeError
from clbackend.ir.module import Function, Module
from clbackend.ir.outline import Example, Interface, Outline, Span, TensorOutline
from clbackend.ir.sizes import example_of, is_free
from clbackend.ir.state import Variables
from clbackend.ir.values import Shape


class Graphs:
    """Making one raises `UnsupportedModelError`, with all the reasons, if the module cannot run.

    Given an `outline` that another has found for the same module, it goes on from there, and checks nothing.
    """

    def __init__(self, module: Module, outline: Outline | None = None) -> None:
        self.module = module
        # By function: the graph that checking it gave, for the input shapes that the file stores. It is
        # absent where those are mere placeholders, or where shapes follow from the contents of tensors.
        self.stored: dict[int, Graph] = {}
        self._folded = FoldedConstants(module.stored_bytes)
        self._segments = Segments(module.functions, self._with_folded_constants)
        self._interfaces: dict[int, Interface] = {}
        self._variables = Variables()
        if outline is None:
            self._check_module()
        else:
            self._segments.outlines.update(outline.functions)
            self._segments.segments.update(outline.segments)
            self._interfaces.update(outline.interfaces)
            self._variables = Variables.of(outline.variables.values())

    @property
    def outline(self) -> Outline:
        """As it is now. Later findings do not change it."""
        return Outline(
            dict(self.module.entries),
            tuple(self.module.initializers),
            dict(self._interfaces),
            dict(self._segments.outlines),
            dict(self._segments.segments),
            {key: state.variable for key, state in self._variables.items()},
        )

    def infer(self, span: Span, shapes: Sequence[Shape], contents: Contents) -> Graph | Outline:
        """A segment's graph, or else a newer outline, by which the caller must go instead."""
        segment, variable_count = self._segments.segments.get(span), len(self._variables)
        if segment is None or tuple(contents) != segment.shape_inputs:
            return self.outline
        result = self._infer(span, shapes, contents)
        if isinstance(result, Graph) and len(self._variables) == variable_count:
            return result
        for index, interface in self._interfaces.items():
            if any(example.span == span for example in interface.likely):
                self._interfaces[index] = interface._replace(
                    likely=self._likely(index, interface.typical_shapes, [])
                )
        if span not in self._segments.segments:
            examples = [tuple(map(example_of, shape)) for shape in shapes]
            self._rehearsal().run(span, segment.inputs, examples, segment.free_axes)
        return self.outline

    def examples(self, index: int, shapes: Sequence[Shape]) -> list[Example]:
        """A call of each segment that inputs of those shapes may reach. This may change the outline."""
        problems: list[str] = []
        examples = self._examples(index, shapes, problems)
        if problems:
            raise UnsupportedModelError(problems)
        return examples

    def likely_graphs(self, index: int, shapes: Sequence[Shape] | None = None) -> list[Graph]:
        """The function's graph, or one for each segment. By default, for the shapes that the file stores."""
        if shapes is None and (index in self.stored or self._segments.outlines[index].whole):
            return [self.stored[index]] if index in self.stored else []
        examples = self.examples(index, shapes or self.module.functions[index].stored_shapes)
        results = [self._infer(*example) for example in {it.span: it for it in examples}.values()]
        graphs = [it for it in results if isinstance(it, Graph)]
        return graphs if len(graphs) == len(results) else self.likely_graphs(index, shapes)

    def drop_likely(self, span: Span, shapes: Sequence[Shape]) -> None:
        """For a call that was refused. Every later load would read the file only to be refused again."""
        for index, interface in self._interfaces.items():
            kept = (it for it in interface.likely if (it.span, it.shapes) != (span, tuple(shapes)))
            self._interfaces[index] = interface._replace(likely=tuple(kept))

    def release_constants(self) -> None:
        """Give back the host memory that reading and folding constants have taken."""
        self._folded.release()
        self.module.release_pages()

    def _check_module(self) -> None:
        problems = list(self.module.refusals)
        for index in dict.fromkeys((*self.module.initializers, *self.module.callable_functions)):
            try:
                self._check(index, problems)
            except UnsupportedModelError as error:
                problems += error.problems
            except Error:
                if not problems:
                    raise
        if problems:
            raise UnsupportedModelError(problems)

    def _check(self, index: int, problems: list[str]) -> None:
        function = self.module.functions[index]
        whole, free = self._segments.add_whole(index), declared_free_axes(function)
        typical = typical_shapes(function.stored_shapes, free)
        try:
            graph = self._infer(whole, function.stored_shapes, {})
            if isinstance(graph, Graph):
                self.stored[index] = graph
        except ShapeError:
            if not free:
                raise
            typical = accepted_shapes(partial(self._infer, whole), typical, free)
        typical = with_larger_pictures(partial(self._infer, whole), typical, free)
        likely = self._likely(index, typical, problems)
        if not problems:
            tensors = {it: self._described(index, it) for it in (*function.inputs, *function.outputs)}
            self._interfaces[index] = Interface(
                tensors, function.stored_shapes, typical, index in self.stored, likely
            )

    def _described(self, index: int, number: int) -> TensorOutline:
        declared = self.module.functions[index].tensors[number]
        graph = self.stored.get(index)
        described = graph.values[number].type if graph else declared.type_with(declared.shape)
        return TensorOutline(declared.name, described, declared.free_axes, declared.has_rank)

    def _likely(self, index: int, typical: tuple[Shape, ...], problems: list[str]) -> tuple[Example, ...]:
        """The calls for typical lengths, where the stored ones are placeholders, and then for those."""
        stored = self.module.functions[index].stored_shapes
        examples = self._examples(index, stored, problems)  # First, since they decide the variables' types.
        if typical != stored:
            examples = [*self._examples(index, typical, problems), *examples]
        return tuple(examples)

    def _examples(self, index: int, shapes: Sequence[Shape], problems: list[str]) -> list[Example]:
        if (whole := self._segments.outlines[index].whole) and not self._segments.segments[
            whole
        ].shape_inputs:
            return [Example(whole, tuple(shapes), {})]
        function, rehearsal = self.module.functions[index], self._rehearsal()
        whole = Span(index, 0, len(function.operations), "whole")
        rehearsal.run(whole, function.inputs, shapes, declared_free_axes(function))
        problems += rehearsal.problems
        return rehearsal.examples

    def _rehearsal(self) -> Rehearsal:
        return Rehearsal(self.module.functions, self._segments, self._infer)

    def _infer(self, span: Span, shapes: Sequence[Shape], contents: Contents) -> Graph | Outline:
        function = self._segments.function_of(span)
        is_static = not any(is_free(length) for shape in shapes for length in shape)
        stored = self.stored.get(span.function) if span.role == "whole" else None
        if stored and is_static and tuple(shapes) == function.stored_shapes:
            return stored
        variables = Variables(self._variables)  # A pass that fails must not decide the type of a variable.
        result = Inference(self.module.functions, variables, self._folded).graph(function, shapes, contents)
        if isinstance(result, Need):
            self._meet(result, span, function)
            return self.outline
        check_graph(result, variables.values())
        self._variables = variables
        return result

    def _meet(self, need: Need, span: Span, segment: Function) -> None:
        operation = segment.operations[need.position]
        if need.inputs:
            self._segments.add_shape_inputs(span, need.inputs)
        elif need.position or operation.is_control:
            self._segments.cut(span, span.start + need.position)
        else:
            problem = (
                f"a variable, or a tensor of over {limits.MAX_SHAPE_ELEMENTS} elements, decides its shape"
            )
            raise UnsupportedModelError([f"operator {operation.label}: {problem}"])

    def _with_folded_constants(self, function: Function) -> Function:
        return Inference(self.module.functions, Variables(), self._folded).with_folded_constants(function)
