"""Cutting a function where the host must read a condition or a size from the device.

A *segment* is a run of a function's operations, as a function of its own with the same tensor numbers.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from clbackend.ir.module import Branches, Function, Loop, Operation
from clbackend.ir.values import Value


def is_control(operation: Operation) -> bool:
    return isinstance(operation.action, Loop | Branches)


def whole(function: Function) -> Function:
    """The function without the inputs and outputs that it merely passes on."""
    return _segment(function, function.operations, function.outputs)


def cut(function: Function, position: int, constants: Mapping[int, Value]) -> list[Function | Operation]:
    """Segments before and after the operation at `position`, and between them that, if it is control flow.

    `constants` are the tensors that were folded so far. Those that no input affects stay constants.
    """
    before, rest = function.operations[:position], function.operations[position:]
    tensors = list(function.tensors)
    for operation in before:
        inputs = [tensors[it] for it in operation.inputs if it is not None]
        if inputs and all(it.contents for it in inputs) and not is_control(operation):
            for index in filter(constants.__contains__, operation.outputs):
                tensors[index] = replace(
                    tensors[index], shape=constants[index].shape, contents=constants[index].contents
                )
    later = replace(function, tensors=tensors)
    control, after = (rest[:1], rest[1:]) if is_control(rest[0]) else ((), rest)
    last = _segment(later, after, function.outputs)
    handed_over = [it for operation in control for it in operation.inputs if it is not None]
    needed = [*handed_over, *last.inputs, *(it for it in function.outputs if tensors[it].variable is None)]
    stages: list[Function | Operation] = [_segment(function, before, needed), *control, last]
    return [it for it in stages if isinstance(it, Operation) or it.operations or it.outputs]


def _segment(function: Function, operations: Sequence[Operation], needed: Iterable[int]) -> Function:
    """Of what is `needed` after it, it gives what it computes, and a copy of any variable tensor."""
    tensors, written = function.tensors, {index for it in operations for index in it.outputs}
    read = (index for it in operations for index in it.inputs if index is not None and index not in written)
    inputs = (it for it in read if not tensors[it].contents and tensors[it].variable is None)
    outputs = (it for it in needed if it in written or tensors[it].variable is not None)
    return Function(tensors, operations, tuple(dict.fromkeys(inputs)), tuple(dict.fromkeys(outputs)))
