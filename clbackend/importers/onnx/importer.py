"""From a checked ONNX file to a Module."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from clbackend.errors import ModelError
from clbackend.importers.mapping import release_pages
from clbackend.importers.model_file import FileTensor, ModelFile, Subgraph
from clbackend.importers.onnx.control import CONTROL_FLOW, ControlFlow
from clbackend.importers.onnx.custom import read_custom
from clbackend.importers.onnx.file import OnnxFile, OnnxOperator
from clbackend.importers.onnx.halves import Twins
from clbackend.importers.onnx.node import Counted, expansion
from clbackend.importers.onnx.operators import READERS
from clbackend.importers.onnx.qdq import with_integer_products
from clbackend.ir.module import Declaration, Function, Module, Operation


def import_module(file: ModelFile) -> Module:
    assert isinstance(file, OnnxFile)
    if file.refusals:
        functions = {0: Function((), (), (), ())}
    else:
        functions = {}
        control = ControlFlow(functions, len(file.subgraphs))
        for number in reversed(range(len(file.subgraphs))):  # A body follows the graph that has it.
            functions[number] = _function(number, file.subgraphs[number], control)

    def release() -> None:
        for content in file.weights:
            release_pages(content)

    return Module(functions, {}, (), file.refusals, sum(map(len, file.weights)), release)


def _function(number: int, subgraph: Subgraph, control: ControlFlow) -> Function:
    tensors, operations = [_declaration(it) for it in subgraph.tensors], list[Operation]()
    operators = with_integer_products(cast(Sequence[OnnxOperator], subgraph.operators), subgraph.tensors)
    twins = Twins(tensors)
    for it in subgraph.inputs:
        _check_typed(subgraph.tensors[it])
    for needed in _needed(operators, subgraph.outputs):
        operator = replace(needed, subgraph=number)
        for it in operator.outputs:
            _check_typed(subgraph.tensors[it])
        if operator.name in CONTROL_FLOW:
            operations += control.operations(operator, tensors)
            continue
        reader = read_custom if operator.definition else READERS[operator.name]
        inputs = twins.inputs_of(operator)
        operation = partial(Operation, operator.label)
        if isinstance(reader, Counted):
            found = tuple(range(len(tensors), len(tensors) + len(reader.handed_over)))
            tensors += [Declaration(operator.label, (), it) for it in reader.handed_over]
            operations.append(
                operation(inputs, found, expansion(reader.count, operator, reader.handed_over, False))
            )
            reader, inputs = reader.fill, (*found, *inputs)
        outputs = twins.outputs_of(operator)
        dtypes = [tensors[it].dtype for it in outputs]
        operations.append(
            operation(inputs, outputs, expansion(reader, operator, dtypes), _form(operator, dtypes))
        )
        operations += twins.roundings(operator)
    return Function(tensors, operations, subgraph.inputs, subgraph.outputs)


def _form(operator: OnnxOperator, dtypes: Sequence[Any]) -> Hashable:
    options = (
        (name, (it.dtype, it.shape, it.tobytes()) if isinstance(it, np.ndarray) else repr(it))
        for name, it in operator.options.items()
    )
    return operator.name, operator.opset, operator.positions, *dtypes, *options


def _needed(operators: Sequence[OnnxOperator], outputs: Sequence[int]) -> list[OnnxOperator]:
    needed, kept = set[int | None](outputs), []
    for it in reversed(operators):
        if needed.intersection(it.outputs):
            needed.update(it.inputs)
            kept.append(it)
    return kept[::-1]


def _check_typed(tensor: FileTensor) -> None:
    if tensor.dtype is None:
        raise ModelError(f"the type of {tensor.name!r:.120} is not known")


def _declaration(tensor: FileTensor) -> Declaration:
    free_axes = tuple(axis for axis, length in enumerate(tensor.shape_signature) if length < 0)
    return Declaration(
        tensor.name, tensor.shape, tensor.dtype, None, free_axes, tensor.contents, has_rank=tensor.has_rank
    )
