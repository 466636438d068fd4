import numpy as np
import pytest

import clbackend as clb
from clbackend.kernels.gpu import watchdog
from tests.conftest import context_for
from tests.support.reference import assert_matches
from tests.support.sequences import SequenceCases, numpy_gru

SHAPE = (3, 4, 5)


@pytest.mark.parametrize("weights_type", [np.float32, np.int8])
def test_bidirectional_rnn(weights_type):
    cases = SequenceCases()
    for time_major in (False, True):
        for aux in (None, "weighted", "alone"):
            # With time first, the reference's merged hybrid layer crashes unless it is asymmetric.
            options = {"merge_outputs": (aux == "alone") == time_major, "time_major": time_major}
            cases.bidirectional_rnn(
                weights_type, SHAPE, aux=aux, asymmetric_quantize_inputs=time_major, **options
            )
    cases.check_stream(context_for("cpu"))


@pytest.mark.parametrize("weights_type", [np.float32, np.int8])
def test_bidirectional_lstm(weights_type):
    cases = SequenceCases()
    for time_major in (False, True):
        for aux in (None, "weighted", "alone"):
            # With the batch first, the reference finds the states of a merged output only for one sequence.
            shape = SHAPE if time_major or aux else (1, 4, 5)
            cases.bidirectional_lstm(
                weights_type, shape, aux=aux, time_major=time_major, merge_outputs=not aux
            )
    options = {"cell_clip": 0.5, "proj_clip": 0.3, "asymmetric_quantize_inputs": True, "merge_outputs": True}
    cases.bidirectional_lstm(
        weights_type, SHAPE, "cifg", "peephole", outputs=4, aux="weighted", time_major=True, **options
    )
    cases.check_stream(context_for("cpu"))


def test_a_backward_sequence_of_any_length_cut_in_time(monkeypatch):
    monkeypatch.setattr(watchdog, "STEPS_PER_ITEM", 3000)
    cases = SequenceCases()
    cases.bidirectional_rnn(np.float32, SHAPE, merge_outputs=True)
    cases.table.tensors[cases.table.inputs[0]].shapeSignature = [3, -1, 5]
    for steps in (1, 9, 14):
        cases.arrays = [np.empty((3, steps, 5), np.float32)]
        cases.check_stream(context_for("generic"))


def _on_generic(array):
    return clb.tensor(array, context=context_for("generic"))


@pytest.mark.parametrize("kind", ["rnn", "lstm"])
def test_eager_bidirectional_layers_are_two_plain_ones(kind):
    rng = np.random.default_rng(0)

    def operands():
        if kind == "rnn":
            return [rng.standard_normal(it, "f") for it in ((6, 8), (6, 6), 6, (3, 6))]
        gates = [list(rng.standard_normal((4, *it), "f")) for it in ((6, 8), (6, 6), (6,))]
        return [*gates, *rng.standard_normal((2, 3, 6), "f")]

    def columns(weights, kept):
        return weights[:, kept] if kind == "rnn" else [it[:, kept] for it in weights]

    x, forward, backward = rng.standard_normal((3, 4, 8), "f"), operands(), operands()
    plain, both = (getattr(clb, f"{it}directional_sequence_{kind}") for it in ("uni", "bi"))
    ahead, *states = (it.numpy() for it in plain(_on_generic(x), *forward))
    behind, *others = (it.numpy() for it in plain(_on_generic(x[:, ::-1]), *backward))
    # The last three features are the auxiliary input.
    weights, *rest = zip(forward, backward, strict=True)
    main, aux = ([columns(it, kept) for it in weights] for kept in (slice(5), slice(5, 8)))
    results = both(
        _on_generic(x[..., :5]), main, *rest, aux_input=x[..., 5:], aux_weights=aux, merge_outputs=True
    )
    for ours, expected in zip(results, [np.dstack([ahead, behind[:, ::-1]]), *states, *others], strict=True):
        assert_matches(ours.numpy(), expected)


def test_svdf():
    cases = SequenceCases()
    cases.svdf(np.float32, (3, 7), 5, 2, 3, fused_activation_function="RELU")
    cases.svdf(np.int8, (3, 7), 5, 2, 3, asymmetric_quantize_inputs=True)
    cases.integer_svdf((3, 7), 5, 2, 3)
    cases.svdf(np.float32, (1, 7), 4, 1, 1, bias=False, fused_activation_function="TANH")
    cases.svdf(np.uint8, (3, 7), 5, 2, 3)
    for _ in range(8):
        cases.integer_svdf((40, 30), 64, 1, 2, bias=False)
    cases.check_stream(context_for("cpu"), calls=5)


