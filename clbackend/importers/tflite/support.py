"""What a file holds that cannot run, as far as names alone tell."""

from __future__ import annotations

from collections.abc import Iterator

from clbackend.importers.tflite.counted import COUNTED
from clbackend.importers.tflite.file import TfliteFile, TfliteOperator, TfliteTensor
from clbackend.importers.tflite.operators import READERS
from clbackend.importers.tflite.resources import STATE_OPERATORS
from clbackend.importers.tflite.structure import CONTROL_FLOW, entry_subgraphs, reachable_subgraphs
from clbackend.text import printable

# The importer sees to these itself, so they have no reader.
WITHOUT_READERS = (*STATE_OPERATORS, *CONTROL_FLOW, *COUNTED)


def is_supported(operator: TfliteOperator) -> bool:
    return bool(operator.definition) or operator.name in WITHOUT_READERS or operator.name in READERS


def can_hold(tensor: TfliteTensor) -> bool:
    return tensor.dtype is not None or tensor.type_name == "RESOURCE"


def unsupported_names(file: TfliteFile) -> list[str]:
    """Operators and tensor types, each named once. Subgraphs that nothing can call do not count."""
    return list(dict.fromkeys(_unsupported_names(file)))


def _unsupported_names(file: TfliteFile) -> Iterator[str]:
    entries = [file.subgraphs[index] for index in entry_subgraphs(file)]
    for subgraph in (file.subgraphs[index] for index in reachable_subgraphs(file)):
        ends = {*subgraph.inputs, *subgraph.outputs}
        used = set(ends)
        for operator in subgraph.operators:
            used.update(index for index in (*operator.inputs, *operator.outputs) if index is not None)
            if not is_supported(operator):
                yield f"{_kind_of(operator)} {printable(operator.name)}"
        for index in sorted(used):
            tensor = subgraph.tensors[index]
            if not can_hold(tensor):
                yield f"tensors of type {tensor.type_name}"
            elif tensor.dtype is None and index in ends and subgraph in entries:
                yield f"inputs or outputs of type {tensor.type_name}"


def _kind_of(operator: TfliteOperator) -> str:
    if operator.is_custom:
        return "TensorFlow (Flex) operator" if operator.name.startswith("Flex") else "custom operator"
    return "operator"
