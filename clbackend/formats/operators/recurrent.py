"""Readers of the recurrent operators, which update their variable inputs in place."""

from __future__ import annotations

from typing import Any

from clbackend.errors import ModelError, UnsupportedError
from clbackend.formats.node import Application, FileNode, Reader
from clbackend.kernels.steps import State
from clbackend.ops.recurrent.gates import GATES, OPERAND_COUNT, STATE_POSITIONS
from clbackend.ops.recurrent.lstm import LSTM
from clbackend.ops.recurrent.rnn import RNN
from clbackend.values import INT8


def _options(node: FileNode, is_sequence: bool, *state_positions: int) -> dict[str, Any]:
    for position in state_positions:
        if not isinstance(node.input(position), State):
            raise ModelError(f"input {position} holds the state, and must be a variable tensor")
    return {
        "is_sequence": is_sequence,
        "time_major": bool(node.option("time_major", not is_sequence)),
        "activation": node.activation,
        "asymmetric_quantize_inputs": bool(node.option("asymmetric_quantize_inputs")),
    }


def _rnn(node: FileNode, is_sequence: bool) -> Application:
    return RNN(**_options(node, is_sequence, 4)), [node.input(position) for position in range(5)]


def _lstm(node: FileNode, is_sequence: bool) -> Application:
    if node.option("kernel_type"):
        raise UnsupportedError("the basic kernel type is not supported")
    if node.option("diagonal_recurrent_tensors"):
        raise UnsupportedError("diagonal recurrent weights are not supported")
    x, quants = node.input(0), [tensor.quant for tensor in node.intermediates]
    if x.dtype == INT8 and len(quants) != len(GATES) + 1:
        raise UnsupportedError(f"int8 input needs the 8x8->16 form with 5 intermediates, not {len(quants)}")
    operator = LSTM(
        cell_clip=node.option("cell_clip", 0.0),
        proj_clip=node.option("proj_clip", 0.0),
        gate_quants=tuple(quants[:-1]),
        hidden_quant=quants[-1] if quants else None,
        **_options(node, is_sequence, *STATE_POSITIONS),
    )
    return operator, [node.optional(position) for position in range(OPERAND_COUNT)]


READERS: dict[str, Reader] = {
    "LSTM": lambda node: _lstm(node, is_sequence=False),
    "RNN": lambda node: _rnn(node, is_sequence=False),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": lambda node: _lstm(node, is_sequence=True),
    "UNIDIRECTIONAL_SEQUENCE_RNN": lambda node: _rnn(node, is_sequence=True),
}
