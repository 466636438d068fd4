import numpy as np
import pytest

import clbackend as clb
from tests.conftest import context_for
from tests.support.reference import assert_matches
from tests.support.weighted import KINDS, WeightedCases

NAME = "FULLY_CONNECTED"


@pytest.mark.parametrize("kind", KINDS)
def test_matches_the_reference(kind):
    cases = WeightedCases()
    cases.layer(NAME, kind, (3, 37), (21, 37), fused_activation_function="RELU")
    cases.layer(NAME, kind, (2, 3, 8), (5, 8), keep_num_dims=True, asymmetric_quantize_inputs=True)
    cases.layer(NAME, kind, (2, 3, 4), (1, 6), bias=False, per_channel=False)
    cases.layer(NAME, kind, (1, 1100), (4, 1100), constant=False, per_channel=False)
    cases.check(context_for("generic"))


def _sweep(cases, dtype, weights_quant, out_scale):
    """Every input value times one, for each of the weights' scales."""
    limits = np.iinfo(dtype)
    x = cases.given(np.arange(limits.min, limits.max + 1, dtype=dtype).reshape(-1, 1), clb.Quant(1))
    weights = cases.constant(np.ones((np.size(weights_quant.scale), 1), np.int8), weights_quant)
    cases.add(NAME, [x, weights], dtype, clb.Quant(out_scale))


def test_rounds_the_double_product_once(context):
    """Scales such as 3/10 lie just below their true value, and only rounding the product restores the tie."""
    cases = WeightedCases()
    for out_scale in (4, 6, 10, 14, 98, 1e20):
        _sweep(cases, np.int16, clb.Quant(np.arange(1, 20), 0, 0), out_scale)
    _sweep(cases, np.int8, clb.Quant(1), 4)
    cases.check(context)


def test_huge_scales_saturate():
    x = clb.tensor(np.array([[-3], [0], [1]], np.int8), clb.Quant(1e30), context=context_for("generic"))
    weights = clb.tensor(np.ones((1, 1), np.int8), clb.Quant(1e30), context=x.context)
    assert clb.fully_connected(x, weights, out_quant=clb.Quant(1e-30)).numpy().ravel().tolist() == [
        -128,
        0,
        127,
    ]


def test_int8_weights_may_have_a_zero_point():
    quant, context = clb.Quant(1, 3), context_for("generic")
    x, weights = (clb.tensor(np.array([it], np.int8), quant, context=context) for it in ([4, 5], [6, 1]))
    assert clb.fully_connected(x, weights, out_quant=quant).numpy().tolist() == [[2]]


@pytest.mark.parametrize("asymmetric", [False, True])
def test_hybrid_input_gets_the_reference_codes(asymmetric):
    """Identity weights expose each code. The rows' extremes put zero points and values on ties."""
    cases = WeightedCases()
    reach = cases.rng.uniform(0.01, 100, (600, 1)).astype("f")
    ends = np.array([(-1, 1), (-1, 9), (-9, 1), (-1, 5), (0, 1), (-1, 0), (0, 0), (-1e-20, 1)], "f")
    ends = np.concatenate(
        [ends[cases.rng.integers(0, len(ends), 600)] * reach, ends, [(-127, 128)]], dtype="f"
    )
    rows = np.linspace(ends[:, 0], ends[:, 1], 16, axis=1, dtype="f")
    rows[-1, 1:5] = -2.5, -0.5, 0.5, 1.5
    identity = cases.constant(np.eye(16, dtype=np.int8), clb.Quant(1))
    for row in (rows / np.abs(rows).max(1, keepdims=True).clip(1e-9), rows):
        cases.add(NAME, [cases.given(row), identity], np.float32, asymmetric_quantize_inputs=asymmetric)
    cases.check(context_for("generic"))


def test_eager_call():
    rng = np.random.default_rng(0)
    x, weights, bias = (rng.standard_normal(shape, "f") for shape in ((2, 3, 5), (4, 5), (4,)))
    y = clb.fully_connected(x, weights, bias, keep_dims=True, activation="relu")
    assert_matches(y.numpy(), np.maximum(x @ weights.T + bias, 0))
    assert clb.fully_connected(x[:0], weights).shape == (0, 4)


@pytest.mark.parametrize(
    ("x", "weights", "options", "message"),
    [
        ((2, 5), (3, 4), {}, "rows of 4"),
        ((2, 0), (3, 0), {}, "rows of 0"),
        ((2, 4), (4,), {}, "rank 2"),
        ((4, 2), (3, 4), {"keep_dims": True}, "must end in an axis of 4"),
    ],
)
def test_refusals(x, weights, options, message):
    with pytest.raises(clb.ShapeError, match=message):
        clb.fully_connected(np.ones(x, "f"), np.ones(weights, "f"), **options)
