"""From a file's subgraph to a Graph with every shape inferred and every constant folded."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from clbackend.errors import Error, ModelError, UnsupportedError
from clbackend.formats.model_file import FileOperator, FileTensor, Subgraph
from clbackend.formats.node import FileNode
from clbackend.formats.operators import READERS
from clbackend.formats.text import printable
from clbackend.graph.graph import Graph
from clbackend.kernels.steps import State
from clbackend.ops.operator import Node
from clbackend.quant import fitted
from clbackend.values import Array, Shape, TensorType, Value


def build_graph(subgraph: Subgraph, input_shapes: Sequence[Shape]) -> tuple[Graph, Mapping[int, Value]]:
    """The graph, and the value of each of the file's tensors."""
    builder = _Builder(subgraph, input_shapes)
    for position, operator in enumerate(subgraph.operators):
        label = f"{position} {printable(operator.name)}"
        try:
            builder.add(operator, label)
        except Error as error:
            raise type(error)(f"operator {label}: {error}") from error
    inputs, outputs = (
        [builder.value(it) for it in indices] for indices in (subgraph.inputs, subgraph.outputs)
    )
    return Graph(builder.nodes, inputs, outputs), builder.values


class _Builder:
    def __init__(self, subgraph: Subgraph, input_shapes: Sequence[Shape]) -> None:
        self.tensors = subgraph.tensors
        self.nodes: list[Node] = []
        self.values = {
            index: Value(_declared_type(self.tensors[index], shape), name=self.tensors[index].name)
            for index, shape in zip(subgraph.inputs, input_shapes, strict=True)
        }

    def value(self, index: int) -> Value:
        if index not in self.values:
            tensor = self.tensors[index]
            declared = _declared_type(tensor, tensor.shape)
            if tensor.is_variable:
                self.values[index] = State(declared, name=tensor.name)
            elif tensor.data is not None:
                self.values[index] = Value(declared, tensor.data, tensor.name)
            else:
                raise ModelError(f"tensor {index} is read before anything writes it")
        return self.values[index]

    def add(self, operator: FileOperator, label: str) -> None:
        if operator.name not in READERS:
            raise UnsupportedError("not supported")
        inputs = [None if index is None else self.value(index) for index in operator.inputs]

        def contents_of(position: int) -> Array:
            value = inputs[position]
            if value is None or value.data is None:
                raise UnsupportedError(f"input {position} is a shape computed from activations")
            return value.data

        outputs, intermediates = (
            [self.tensors[it] for it in of] for of in (operator.outputs, operator.intermediates)
        )
        node = Node.apply(
            *READERS[operator.name](FileNode(operator, inputs, outputs, intermediates, contents_of)), label
        )
        if len(node.outputs) != len(outputs):
            raise ModelError(f"it has {len(outputs)} outputs, and should have {len(node.outputs)}")
        for index, value, tensor in zip(operator.outputs, node.outputs, outputs, strict=True):
            declared = _declared_type(tensor, value.shape)
            if declared.dtype != value.dtype:
                raise UnsupportedError(f"it gives {value.dtype}, but the file asks for {declared.dtype}")
            value.type, value.name = replace(value.type, quant=declared.quant), tensor.name
            self.values[index] = value
        is_constant = all(it is None or it.data is not None for it in node.inputs)
        if is_constant and (folded := node.fold()) is not None:
            for value, contents in zip(node.outputs, folded, strict=True):
                value.data = contents
        else:
            self.nodes.append(node)


def _declared_type(tensor: FileTensor, shape: Shape) -> TensorType:
    if tensor.dtype is None:
        raise UnsupportedError(f"tensors of type {tensor.type_name} are not supported")
    return TensorType(
        shape, tensor.dtype, tensor.quant and fitted(tensor.quant, shape, tensor.dtype, "tensor")
    )