def test_eager_svdf_saturates_a_sum_beyond_32_bits():
    def quantized(array, dtype):
        return clb.tensor(np.array(array, dtype), quant=clb.Quant(1), context=context_for("generic"))

    x, feature_weights = quantized([[100]], np.int8), quantized([[127], [-127]], np.int8)
    time_weights = quantized([[32767] * 4] * 2, np.int16)
    state = quantized([[1, 30000, 30001, 30002, 2, -30000, -30001, -30002]], np.int16)
    y, later = clb.svdf(x, feature_weights, time_weights, None, state, out_quant=clb.Quant(2**23))
    assert y.numpy().tolist() == [[127, -128]]
    assert later.numpy().tolist() == [[30000, 30001, 30002, 12700, -30000, -30001, -30002, -12700]]
    assert state.numpy()[0, 0] == 1


def numpy_rope(x, sin, cos):
    first, second = np.split(x, 2, axis=-1)
    return x * cos + np.concatenate([-second, first], axis=-1) * sin


def test_circle_operators():
    cases = SequenceCases("circle")
    expected = [
        numpy_gru(*cases.gru((6, 1, 5), 5))[-1:],
        numpy_gru(*cases.gru((4, 3, 5), 19, bias=False, return_sequences=True)),
        numpy_gru(*cases.gru((3, 1, 2), 4))[-1:],
    ]
    swapped = cases.table.operators[-1]
    swapped.inputs = [swapped.inputs[it] for it in (0, 3, 4, 1, 2, 5)]
    for positions in (1, 3):
        shapes = (2, 4, 3, 10), (1, 1, positions, 10), (1, 1, positions, 10)
        cases.add("ROPE", [cases.random(it, np.float32) for it in shapes], np.float32)
        expected.append(numpy_rope(*cases.arrays[-3:]))
    model = clb.load(cases.build(), context=context_for("cpu"))
    for _ in range(2):  # A GRU starts anew at each call.
        for ours, theirs, label in zip(model(*cases.arrays), expected, cases.descriptions, strict=True):
            assert_matches(ours, theirs, label)


def test_eager_gru_and_rope():
    x, *operands = SequenceCases("circle").gru((4, 3, 5), 6)
    expected = numpy_gru(x, *operands)
    y, state = clb.gru(_on_generic(x.swapaxes(0, 1)), *operands)
    assert_matches(y.numpy(), expected.swapaxes(0, 1))
    assert_matches(state.numpy(), expected[-1])
    sin, cos = expected[:2]
    assert_matches(clb.rope(_on_generic(expected), sin, cos).numpy(), numpy_rope(expected, sin, cos))


def _zeros(*shapes):
    return [None if it is None else np.zeros(it, np.float32) for it in shapes]


def test_eager_refusals():
    x, *layer = _zeros((2, 3, 4), (5, 4), (5, 5), 5, (2, 5))
    pairs = [(it, it) for it in layer]
    for options, message in (
        ({"aux_input": x[:, :2]}, "must have the steps and batch"),
        ({"aux_weights": pairs[0]}, "no auxiliary input"),
        ({"aux_input": x, "aux_weights": (layer[0], None)}, "backward: the auxiliary weights must be given"),
        (
            {"aux_input": x, "aux_weights": pairs[1]},
            r"forward: the auxiliary weights must have shape \(5, 4\)",
        ),
        ({"aux_weights": layer[0]}, "must be a pair"),
    ):
        with pytest.raises(clb.ShapeError, match=message):
            clb.bidirectional_sequence_rnn(x, *pairs, **options)
    for function, shapes, options, message in (
        (clb.svdf, ((2, 4), (6, 4), (6, 3), None, (2, 18)), {"rank": 4}, "positive divisor of 6"),
        (clb.svdf, ((2, 4), (6, 4), (6, 3), None, (2, 17)), {}, "2 rows of 18"),
        (clb.svdf, ((2, 5), (6, 4), (6, 3), None, (2, 18)), {}, "the feature weights must have shape"),
        (clb.gru, ((2, 3, 4), (6, 4), (6, 3), None, None, (2, 3)), {}, "the input weights must have shape"),
        (clb.rope, ((2, 3), 3, 3), {}, "even length"),
        (clb.rope, (4, (2, 4), 4), {}, "must broadcast to the input"),
    ):
        with pytest.raises(clb.ShapeError, match=message):
            function(*_zeros(*shapes), **options)


def test_refused_files():
    cases = SequenceCases("circle")
    cases.add("ROPE", [cases.random((1, 1, 1, 4), np.float32)] * 3, np.float32, mode=1)
    cases.bidirectional_rnn(np.int8, (5000, 1, 2), time_major=True)
    with pytest.raises(clb.UnsupportedError, match=r"only GPT_NEOX.*may have 4096 steps, not 5000"):
        clb.load(cases.build())
