import numpy as np
import pytest

import clbackend as clb
from tests.conftest import context_for
from tests.support.reference import assert_matches
from tests.support.weighted import WeightedCases, window

CONV, DEPTHWISE = "CONV_2D", "DEPTHWISE_CONV_2D"


@pytest.mark.parametrize("kind", ["float32", "uint8", "int8", "int16", "hybrid"])
def test_geometry_matches_the_reference(kind):
    cases = WeightedCases()
    cases.layer(CONV, kind, (2, 7, 6, 3), (5, 3, 2, 3), **window((2, 1)))
    cases.layer(CONV, kind, (1, 9, 8, 4), (17, 2, 3, 4), **window((1, 2), "VALID", (3, 2), "RELU6"))
    cases.layer(CONV, kind, (1, 4, 5, 6), (4, 3, 3, 3), **window(activation="RELU"))
    cases.layer(CONV, kind, (2, 20, 21, 5), (3, 3, 3, 5), per_channel=False, **window((3, 3)))
    cases.layer(CONV, kind, (1, 2, 2, 5), (1, 4, 5, 5), constant=False, **window())
    cases.layer(CONV, kind, (2, 3, 6, 9), (9, 1, 3, 1), **window((1, 2), activation="RELU"))
    cases.layer(CONV, kind, (1, 4, 5, 3), (6, 2, 3, 1), constant=False, **window())
    cases.layer(DEPTHWISE, kind, (2, 7, 6, 19), (1, 3, 2, 19), **window((2, 1), dilation=(1, 2)))
    cases.layer(
        DEPTHWISE, kind, (1, 5, 6, 3), (1, 3, 3, 6), **window(padding="VALID", activation="RELU_N1_TO_1")
    )
    cases.layer(DEPTHWISE, kind, (1, 6, 5, 1), (1, 4, 3, 8), **window((2, 2)))
    cases.layer(DEPTHWISE, kind, (1, 6, 5, 1), (1, 2, 3, 2), constant=False, **window())
    cases.check(context_for("generic"))


def test_a_group_for_each_channel_runs_as_a_depthwise_layer():
    cases = WeightedCases()
    cases.layer(CONV, "float32", (1, 1, 8, 16), (16, 1, 3, 1), **window())
    (step,) = clb.load(cases.build(), context=context_for("cpu")).plan()
    assert step.kernel.startswith("depthwise.")


def test_every_target_takes_every_type(context):
    cases = WeightedCases()
    for kind in ("float32", "uint8", "int16", "hybrid"):
        cases.layer(CONV, kind, (1, 5, 6, 8), (20, 3, 3, 8), **window())
        cases.layer(DEPTHWISE, kind, (1, 5, 6, 20), (1, 3, 3, 20), **window())
    cases.check(context)


def test_int16_rounding_follows_the_bias_type():
    cases = WeightedCases()
    shapes = (1, 6, 6, 8), (8, 3, 3, 8)
    cases.layer(CONV, "int16_bias32", *shapes, **window())
    cases.layer(CONV, "int16_bias32", *shapes, quantized_bias_type=np.int32, **window())
    cases.layer(CONV, "int16", *shapes, quantized_bias_type=np.int64, **window())
    cases.layer(DEPTHWISE, "int16", shapes[0], (1, 3, 3, 8), bias=False, **window())
    cases.check(context_for("generic"))


def test_int16_sums_beyond_32_bits():
    cases = WeightedCases()
    x = cases.given(np.full((1, 1, 1, 1024), 32767, np.int16), clb.Quant(1))
    weights = cases.constant(np.full((2, 1, 1, 1024), 127, np.int8), clb.Quant([1, 0.7], 0, 0))
    bias = cases.constant(np.array([-(2**33), 5]), clb.Quant([1, 0.7], 0, 0))
    cases.add(CONV, [x, weights, bias], np.int16, clb.Quant(2e5), **window())
    cases.check(context_for("generic"))


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_explicit_padding_in_both_layouts(layout):
    rng, context = np.random.default_rng(0), context_for("cpu")
    x, weights = rng.standard_normal((2, 5, 4, 3), "f"), rng.standard_normal((3, 2, 3, 3), "f")
    padding = ((3, 0), (1, 2))
    patches = np.lib.stride_tricks.sliding_window_view(np.pad(x, ((0, 0), *padding, (0, 0))), (2, 3), (1, 2))
    image = clb.to_layout(clb.tensor(x, context=context), layout)
    for function, filters, formula in (
        (clb.conv_2d, weights, "nyxcij,oijc->nyxo"),
        (clb.depthwise_conv_2d, weights[:1], "nyxcij,oijc->nyxc"),
    ):
        y = function(image, filters, stride=(2, 1), padding=padding)
        assert y.layout == layout
        assert_matches(clb.to_layout(y, "NHWC").numpy(), np.einsum(formula, patches[:, ::2], filters))


