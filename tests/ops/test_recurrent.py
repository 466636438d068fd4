import numpy as np
import pytest

import clbackend as clb
from clbackend.importers.reader import read_model
from clbackend.tolerance import Tolerance
from tests.conftest import context_for
from tests.support.narrow_lstm import narrow_step
from tests.support.recurrent import BASIC_QUANTS, RecurrentCases
from tests.support.reference import assert_matches, invoke, reference_interpreter, run_reference
from tests.support.sparse import pruned, sparse_constant

SEQUENCE_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
NARROW = ("cifg", "norm", "projection_bias")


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


def test_legacy_weights_and_rare_activations():
    cases = RecurrentCases()
    cases.rnn("RNN", np.uint8, (3, 5), 3, 19, fused_activation_function="SIGN_BIT")
    cases.rnn("UNIDIRECTIONAL_SEQUENCE_RNN", np.uint8, (2, 4, 5), 2, 7)
    cases.lstm("LSTM", "legacy", (3, 5), 6, "peephole", outputs=5)
    cases.lstm(SEQUENCE_LSTM, "integer", (2, 4, 5), 19, fused_activation_function="RELU")
    cases.check_stream(context_for("cpu"))


def test_diagonal_recurrent_weights():
    cases = RecurrentCases()
    cases.lstm(SEQUENCE_LSTM, "float", (2, 4, 5), 19, "cifg", 1, 3, outputs=19)
    cases.lstm(SEQUENCE_LSTM, "hybrid", (2, 4, 5), 7, 0, 1, 2, 3, diagonal_recurrent_tensors=True)
    cases.check_stream(context_for("cpu"))


def test_the_8x8_8_form():
    cases = RecurrentCases()
    for batch, cells, outputs, clips in (
        (40, 300, 50, {"cell_clip": 1.0}),
        (9, 19, 7, {"cell_clip": 0.6, "proj_clip": 0.2}),
        (9, 1, 3, {}),
    ):
        cases.lstm("LSTM", "8x8->8", (batch, 21), cells, *NARROW, outputs=outputs, cell_exponent=-15, **clips)
    cases.check_stream(context_for("gpu"))


def test_the_basic_kernel():
    cases = RecurrentCases()
    for dtype in (np.float32, np.uint8):
        cases.basic_lstm(dtype, 3, 5, 19)
        cases.basic_lstm(dtype, 40, 30, 64, state_is_input=True)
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


def _as_tensors(cases):
    """The inputs of the only operator, the quantization of its intermediates, and the reference's results."""
    content = cases.build()
    subgraph = read_model(content).subgraphs[0]
    given, (operator,) = dict(zip(subgraph.inputs, cases.arrays, strict=True)), subgraph.operators

    def tensor(index):
        it = subgraph.tensors[index]
        if it.is_variable:
            given[index] = np.full(it.shape, it.quant.zero_point if it.quant else 0, it.dtype)
        return clb.tensor(given.get(index, it.data), quant=it.quant)

    tensors = [None if index is None else tensor(index) for index in operator.inputs]
    quants = [subgraph.tensors[index].quant for index in operator.intermediates]
    return tensors, quants, run_reference(content, cases.arrays)


def test_a_single_step_takes_diagonal_weights_as_their_matrix():
    rng = np.random.default_rng(0)
    weights, diagonals, biases, x, *states = (
        rng.uniform(-1, 1, it).astype(np.float32)
        for it in ((4, 6, 5), (4, 6), (4, 6), (2, 5), (2, 6), (2, 6))
    )
    x = clb.tensor(x, context=context_for("cpu"))
    short, full = (
        clb.lstm(x, [*weights], recurrent, [*biases], *states)
        for recurrent in ([*diagonals], [np.diag(it) for it in diagonals])
    )
    for ours, expected in zip(short, full, strict=True):
        assert_matches(ours.numpy(), expected.numpy(), tolerance=Tolerance(0, 1e-6))


@pytest.mark.parametrize("features", [(), ("stateful_output_gate",)])
def test_every_gate_of_the_8x8_8_form_sees_the_state(features):
    cases = RecurrentCases()
    cases.lstm("LSTM", "8x8->8", (9, 21), 19, *NARROW, *features, outputs=7, cell_exponent=-15)
    given, quants, _ = _as_tensors(cases)
    content = cases.build()
    model, reference = clb.load(content), reference_interpreter(content)
    state, cell = given[18:20]
    for call in range(3):
        expected, expected_cell = narrow_step([*given[:18], state, cell, *given[20:]], quants)
        y, state, cell = clb.lstm(
            *(given[0], given[1:5], given[5:9], given[12:16], state, cell),
            projection_weights=given[16],
            projection_bias=given[17],
            layer_norm_weights=given[20:],
            gate_quants=quants[::3],
            product_quants=[None, quants[4:6], quants[7:9], quants[10:]],
        )
        for ours in (y.numpy(), state.numpy(), model(*cases.arrays)[0]):
            assert_matches(ours, expected)
        assert_matches(cell.numpy(), expected_cell)
        # The state starts at zero, so the reference's stray read first matters in the second call.
        assert np.array_equal(invoke(reference, cases.arrays)[0], expected) == (not features or not call)


