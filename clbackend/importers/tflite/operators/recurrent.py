"""Readers of the recurrent operators, which update their variable inputs in place."""

from __future__ import annotations

from typing import Any

from clbackend.errors import ModelError
from clbackend.importers.tflite.node import Application, FileNode, Reader
from clbackend.ir.state import State
from clbackend.ir.values import INT8
from clbackend.ops.recurrent.gates import GATES, OPERAND_COUNT, STATE_POSITIONS
from clbackend.ops.recurrent.lstm import LSTM
from clbackend.ops.recurrent.lstm_basic import BasicLSTM
from clbackend.ops.recurrent.rnn import RNN

_BASIC_KERNEL = 1


def layer_options(node: FileNode, is_sequence: bool, *state_positions: int) -> dict[str, Any]:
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
    return RNN(**layer_options(node, is_sequence, 4)), node.operands(*range(5))


def _basic_lstm(node: FileNode) -> Application:
    """It ignores the activation and the clips, as the reference does."""
    if (kernel_type := node.option("kernel_type")) != _BASIC_KERNEL:
        raise ModelError(f"{kernel_type} names no kernel type")
    return BasicLSTM(), node.operands(*range(5))


def _intermediates(node: FileNode) -> dict[str, Any]:
    """Their number tells the two integer forms apart."""
    quants = tuple(tensor.quant for tensor in node.intermediates)
    if len(quants) == len(GATES) + 1:
        return {"gate_quants": quants[:-1], "hidden_quant": quants[-1]}
    if len(quants) == 3 * len(GATES):
        return {
            "gate_quants": quants[::3],
            "product_quants": tuple(zip(quants[1::3], quants[2::3], strict=True)),
        }
    raise ModelError(f"int8 input needs 5 intermediates, or 12 for the 8x8->8 form, not {len(quants)}")


def _lstm(node: FileNode, is_sequence: bool) -> Application:
    if node.option("kernel_type"):
        return _basic_lstm(node)
    options = layer_options(node, is_sequence, *STATE_POSITIONS)
    if node.input(0).dtype == INT8:
        # The integer kernels apply tanh, whatever the file names.
        options |= _intermediates(node) | {"activation": "tanh"}
    operator = LSTM(
        cell_clip=node.option("cell_clip", 0.0), proj_clip=node.option("proj_clip", 0.0), **options
    )
    return operator, [node.optional(position) for position in range(OPERAND_COUNT)]


READERS: dict[str, Reader] = {
    "LSTM": lambda node: _lstm(node, is_sequence=False),
    "RNN": lambda node: _rnn(node, is_sequence=False),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": lambda node: _lstm(node, is_sequence=True),
    "UNIDIRECTIONAL_SEQUENCE_RNN": lambda node: _rnn(node, is_sequence=True),
}