def test_empty_inputs():
    weights, bias = np.ones((2, 1, 1, 3), "f"), np.array([1, -2], "f")
    assert clb.conv_2d(np.ones((0, 4, 4, 3), "f"), weights, bias).shape == (0, 4, 4, 2)
    only_padding = clb.conv_2d(np.ones((1, 0, 1, 3), "f"), weights, bias, padding=((1, 1), (0, 0)))
    assert only_padding.numpy().tolist() == [[[[1, -2]], [[1, -2]]]]


def _ones(shape, dtype="f", quant=None):
    return lambda: clb.tensor(np.ones(shape, dtype), quant)


_Q = clb.Quant(0.5)
_X, _W = _ones((1, 4, 4, 4)), _ones((2, 3, 3, 4))
_X8, _W8 = _ones((1, 4, 4, 4), "i1", _Q), _ones((2, 2, 2, 4), "i1", _Q)


@pytest.mark.parametrize(
    ("operands", "options", "error", "message"),
    [
        ((_ones((4, 4, 4)), _W), {}, clb.ShapeError, "rank 4"),
        ((_X, _ones((2, 3, 3, 3))), {}, clb.ShapeError, "multiple of the weights' 3"),
        ((_X, _ones((3, 3, 3, 2))), {}, clb.ShapeError, "3 filters do not divide into 2 groups"),
        ((_X, _W, _ones((3,))), {}, clb.ShapeError, "bias has shape"),
        ((_X, _W, _ones((2,), "i4")), {}, clb.UnsupportedError, "the bias is int32"),
        ((_X, _W), {"stride": 0}, clb.ShapeError, "stride"),
        ((_X, _W), {"dilation": 2, "padding": "valid"}, clb.ShapeError, "does not fit"),
        ((_X, _W), {"activation": "tanh"}, clb.UnsupportedError, "activation"),
        ((_X, _W), {"out_quant": _Q}, clb.QuantizationError, "not quantized"),
        ((_X8, _W), {"out_quant": _Q}, clb.UnsupportedError, "is float32"),
        ((_X8, _W8), {}, clb.QuantizationError, "requires out_quant"),
        ((_X8, _ones((2, 2, 2, 4), "i1")), {"out_quant": _Q}, clb.QuantizationError, "needs a scale"),
        (
            (_X8, _ones((2, 2, 2, 4), "i1", clb.Quant(1, 3))),
            {"out_quant": _Q},
            clb.QuantizationError,
            "must be 0",
        ),
        (
            (_X8, _ones((2, 2, 2, 4), "i1", clb.Quant([1, 2], 0, 1))),
            {"out_quant": _Q},
            clb.QuantizationError,
            "axis 1",
        ),
        (
            (_ones((1, 4, 4, 4), "i2", _Q), _W8),
            {"out_quant": clb.Quant(1, 1)},
            clb.QuantizationError,
            "must be 0",
        ),
    ],
)
def test_refusals(operands, options, error, message):
    with pytest.raises(error, match=f"conv_2d: .*{message}"):
        clb.conv_2d(*(make() for make in operands), **options)


@pytest.mark.parametrize("shape", [(2, 3, 3, 4), (1, 3, 3, 6)])
def test_depthwise_refuses_other_weights(shape):
    with pytest.raises(clb.ShapeError, match="a multiple of the input's 4 channels"):
        clb.depthwise_conv_2d(_X(), np.ones(shape, "f"))
