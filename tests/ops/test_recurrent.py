import numpy as np
import pytest

import clbackend as clb
from tests.conftest import context_for
from tests.support.reference import assert_matches, invoke, random_array, reference_interpreter
from tests.support.weighted import WeightedCases

SEQUENCE_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"


class RecurrentCases(WeightedCases):
    def parameter(self, shape, dtype, span):
        if dtype == np.int16:
            return self.constant(random_array(self.rng, shape, dtype), clb.Quant(span / 2**15))
        if dtype == np.int32:
            return self.constant(self.rng.integers(-5000, 5000, shape, np.int32), clb.Quant(1))
        return self.weights(shape, dtype, span)[0]

    def rnn(self, name, weights_type, x_shape, sequences, units, **options):
        shapes = (units, x_shape[-1]), (units, units)
        inputs = [self.random(x_shape, np.float32), *(self.parameter(it, weights_type, 0.3) for it in shapes)]
        inputs += [self.parameter((units,), np.float32, 1), self.variable((sequences, units), np.float32)]
        self.add(name, inputs, np.float32, **options)

    def lstm(self, name, kind, x_shape, cells, *features, outputs=None, cell_exponent=-11, **options):
        """Features are "cifg", "peephole", "norm" and "projection_bias"; `outputs` adds a projection."""
        is_integer = kind == "integer"
        x_type, bias_type, wide = (np.int8, np.int32, np.int16) if is_integer else (np.float32,) * 3
        weights_type = np.float32 if kind == "float" else np.int8
        sequences = x_shape[1 if options.get("time_major") else 0]

        def per_gate(shape, dtype, span, count=4, wanted=True):
            skipped = count if not wanted else int("cifg" in features)
            return [None] * skipped + [self.parameter(shape, dtype, span) for _ in range(count - skipped)]

        y_quant, width = self.quant(x_type, 1), outputs or cells
        inputs = [
            self.random(x_shape, x_type, self.quant(x_type, 2)),
            *per_gate((cells, x_shape[-1]), weights_type, 0.7),
            *per_gate((cells, width), weights_type, 0.4),
            *per_gate((cells,), wide if is_integer else weights_type, 0.5, 3, "peephole" in features),
            *per_gate((cells,), bias_type, 0.5),
            outputs and self.parameter((outputs, cells), weights_type, 0.3),
            self.parameter((outputs,), bias_type, 0.2) if "projection_bias" in features else None,
            self.variable((sequences, width), x_type, y_quant),
            self.variable((sequences, cells), wide, clb.Quant(2.0**cell_exponent) if is_integer else None),
            *per_gate((cells,), wide, 1.3, wanted="norm" in features),
        ]
        if is_integer:
            quants = [
                *(clb.Quant(it) for it in (3e-4, 4e-4, 5e-4, 6e-4)),
                self.quant(x_type, 0.5) if outputs else y_quant,
            ]
            options["intermediates"] = [self.tensor((0,), np.int8, it) for it in quants]
        self.add(name, inputs, x_type, y_quant, **{"fused_activation_function": "TANH"} | options)

    def check_stream(self, context):
        """Three calls in a row, so that a state that is lost or misplaced shows."""
        content = self.build()
        reference, model = reference_interpreter(content), clb.load(content, context=context)
        for _ in range(3):
            arrays = [random_array(self.rng, it.shape, it.dtype) for it in self.arrays]
            for ours, theirs, label in zip(
                model(*arrays), invoke(reference, arrays), self.descriptions, strict=True
            ):
                assert_matches(ours, theirs, label)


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
