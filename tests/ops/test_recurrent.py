import numpy as np
import pytest

import clbackend as clb
from tests.conftest import context_for
from tests.support.recurrent import RecurrentCases
from tests.support.reference import assert_matches

SEQUENCE_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"


# One work-item for each sequence, with and without the CPU's vectors, and a whole work-group.
@pytest.fixture(params=["cpu", "gpu"])
def context(request):
    return context_for(request.param)


@pytest.mark.parametrize("weights_type", [np.float32, np.int8])
def test_rnn(context, weights_type):
    cases, sequence = RecurrentCases(), "UNIDIRECTIONAL_SEQUENCE_RNN"
    cases.rnn("RNN", weights_type, (3, 5), 3, 19, fused_activation_function="RELU")
    cases.rnn(sequence, weights_type, (2, 4, 5), 2, 7, fused_activation_function="RELU6")
    options = {"time_major": True, "asymmetric_quantize_inputs": True, "fused_activation_function": "TANH"}
    cases.rnn(sequence, weights_type, (4, 2, 5), 2, 7, **options)
    cases.check_stream(context)


@pytest.mark.parametrize("kind", ["float", "hybrid", "integer"])
def test_lstm(context, kind):
    cases = RecurrentCases()
    cases.lstm(SEQUENCE_LSTM, kind, (2, 4, 5), 19, cell_clip=0.8)
    cases.lstm("LSTM", kind, (3, 5), 6, "cifg", "peephole", asymmetric_quantize_inputs=True)
    everything = ("peephole", "norm", "projection_bias")
    cases.lstm(SEQUENCE_LSTM, kind, (3, 2, 5), 20, *everything, outputs=20, time_major=True, proj_clip=0.4)
    cases.check_stream(context)


@pytest.mark.parametrize("kind", ["float", "hybrid", "integer"])
def test_lstm_with_a_narrower_projection(kind):
    cases = RecurrentCases()
    activation = "TANH" if kind == "integer" else "RELU"
    cases.lstm("LSTM", kind, (2, 5), 16, "cifg", "norm", outputs=7, fused_activation_function=activation)
    cases.check_stream(context_for("generic"))


def test_integer_lstm_at_every_cell_scale():
    cases = RecurrentCases()
    for exponent in range(-15, -8):
        cases.lstm(SEQUENCE_LSTM, "integer", (8, 40, 30), 64, cell_exponent=exponent)
    cases.check_stream(context_for("cpu"))


def _lstm_operands(rng):
    shapes = (4, 3), (4, 4), (4,)
    return [[rng.standard_normal(shape, "f") for _ in range(4)] for shape in shapes]


def test_eager_lstm_returns_its_state():
    rng = np.random.default_rng(0)
    operands, x = _lstm_operands(rng), rng.standard_normal((2, 3, 3), "f")
    state, cell = rng.standard_normal((2, 2, 4), "f")
    given = [clb.tensor(state), clb.tensor(cell)]
    y, *states = clb.unidirectional_sequence_lstm(x, *operands, *given)
    first, *_ = clb.lstm(x[:, 0], *operands, *given)
    _, kept, _ = clb.unidirectional_sequence_lstm(x[:, :0], *operands, *given)
    assert_matches(kept.numpy(), state)
    assert_matches(first.numpy(), y.numpy()[:, 0])
    for time in range(3):
        sums = np.array([x[:, time] @ w.T + state @ r.T + b for w, r, b in zip(*operands, strict=True)])
        opened = 1 / (1 + np.exp(-sums))
        cell = opened[1] * cell + opened[0] * np.tanh(sums[2])
        state = opened[3] * np.tanh(cell)
        assert_matches(y.numpy()[:, time], state)
    assert_matches(np.array([it.numpy() for it in states]), np.array([state, cell]))


def test_eager_rnn_returns_its_state():
    rng = np.random.default_rng(0)
    x, w, r, b, state = (rng.standard_normal(it, "f") for it in ((2, 3), (4, 3), (4, 4), 4, (2, 4)))
    expected = np.tanh(x @ w.T + state @ r.T + b)
    for result in (
        *clb.rnn(x, w, r, b, state),
        clb.unidirectional_sequence_rnn(x[:, None], w, r, b, state)[1],
    ):
        assert_matches(result.numpy(), expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": np.ones((2, 5), "f")}, r"input weights must have shape \(4, 5\)"),
        ({"x": np.ones((2, 3), np.int16)}, "the input is int16"),
        ({"cell_state": np.ones((1, 4), "f")}, "must hold 2 rows of 4"),
        ({"output_state": None}, "not optional"),
        ({"biases": None}, "input gate's bias must be given"),
        ({"weights": [None, *np.ones((3, 4, 3), "f")]}, "cannot have recurrent weights"),
        ({"peephole_weights": [None, np.ones(4, "f")]}, "each of 3 gates"),
        ({"projection_bias": np.ones(4, "f")}, "projection weights must be given"),
        ({"cell_clip": -1}, "must not be negative"),
        ({"activation": "sign_bit"}, "activation"),
    ],
)
def test_lstm_refusals(changes, message):
    given = dict(
        zip(("weights", "recurrent_weights", "biases"), _lstm_operands(np.random.default_rng(0)), strict=True)
    )
    given |= {
        "x": np.ones((2, 3), "f"),
        "output_state": np.ones((2, 4), "f"),
        "cell_state": np.ones((2, 4), "f"),
    }
    with pytest.raises(clb.Error, match=f"lstm: .*{message}"):
        clb.lstm(**given | changes)


@pytest.mark.parametrize(
    ("name", "kind", "options", "message"),
    [
        ("LSTM", "float", {"kernel_type": "BASIC"}, "basic kernel"),
        ("LSTM", "integer", {"cell_exponent": -8}, "power of two"),
        (SEQUENCE_LSTM, "float", {"diagonal_recurrent_tensors": True}, "diagonal"),
    ],
)
def test_refused_files(name, kind, options, message):
    cases = RecurrentCases()
    cases.lstm(name, kind, (2, 5), 4, **options)
    with pytest.raises(clb.Error, match=message):
        clb.load(cases.build())
