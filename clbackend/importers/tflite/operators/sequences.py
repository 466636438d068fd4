"""Readers of the bidirectional layers, SVDF, and circle's operators on sequences."""

from __future__ import annotations

from clbackend.errors import UnsupportedError
from clbackend.importers.tflite.node import Application, FileNode, Reader
from clbackend.importers.tflite.operators.recurrent import layer_options
from clbackend.ir.values import FLOAT32, INT8
from clbackend.ops.nn.rope import RoPE
from clbackend.ops.recurrent.bidirectional import Bidirectional
from clbackend.ops.recurrent.gates import GATES
from clbackend.ops.recurrent.gru import GRU
from clbackend.ops.recurrent.lstm import LSTM
from clbackend.ops.recurrent.rnn import RNN
from clbackend.ops.recurrent.svdf import SVDF

# For each direction, where a file has the weights and biases, the states, and the auxiliary weights.
_LSTM_POSITIONS = (range(1, 18), (35, 36), range(40, 44)), (range(18, 35), (37, 38), range(44, 48))
_LSTM_AUX_INPUT = 39
_GPT_NEOX = 0


def _bidirectional_rnn(node: FileNode) -> Application:
    time_major = bool(node.option("time_major"))
    # With quantized weights and time first, the reference has one loop over time too many.
    repeats = time_major and node.input(1).dtype != FLOAT32
    layer = RNN(**layer_options(node, True, 4, 8), repeats=repeats)
    forward, backward = ([node.input(first + it) for it in range(4)] for first in (1, 5))
    aux, forward_aux, backward_aux = map(node.optional, (9, 10, 11))
    if not (time_major or forward_aux or backward_aux):
        aux = None  # With the batch first, the reference ignores an auxiliary input that has no weights.
    inputs = node.input(0), aux, *forward, forward_aux, *backward, backward_aux
    return Bidirectional(layer, bool(node.option("merge_outputs"))), inputs


def _bidirectional_lstm(node: FileNode) -> Application:
    options = layer_options(node, True, *(it for _, states, _ in _LSTM_POSITIONS for it in states))
    layer = LSTM(cell_clip=node.option("cell_clip", 0.0), proj_clip=node.option("proj_clip", 0.0), **options)
    inputs = [node.input(0), node.optional(_LSTM_AUX_INPUT)]
    no_layer_norm = [None] * len(GATES)
    for parameters, states, aux_weights in _LSTM_POSITIONS:
        inputs += [
            *map(node.optional, (*parameters, *states)),
            *no_layer_norm,
            *map(node.optional, aux_weights),
        ]
    return Bidirectional(layer, bool(node.option("merge_outputs"))), inputs


def _svdf(node: FileNode) -> Application:
    options = layer_options(node, False, 4)
    if node.input(0).dtype == INT8:
        # The integer kernel applies no activation, whatever the file names.
        options |= {"activation": None, "out_quant": node.out_quant}
    inputs = node.input(0), node.input(1), node.input(2), node.optional(3), node.input(4)
    return SVDF(rank=node.option("rank"), **options), inputs


def _gru(node: FileNode) -> Application:
    """As in ONE's kernels, time comes first and the activation is tanh, whatever the options say."""
    x = node.input(0)
    of_input, of_state = ((node.input(it), node.optional(it + 1)) for it in (1, 3))
    # ONE's converter and kernels have the input's weights first, but its sample model has the state's.
    if of_input[0].shape[-1:] != x.shape[-1:] == of_state[0].shape[-1:]:
        of_input, of_state = of_state, of_input
    operator = GRU(returns_sequence=bool(node.option("return_sequences")))
    return operator, (x, of_input[0], of_state[0], of_input[1], of_state[1], node.input(5))


def _rope(node: FileNode) -> Application:
    if (mode := node.option("mode")) != _GPT_NEOX:
        raise UnsupportedError(f"mode {mode} is not supported, only GPT_NEOX")
    return RoPE(), node.operands(0, 1, 2)


READERS: dict[str, Reader] = {
    "BIDIRECTIONAL_SEQUENCE_LSTM": _bidirectional_lstm,
    "BIDIRECTIONAL_SEQUENCE_RNN": _bidirectional_rnn,
    "GRU": _gru,
    "ROPE": _rope,
    "SVDF": _svdf,
}