def test_sparse_hybrid_weights_give_what_dense_ones_do():
    class PrunedCases(RecurrentCases):
        def __init__(self, is_sparse):
            super().__init__()
            self.is_sparse = is_sparse
            for asymmetric in (False, True):
                self.lstm("LSTM", "hybrid", (3, 32), 48, outputs=32, asymmetric_quantize_inputs=asymmetric)

        def parameter(self, shape, dtype, span):
            if len(shape) == 1:
                return super().parameter(shape, dtype, span)
            given = pruned(self.rng, shape, dtype, {1: 16}), clb.Quant(span / 9)
            return sparse_constant(self, *given, blocks={1: 16}) if self.is_sparse else self.constant(*given)

    # The reference's own sparse kernel gives the state the input's scale, and drops zero points.
    PrunedCases(is_sparse=True).check_stream(context_for("cpu"), like=PrunedCases(is_sparse=False))


def test_eager_rnn_with_legacy_weights():
    cases = RecurrentCases()
    cases.rnn("RNN", np.uint8, (3, 5), 3, 19, fused_activation_function="TANH")
    given, _, (expected,) = _as_tensors(cases)
    assert_matches(clb.rnn(*given)[0].numpy(), expected)
    given[1] = clb.tensor(given[1].numpy(), quant=clb.Quant(1, 128))
    with pytest.raises(clb.QuantizationError, match="zero point of the input weights must be 0"):
        clb.rnn(*given)


def _basic_operands():
    """The arguments of `clb.lstm` for a basic kernel, and the reference's results."""
    cases = RecurrentCases()
    cases.basic_lstm(np.uint8, 3, 5, 19, state_is_input=True)
    (x, state, weights, bias, cell), _, expected = _as_tensors(cases)

    def per_gate(tensor, columns=...):
        gates = np.split(tensor.numpy(), 4)
        return [clb.tensor(gates[it][:, columns].copy(), quant=tensor.quant) for it in (0, 2, 1, 3)]

    return {
        "x": x,
        "weights": per_gate(weights, slice(5)),
        "recurrent_weights": per_gate(weights, slice(5, None)),
        "biases": per_gate(bias),
        "output_state": state,
        "cell_state": cell,
    }, expected


def test_eager_lstm_with_uint8_input():
    given, (y, cell, *_) = _basic_operands()
    before = given["cell_state"].numpy().copy()
    results = clb.lstm(**given)
    assert [it.quant for it in results[1:]] == list(BASIC_QUANTS)
    for ours, theirs in zip((*results, given["cell_state"]), (y, y, cell, before), strict=True):
        assert_matches(ours.numpy(), theirs)


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "quant", "message"),
    [
        ("x", (3, 5), np.uint8, clb.Quant(2**-7, 127), r"the input must have scale 2\*\*-7"),
        ("cell_state", (3, 19), np.int16, clb.Quant(2**-12), r"the cell state must have scale 2\*\*-11"),
        ("cell_state", (2, 19), np.int16, BASIC_QUANTS[1], r"must have shape \(3, 19\)"),
        ("weights", (19, 5), np.uint8, clb.Quant(1, 3), "must share one Quant"),
        ("layer_norm_weights", (19,), np.int16, clb.Quant(1), "no peephole, layer norm"),
    ],
)
def test_refusals_with_uint8_input(name, shape, dtype, quant, message):
    changed = clb.tensor(np.ones(shape, dtype), quant=quant)
    with pytest.raises(clb.Error, match=f"lstm: .*{message}"):
        clb.lstm(**_basic_operands()[0] | {name: [changed] * 4 if name.endswith("weights") else changed})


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
        ({"product_quants": [None] * 4}, "in the 8x8->8 form, the input is float32"),
        ({"product_quants": [clb.Quant(1)] * 4}, "pairs of clb.Quant"),
        ({"recurrent_weights": [np.ones(4, np.int8)] * 4}, "diagonal recurrent weights is int8"),
        ({"weights": [np.ones((4, 3), np.int16)] * 4}, "the input weights is int16"),
        ({"cell_clip": -1}, "must not be negative"),
        ({"activation": "sigmoid"}, "activation"),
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
    ("kind", "features", "options", "message"),
    [
        ("float", (), {"kernel_type": "BASIC"}, "takes at most 5"),
        ("float", (), {"kernel_type": 2}, "2 names no kernel type"),
        ("float", (1,), {"outputs": 3}, "as many outputs as cells"),
        ("integer", (1,), {}, "diagonal recurrent weights need float input"),
        ("integer", (), {"cell_exponent": -8}, "power of two"),
        ("integer", (), {"cell_exponent": -16}, "power of two"),
        ("8x8->8", NARROW, {"outputs": 4}, r"cell scale is 2\*\*-15"),
        ("8x8->8", ("norm",), {"outputs": 4}, "neither an input gate"),
        ("8x8->8", (*NARROW, "peephole"), {"outputs": 4}, "nor peepholes"),
        ("8x8->8", ("cifg",), {"outputs": 4}, "has layer normalization"),
        ("8x8->8", ("cifg", "norm"), {}, "and a projection"),
    ],
)
def test_refused_files(kind, features, options, message):
    cases = RecurrentCases()
    cases.lstm("LSTM", kind, (2, 5), 4, *features, **options)
    with pytest.raises(clb.Error, match=message):
        clb.load(cases.build())
