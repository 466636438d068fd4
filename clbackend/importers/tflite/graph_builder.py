"""From a file's subgraph to a Graph with every shape inferred and every constant folded."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from clbackend import limits
from clbackend.compiler.folding import Folder
from clbackend.compiler.schedule import Graph
from clbackend.errors import Error, ModelError, UnsupportedError
from clbackend.importers.tflite.model_file import FileOperator, FileTensor, ModelFile
from clbackend.importers.tflite.node import Application, FileNode
from clbackend.importers.tflite.operators import READERS
from clbackend.importers.tflite.structure import label_of
from clbackend.importers.tflite.support import STATE_OPERATORS, UnsupportedModelError, can_hold, is_supported
from clbackend.importers.tflite.variables import Handle, Variables
from clbackend.ir.quant import fitted
from clbackend.ir.values import Array, Shape, TensorType, Value
from clbackend.ops.movement.variables import AssignVariable, ReadVariable
from clbackend.ops.operator import Node, check_indexable

ACTIVATION_SHAPES = "shapes computed from activations"


class InputsNeeded(Exception):
    """A shape follows from the contents of the model inputs at `positions`: build again, with those known."""

    def __init__(self, positions: frozenset[int]) -> None:
        self.positions = positions


class _Unknowable(Exception):
    """An operator cannot be checked, because of a problem that is already on the list."""


class GraphBuilder:
    """Builds one subgraph once, for one set of input shapes."""

    def __init__(
        self, file: ModelFile, index: int, variables: Variables, folder: Folder, *, runs_once: bool = False
    ) -> None:
        self.values: dict[int, Value] = {}  # By the file's tensor index.
        self.problems: list[str] = []
        self._index, self._subgraph = index, file.subgraphs[index]
        self._variables, self._runs_once = variables, runs_once
        self._folder = folder
        self._nodes: list[Node] = []
        self._handles: dict[int, Handle] = {}
        # For a value that follows from small integer inputs alone, the positions of those inputs.
        self._origins: dict[Value, frozenset[int]] = {}
        # What comes after an operator that cannot run. The file's word is taken for the types of these.
        self._assumed: set[Value] = set()

    def build(self, shapes: Sequence[Shape], known: Mapping[int, Array]) -> Graph:
        """`known` has the contents of some inputs, by position. Those are constants in the graph."""
        for position, (index, shape) in enumerate(zip(self._subgraph.inputs, shapes, strict=True)):
            self._add_input(position, index, shape, known.get(position))
        for position, operator in enumerate(self._subgraph.operators):
            self._try_to_add(operator, label_of(position, operator))
        if self.problems or self._assumed or not self._is_complete():
            raise UnsupportedModelError(self.problems)
        inputs = [value for index in self._subgraph.inputs if (value := self.values[index]).data is None]
        return Graph(self._nodes, inputs, [self._value(index) for index in self._subgraph.outputs])

    def _is_complete(self) -> bool:
        ends = (*self._subgraph.inputs, *self._subgraph.outputs)
        return all(self._subgraph.tensors[index].dtype is not None for index in ends)

    def _add_input(self, position: int, index: int, shape: Shape, contents: Array | None) -> None:
        tensor = self._subgraph.tensors[index]
        if tensor.dtype is not None:
            value = self.values[index] = Value(declared_type(tensor, shape), contents, tensor.name)
            check_indexable(f"input {position}", value.type)
            if value.dtype.kind == "i" and value.quant is None and value.size <= limits.MAX_SHAPE_ELEMENTS:
                self._origins[value] = frozenset([position])

    def _value(self, index: int) -> Value:
        if index not in self.values:
            tensor = self._subgraph.tensors[index]
            declared = declared_type(tensor, tensor.shape)
            if tensor.is_variable:
                self.values[index] = self._variables.tensor(self._index, index, declared, tensor.name)
            elif tensor.data is not None:
                self.values[index] = Value(declared, tensor.data, tensor.name)
            else:
                raise ModelError(f"tensor {index} is read before anything writes it")
        return self.values[index]

    def _try_to_add(self, operator: FileOperator, label: str) -> None:
        """Goes on past whatever is unsupported, so that all of it can be listed at once."""
        operands = [
            self._subgraph.tensors[it] for it in (*operator.inputs, *operator.outputs) if it is not None
        ]
        is_in_doubt = any(it is not None and self.values.get(it) in self._assumed for it in operator.inputs)
        try:
            if not (is_supported(operator) and all(map(can_hold, operands))):
                raise _Unknowable
            self._add(operator, label)
            if not is_in_doubt:
                return
        except _Unknowable:
            pass
        except UnsupportedError as error:
            self.problems.append(f"operator {label}: {error}")
        except (Error, InputsNeeded) as error:
            if not (self.problems or self._assumed):
                if isinstance(error, InputsNeeded):
                    raise
                raise type(error)(f"operator {label}: {error}") from error
        self._assume(operator)

    def _assume(self, operator: FileOperator) -> None:
        for index in operator.outputs:
            tensor = self._subgraph.tensors[index]
            if tensor.dtype is not None:
                declared = Value(TensorType(tensor.shape, tensor.dtype, tensor.quant))
                self._assumed.add(self.values.setdefault(index, declared))

    def _add(self, operator: FileOperator, label: str) -> None:
        is_about_state = operator.name in STATE_OPERATORS
        application = self._read_state_operator(operator) if is_about_state else self._read(operator)
        if application is None:
            return
        node = Node.apply(*application, label)
        if len(node.outputs) != len(operator.outputs):
            raise ModelError(f"it has {len(operator.outputs)} outputs, and should have {len(node.outputs)}")
        for index, value in zip(operator.outputs, node.outputs, strict=True):
            tensor = self._subgraph.tensors[index]
            declared = declared_type(tensor, value.shape)
            if declared.dtype != value.dtype:
                raise UnsupportedError(f"it gives {value.dtype}, but the file asks for {declared.dtype}")
            value.type, value.name = replace(value.type, quant=declared.quant), tensor.name
            self.values[index] = value
        if not self._folder.fold(node):
            self._nodes.append(node)
            unknown = [it for it in node.inputs if it is not None and it.data is None]
            if unknown and all(it in self._origins for it in unknown):
                origins = frozenset[int]().union(*(self._origins[it] for it in unknown))
                self._origins.update(dict.fromkeys(node.outputs, origins))

    def _read(self, operator: FileOperator) -> Application:
        if not operator.outputs:
            raise ModelError("it has no output")
        inputs = [None if index is None else self._value(index) for index in operator.inputs]
        outputs, intermediates = (
            [self._subgraph.tensors[it] for it in of] for of in (operator.outputs, operator.intermediates)
        )

        def contents_of(position: int) -> Array:
            value = inputs[position]
            if value is not None and value.data is not None:
                return value.data
            if value in self._assumed:
                raise _Unknowable
            if value in self._origins:
                raise InputsNeeded(self._origins[value])
            raise UnsupportedError(f"{ACTIVATION_SHAPES} (input {position})")

        stored = {at: self._subgraph.tensors[it] for at, it in enumerate(operator.inputs) if it is not None}
        block_scales = {at: it.block_scales for at, it in stored.items() if it.block_scales is not None}
        sparse_inputs = [at for at, it in stored.items() if it.is_sparse]
        node = FileNode(operator, inputs, outputs, intermediates, contents_of, block_scales, sparse_inputs)
        application = READERS[operator.name](node)
        node.check_no_surplus()
        return application

    def _read_state_operator(self, operator: FileOperator) -> Application | None:
        """None where nothing is left to do at run time."""
        match operator.name, operator.inputs, operator.outputs:
            case "CALL_ONCE", (), () if "init_subgraph_index" in operator.options:
                return None  # Its subgraph is built apart, and runs whenever the state is reset.
            case "VAR_HANDLE", (), (output,) if self._subgraph.tensors[output].dtype is None:
                options = operator.options
                self._handles[output] = options.get("container", ""), options.get("shared_name", "")
                return None
            case "READ_VARIABLE", (int(handle),), (output,) if handle in self._handles:
                tensor = self._subgraph.tensors[output]
                variable = self._variables.resource(
                    self._handles[handle], declared_type(tensor, tensor.shape)
                )
                return ReadVariable(), [variable]
            case "ASSIGN_VARIABLE", (int(handle), int(source)), () if handle in self._handles:
                x = self._value(source)
                is_first_use = self._handles[handle] not in self._variables.resources
                initial = x.data if self._runs_once and is_first_use else None
                variable = self._variables.resource(self._handles[handle], x.type, initial)
                return (AssignVariable(), [variable, x]) if initial is None else None
        raise ModelError(
            f"inputs {list(operator.inputs)} and outputs {list(operator.outputs)} do not suit it"
        )


def declared_type(tensor: FileTensor, shape: Shape) -> TensorType:
    if tensor.dtype is None:
        raise UnsupportedError(f"a tensor of type {tensor.type_name} cannot be used here")
    return TensorType(
        shape, tensor.dtype, tensor.quant and fitted(tensor.quant, shape, tensor.dtype, "tensor")
    )
