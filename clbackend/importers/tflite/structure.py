"""Checks of how a file's operators are wired together, which need no shapes."""

from __future__ import annotations

from collections.abc import Iterator

from clbackend.errors import ModelError
from clbackend.importers.tflite.model_file import FileOperator, ModelFile, Subgraph
from clbackend.text import printable


def label_of(position: int, operator: FileOperator) -> str:
    return f"{position} {printable(operator.name)}"


def entry_subgraphs(file: ModelFile) -> list[int]:
    """Those that a caller can run: the main one, and each signature's."""
    return sorted({0, *(signature.subgraph for signature in file.signatures.values())})


def called_by(subgraph: Subgraph) -> Iterator[int]:
    for operator in subgraph.operators:
        yield from (index for name, index in operator.options.items() if name.endswith("subgraph_index"))


def reachable_subgraphs(file: ModelFile) -> list[int]:
    found = dict.fromkeys(pending := entry_subgraphs(file))
    while pending:
        for index in called_by(file.subgraphs[pending.pop()]):
            if index not in found:
                found[index] = None
                pending.append(index)
    return list(found)


def initializer_subgraphs(file: ModelFile) -> list[int]:
    """Those that CALL_ONCE runs, in a file that has no other control flow."""
    callers = (file.subgraphs[index] for index in entry_subgraphs(file))
    return list(dict.fromkeys(index for caller in callers for index in called_by(caller)))


def check_structure(file: ModelFile) -> None:
    for index in reachable_subgraphs(file):
        _check_order(file.subgraphs[index])
    for index in initializer_subgraphs(file):
        subgraph = file.subgraphs[index]
        if any(True for _ in called_by(subgraph)):
            raise ModelError(f"CALL_ONCE runs subgraph {index}, which may not call a subgraph in its turn")
        if subgraph.inputs or subgraph.outputs:
            raise ModelError(f"CALL_ONCE runs subgraph {index}, which may have no inputs or outputs")
    for name, signature in file.signatures.items():
        subgraph = file.subgraphs[signature.subgraph]
        has_its_inputs = sorted(signature.inputs.values()) == sorted(subgraph.inputs)
        if not (has_its_inputs and set(signature.outputs.values()) <= set(subgraph.outputs)):
            raise ModelError(
                f"signature '{printable(name)}' does not match its subgraph's inputs and outputs"
            )


def _check_order(subgraph: Subgraph) -> None:
    """Every tensor gets its contents once, and before they are read."""
    if len(set(subgraph.inputs)) != len(subgraph.inputs):
        raise ModelError("a tensor is listed twice among the model's inputs")
    ready = {index for index, it in enumerate(subgraph.tensors) if it.contents or it.is_variable}
    ready.update(subgraph.inputs)
    for position, operator in enumerate(subgraph.operators):
        owner = f"operator {label_of(position, operator)}"
        for index in operator.inputs:
            if index is not None and index not in ready:
                raise ModelError(f"{owner} reads tensor {index} before anything writes it")
        for index in operator.outputs:
            if index in ready:
                raise ModelError(f"{owner} writes tensor {index}, which already has contents")
            ready.add(index)
    for index in subgraph.outputs:
        if index not in ready:
            raise ModelError(f"tensor {index} is an output, but nothing writes it")
