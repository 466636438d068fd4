"""The operators of resource variables, which name state where others name tensors."""

from __future__ import annotations

from functools import partial

from clbackend.errors import ModelError, UnsupportedError
from clbackend.importers.tflite.file import TfliteOperator, TfliteSubgraph, TfliteTensor
from clbackend.importers.tflite.node import Application, Bind
from clbackend.ir.values import TensorType
from clbackend.ops.builder import Builder
from clbackend.ops.movement.variables import AssignVariable, ReadVariable

STATE_OPERATORS = ("ASSIGN_VARIABLE", "CALL_ONCE", "READ_VARIABLE", "VAR_HANDLE")

Handle = tuple[str, str]  # VAR_HANDLE's container and shared name.
_Translation = tuple[tuple[int | None, ...], tuple[int, ...], Bind]


class Resources:
    """Follows the handles of one subgraph, whose operators it must be given in order."""

    def __init__(self, subgraph: TfliteSubgraph, runs_once: bool) -> None:
        self._tensors, self._runs_once = subgraph.tensors, runs_once
        self.handles: dict[int, Handle] = {}

    def translate(self, operator: TfliteOperator) -> _Translation:
        """An operation's inputs, outputs and `bind`."""
        options = operator.options
        match operator.name, operator.inputs, operator.outputs:
            case "CALL_ONCE", (), () if "init_subgraph_index" in options:
                return (), (), _nothing  # Its subgraph is one of the module's initializers.
            case "VAR_HANDLE", (), (output,) if self._tensors[output].dtype is None:
                self.handles[output] = options.get("container", ""), options.get("shared_name", "")
                return (), (), _nothing
            case "READ_VARIABLE", (int(handle),), (output,) if handle in self.handles:
                return (), (output,), partial(_read, self.handles[handle], self._tensors[output])
            case "ASSIGN_VARIABLE", (int(handle), int(source)), () if handle in self.handles:
                return (source,), (), partial(_assign, self.handles[handle], self._runs_once)
        return (), operator.outputs, partial(_refuse, operator)


def _nothing(_: Builder) -> None:
    return None


def _read(handle: Handle, result: TfliteTensor, builder: Builder) -> Application:
    if result.dtype is None:
        raise UnsupportedError(f"a tensor of type {result.type_name} cannot be used here")
    described = TensorType(result.shape, result.dtype, result.quant)
    return ReadVariable(), [builder.variables.declare(handle, described)]


def _assign(handle: Handle, runs_once: bool, builder: Builder) -> Application | None:
    x = builder.input(0)
    if runs_once and x.is_constant and handle not in builder.variables:
        builder.variables.declare(handle, x.type, x.data)
        return None
    return AssignVariable(), [builder.variables.declare(handle, x.type), x]


def _refuse(operator: TfliteOperator, _: Builder) -> None:
    raise ModelError(f"inputs {list(operator.inputs)} and outputs {list(operator.outputs)} do not suit it")
