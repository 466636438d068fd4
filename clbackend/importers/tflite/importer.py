"""From a checked file to a Module."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from clbackend.errors import ModelError
from clbackend.importers.mapping import release_pages
from clbackend.importers.tflite import structure
from clbackend.importers.tflite.model_file import FileOperator, FileTensor, ModelFile, Subgraph
from clbackend.importers.tflite.node import FileNode
from clbackend.importers.tflite.operators import READERS
from clbackend.importers.tflite.resources import STATE_OPERATORS, Resources
from clbackend.importers.tflite.support import can_hold, is_supported, unsupported_names
from clbackend.ir.module import Application, Declaration, Entry, Function, Module, Operands, Operation
from clbackend.ir.values import INT8


def import_module(file: ModelFile) -> Module:
    refusals = unsupported_names(file)
    if not refusals:
        structure.check_structure(file)
    initializers = [] if refusals else structure.initializer_subgraphs(file)
    functions = {
        index: _function(index, file.subgraphs[index], index in initializers)
        for index in (*initializers, *structure.entry_subgraphs(file))
    }
    entries = {name: Entry(it.subgraph, it.inputs, it.outputs) for name, it in file.signatures.items()}
    content = file.content
    return Module(functions, entries, initializers, refusals, len(content), partial(release_pages, content))


def _function(index: int, subgraph: Subgraph, runs_once: bool) -> Function:
    tensors = [_declaration(it, (index, position)) for position, it in enumerate(subgraph.tensors)]
    resources, operations = Resources(subgraph, runs_once), []
    for position, operator in enumerate(subgraph.operators):
        label = structure.label_of(position, operator)
        used = (subgraph.tensors[it] for it in (*operator.inputs, *operator.outputs) if it is not None)
        inputs, outputs = operator.inputs, operator.outputs
        bind: Callable[[Operands], Application | None] | None = None
        if is_supported(operator) and all(map(can_hold, used)):
            if operator.name in STATE_OPERATORS:
                inputs, outputs, bind = resources.translate(operator)
            else:
                bind = partial(_bind, subgraph, operator)
        operations.append(Operation(label, inputs, outputs, bind))
    return Function(tensors, operations, subgraph.inputs, subgraph.outputs)


def _declaration(tensor: FileTensor, place: tuple[int, int]) -> Declaration:
    free_axes = tuple(axis for axis, length in enumerate(tensor.shape_signature) if length == -1)
    if not tensor.is_variable:
        return Declaration(tensor.name, tensor.shape, tensor.dtype, tensor.quant, free_axes, tensor.contents)
    # The reference starts int8 state at its zero point, but that of every other type at 0.
    quant, initial = tensor.quant, None
    if tensor.dtype == INT8 and quant is not None and quant.axis is None:
        initial = np.broadcast_to(np.int8(quant.zero_point), tensor.shape)
    return Declaration(tensor.name, tensor.shape, tensor.dtype, quant, variable=place, initial=initial)


def _bind(subgraph: Subgraph, operator: FileOperator, operands: Operands) -> Application:
    if not operator.outputs:
        raise ModelError("it has no output")
    node = FileNode(subgraph, operator, operands)
    application = READERS[operator.name](node)
    node.check_no_surplus()
    return application
