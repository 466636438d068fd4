"""Checks of how a file's operators are wired together, which need no shapes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from clbackend import limits
from clbackend.errors import ModelError, UnsupportedError
from clbackend.importers.model_file import FileOperator
from clbackend.importers.tflite.file import TfliteFile, TfliteOperator, TfliteSubgraph
from clbackend.text import printable

# The options that name each one's subgraphs, in the order of a `Loop`'s or a `Branches`' functions.
_CALLEES = {
    "CALL_ONCE": ("init_subgraph_index",),
    "IF": ("else_subgraph_index", "then_subgraph_index"),
    "STABLEHLO_CASE": ("branch_subgraph_indices",),
    "STABLEHLO_COMPOSITE": ("decomposition_subgraph_index",),
    "STABLEHLO_WHILE": ("cond_subgraph_index", "body_subgraph_index"),
    "WHILE": ("cond_subgraph_index", "body_subgraph_index"),
}
CONTROL_FLOW = tuple(_CALLEES)[1:]


def label_of(position: int, operator: FileOperator) -> str:
    return f"{position} {printable(operator.name)}"


def entry_subgraphs(file: TfliteFile) -> list[int]:
    """Those that a caller can run: the main one, and each signature's."""
    return sorted({0, *(signature.subgraph for signature in file.signatures.values())})


def called_by_operator(operator: TfliteOperator) -> tuple[int, ...]:
    """The subgraphs that it runs. Others, such as a reduction's body, only say which operation is meant."""
    fields = _CALLEES.get(operator.name, ())
    named = (operator.options.get(it, ()) for it in fields)
    return tuple(index for it in named for index in (it if isinstance(it, tuple) else (it,)))


def called_by(subgraph: TfliteSubgraph) -> Iterator[int]:
    for operator in subgraph.operators:
        yield from called_by_operator(operator)


def reachable_subgraphs(file: TfliteFile) -> list[int]:
    found = dict.fromkeys(pending := entry_subgraphs(file))
    while pending:
        for index in called_by(file.subgraphs[pending.pop()]):
            if index not in found:
                found[index] = None
                pending.append(index)
    return list(found)


def initializer_subgraphs(file: TfliteFile) -> list[int]:
    """Those that CALL_ONCE runs."""
    operators = (it for index in reachable_subgraphs(file) for it in file.subgraphs[index].operators)
    return list(
        dict.fromkeys(index for it in operators if it.name == "CALL_ONCE" for index in called_by_operator(it))
    )


def check_structure(file: TfliteFile) -> None:
    for index in reachable_subgraphs(file):
        _check_order(file.subgraphs[index])
    for index in initializer_subgraphs(file):
        subgraph = file.subgraphs[index]
        if any(True for _ in called_by(subgraph)):
            raise ModelError(f"CALL_ONCE runs subgraph {index}, which may not call a subgraph in its turn")
        if subgraph.inputs or subgraph.outputs:
            raise ModelError(f"CALL_ONCE runs subgraph {index}, which may have no inputs or outputs")
    _check_nesting(file)
    for subgraph in (file.subgraphs[it] for it in reachable_subgraphs(file)):
        for position, operator in enumerate(subgraph.operators):
            if operator.name in CONTROL_FLOW:
                _check_call(file, subgraph, operator, f"operator {label_of(position, operator)}")
    for name, signature in file.signatures.items():
        subgraph = file.subgraphs[signature.subgraph]
        has_its_inputs = sorted(signature.inputs.values()) == sorted(subgraph.inputs)
        if not (has_its_inputs and set(signature.outputs.values()) <= set(subgraph.outputs)):
            raise ModelError(
                f"signature '{printable(name)}' does not match its subgraph's inputs and outputs"
            )


def _check_nesting(file: TfliteFile) -> None:
    level = set(entry_subgraphs(file))
    for _ in range(limits.MAX_NESTING + 1):
        level = {index for caller in level for index in called_by(file.subgraphs[caller])}
    if level:
        raise UnsupportedError(
            f"subgraphs call themselves, or are nested more than {limits.MAX_NESTING} deep"
        )


def _check_call(file: TfliteFile, caller: TfliteSubgraph, operator: TfliteOperator, owner: str) -> None:
    """Each subgraph takes and gives the types that the operator has."""

    def types(subgraph: TfliteSubgraph, indices: Sequence[int | None]) -> list[str]:
        return ["nothing" if it is None else subgraph.tensors[it].type_name for it in indices]

    inputs, outputs = types(caller, operator.inputs), types(caller, operator.outputs)
    callees = [file.subgraphs[it] for it in called_by_operator(operator)]
    wanted = [(inputs, outputs)] * len(callees)
    if operator.name.endswith("WHILE"):
        wanted = [(inputs, ["BOOL"]), (inputs, outputs if outputs == inputs else ["its inputs"])]
    elif operator.name != "STABLEHLO_COMPOSITE":
        selector = "BOOL" if operator.name == "IF" else "INT32"
        if inputs[:1] != [selector]:
            raise ModelError(f"{owner} must choose by a first input of type {selector}")
        wanted = [(inputs[1:], outputs)] * len(callees)
    if not callees:
        raise ModelError(f"{owner} names no subgraph")
    for callee, expected in zip(callees, wanted, strict=True):
        if (found := (types(callee, callee.inputs), types(callee, callee.outputs))) != expected:
            described = (f"({', '.join(ins)}) to ({', '.join(outs)})" for ins, outs in (found, expected))
            raise ModelError("{} calls a subgraph from {}, and needs one from {}".format(owner, *described))


def _check_order(subgraph: TfliteSubgraph) -> None:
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
