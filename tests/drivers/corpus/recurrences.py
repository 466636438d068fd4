"""Recurrent layers."""

import numpy as np

from tests.drivers.corpus.registry import CORPUS, Case
from tests.support.sequences import SequenceCases, numpy_gru

CORPUS["rnn"] = lambda cases: cases.rnn(
    "UNIDIRECTIONAL_SEQUENCE_RNN", np.int8, (2, 2, 5), 2, 7, fused_activation_function="RELU"
)
CORPUS["lstm"] = lambda cases: cases.lstm("UNIDIRECTIONAL_SEQUENCE_LSTM", "float", (2, 2, 5), 19)
CORPUS["integer lstm"] = lambda cases: cases.lstm(
    "UNIDIRECTIONAL_SEQUENCE_LSTM", "integer", (2, 2, 5), 6, "peephole", "norm", outputs=6
)
# Deep enough for a work-group to slice its sums.
CORPUS["deep rnn"] = lambda cases: cases.rnn(
    "UNIDIRECTIONAL_SEQUENCE_RNN", np.float32, (1, 2, 3), 1, 70, fused_activation_function="TANH"
)
CORPUS["plain integer lstm"] = lambda cases: cases.lstm(
    "UNIDIRECTIONAL_SEQUENCE_LSTM", "integer", (1, 3, 5), 7, "cifg", "peephole"
)
CORPUS["hybrid lstm"] = lambda cases: cases.lstm(
    "UNIDIRECTIONAL_SEQUENCE_LSTM", "hybrid", (2, 2, 5), 9, outputs=6, asymmetric_quantize_inputs=True
)
CORPUS["8x8->8 lstm"] = lambda cases: cases.lstm(
    "LSTM", "8x8->8", (2, 5), 6, "cifg", "norm", "projection_bias", outputs=5, cell_exponent=-15
)
CORPUS["basic lstm"] = lambda cases: cases.basic_lstm(np.uint8, 2, 5, 7)
CORPUS["svdf"] = lambda cases: cases.integer_svdf((2, 5), 3, 2, 3)
CORPUS["bidirectional"] = lambda cases: cases.bidirectional_rnn(
    np.int8, (3, 2, 5), (3, 4), "weighted", time_major=True
)


def _gru(_):
    """Only circle has it."""
    cases = SequenceCases("circle")
    expected = numpy_gru(*cases.gru((3, 2, 5), 7, return_sequences=True))
    return Case(cases.build(), cases.arrays, [expected])


CORPUS["gru"] = _gru
