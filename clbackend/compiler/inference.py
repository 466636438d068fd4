"""From a module's function to a Graph, with every shape inferred and every constant folded."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from clbackend.compiler.folding import FoldedConstants
from clbackend.compiler.known_contents import InputsNeeded, KnownContents
from clbackend.compiler.schedule import Graph
from clbackend.compiler.shape_arithmetic import Elements, as_array
from clbackend.errors import Error, ModelError, UnsupportedError
from clbackend.ir.module import Function, Operation
from clbackend.ir.sizes import is_free
from clbackend.ir.state import Variables
from clbackend.ir.values import Array, Shape, TensorType, Value
from clbackend.ops.operator import Node, check_indexable

ACTIVATION_SHAPES = "shapes computed from activations"
_PROBLEMS_SHOWN = 50


class UnsupportedModelError(UnsupportedError):
    """Everything that keeps a model from running, one entry of `problems` each."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = list(dict.fromkeys(problems))
        super().__init__(self.problems)

    def __str__(self) -> str:
        hidden = len(self.problems) - _PROBLEMS_SHOWN
        listed = "; ".join(self.problems[:_PROBLEMS_SHOWN]) + (f"; and {hidden} more" if hidden > 0 else "")
        return f"the model needs what is not supported: {listed}"


class _Unknowable(Exception):
    """An operation cannot be checked, because of a problem that is already on the list."""


class _Operands:
    def __init__(self, values: Sequence[Value | None], inference: Inference) -> None:
        self.values, self.variables, self._inference = values, inference.variables, inference
        self.gave_free_sizes = False

    def contents(self, position: int) -> Array:
        value = self.values[position]
        assert value is not None
        return value.data if value.is_constant else as_array(self._inference.elements(value, position), value)

    def sizes(self, position: int) -> tuple[int, ...]:
        value = self.values[position]
        assert value is not None
        elements = (
            value.data.ravel().tolist() if value.is_constant else self._inference.elements(value, position)
        )
        self.gave_free_sizes |= any(map(is_free, elements))
        return tuple(it if is_free(it) else int(it) for it in elements)


class Inference:
    """One pass over one function, for one set of input shapes. Their lengths may be free."""

    def __init__(self, function: Function, variables: Variables, folded: FoldedConstants) -> None:
        self.variables = variables
        self.problems: list[str] = []
        self._function, self._folded = function, folded
        self._values: dict[int, Value] = {}
        self._nodes: list[Node] = []
        self._known = KnownContents()
        # What comes after an operation that cannot run. The declared types are taken on trust for these.
        self._assumed: set[Value] = set()

    def graph(self, shapes: Sequence[Shape], contents: Mapping[int, Elements]) -> Graph:
        """`contents` has the elements of the inputs that decide shapes, by position."""
        function = self._function
        for position, (index, shape) in enumerate(zip(function.inputs, shapes, strict=True)):
            if (tensor := function.tensors[index]).dtype is not None:
                value = self._values[index] = Value(tensor.type_with(shape), name=tensor.name)
                check_indexable(f"input {position}", value.type)
                self._known.add_input(position, value, contents.get(position))
        for operation in function.operations:
            self._try_to_add(operation)
        holds_numbers = all(
            function.tensors[it].dtype is not None for it in (*function.inputs, *function.outputs)
        )
        if self.problems or self._assumed or not holds_numbers:
            raise UnsupportedModelError(self.problems)
        inputs, outputs = ([self._value(it) for it in side] for side in (function.inputs, function.outputs))
        return Graph(self._nodes, inputs, outputs, self._values, self._known.evaluated())

    def elements(self, value: Value, position: int) -> Elements:
        if value in self._assumed:
            raise _Unknowable
        if (elements := self._known.elements(value)) is None:
            raise UnsupportedError(f"{ACTIVATION_SHAPES} (input {position})")
        return elements

    def _value(self, index: int) -> Value:
        if index not in self._values:
            tensor = self._function.tensors[index]
            declared = tensor.type_with(tensor.shape)
            if tensor.variable is not None:
                self._values[index] = self.variables.declare(tensor.variable, declared, tensor.initial)
            elif tensor.contents is not None:
                self._values[index] = Value(declared, tensor.contents, tensor.name)
            else:
                raise ModelError(f"tensor {index} is read before anything writes it")
        return self._values[index]

    def _try_to_add(self, operation: Operation) -> None:
        """Goes on past whatever is unsupported, so that all of it can be listed at once."""
        is_in_doubt = any(it is not None and self._values.get(it) in self._assumed for it in operation.inputs)
        try:
            self._add(operation)
            if not is_in_doubt:
                return
        except _Unknowable:
            pass
        except UnsupportedError as error:
            self.problems.append(f"operator {operation.label}: {error}")
        except (Error, InputsNeeded) as error:
            if not (self.problems or self._assumed):
                if isinstance(error, InputsNeeded):
                    raise
                raise type(error)(f"operator {operation.label}: {error}") from error
        for index in operation.outputs:
            if (tensor := self._function.tensors[index]).dtype is not None:
                declared = Value(TensorType(tensor.shape, tensor.dtype, tensor.quant))
                self._assumed.add(self._values.setdefault(index, declared))

    def _add(self, operation: Operation) -> None:
        if operation.bind is None:
            raise _Unknowable
        operands = _Operands([None if it is None else self._value(it) for it in operation.inputs], self)
        if (application := operation.bind(operands)) is None:
            return
        node = Node.apply(*application, operation.label)
        if len(node.outputs) != len(operation.outputs):
            raise ModelError(f"it has {len(operation.outputs)} outputs, and should have {len(node.outputs)}")
        for index, value in zip(operation.outputs, node.outputs, strict=True):
            tensor = self._function.tensors[index]
            declared = tensor.type_with(value.shape)
            if declared.dtype != value.dtype:
                raise UnsupportedError(f"it gives {value.dtype}, but the file asks for {declared.dtype}")
            value.type, value.name = replace(value.type, quant=declared.quant), tensor.name
            self._values[index] = value
        is_static = not (operands.gave_free_sizes or any(is_free(it.size) for it in node.outputs))
        if is_static and self._folded.fold(node):
            return
        self._known.add_node(node, not is_static)
        if not node.outputs or not all(it.is_constant for it in node.outputs):
            self._nodes.append(node)
