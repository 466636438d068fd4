"""The rarer types of weights and results, in all operators that multiply by weights."""

import numpy as np
import pytest

import clbackend as clb
from clbackend import Quant
from clbackend.ir.values import FLOAT32, INT2, INT4, INT8, INT16, INT32, INT64, UINT8
from tests.conftest import context_for
from tests.support.reference import assert_matches, run_reference
from tests.support.weighted import WeightedCases, window

DENSE = "FULLY_CONNECTED"
BIAS_TYPES = {FLOAT32: FLOAT32, INT8: INT32, INT16: INT64}


def test_sub_byte_weights():
    cases = WeightedCases()
    for x, bias in BIAS_TYPES.items():
        cases.layer(DENSE, (x, INT4, bias), (3, 13), (5, 13))
        cases.layer(DENSE, (x, INT2, bias), (3, 13), (5, 13), per_channel=False, constant=x != INT8)
        cases.layer("CONV_2D", (x, INT4, bias), (1, 4, 4, 3), (5, 3, 3, 3), constant=x != FLOAT32, **window())
    for channels in (1, 3):
        cases.layer("DEPTHWISE_CONV_2D", (INT8, INT4, INT32), (1, 4, 4, channels), (1, 3, 3, 3), **window())
    cases.check(context_for("cpu"))


def test_sub_byte_weights_that_the_reference_lacks_act_as_int8():
    rng = np.random.default_rng(0)
    x = clb.tensor(rng.standard_normal((1, 3, 3, 2), "f"), context=context_for("generic"))
    stored = rng.integers(-2, 2, (3, 2, 2, 2))
    narrow, wide = (clb.tensor(stored.astype(it), Quant(0.1), context=x.context) for it in (INT2, INT8))
    np.testing.assert_array_equal(clb.transpose_conv(x, narrow), clb.transpose_conv(x, wide))


def test_legacy_hybrid_weights_are_signed_bytes():
    cases = WeightedCases()
    stored, bias = cases.rng.integers(0, 256, (5, 2, 2, 3), UINT8), cases.constant(np.ones(5, "f"))
    x = cases.random((2, 2, 2, 3), FLOAT32)
    cases.add("CONV_2D", [x, cases.constant(stored, Quant(0.01)), bias], FLOAT32, **window())
    cases.add(DENSE, [x, cases.given(stored.reshape(5, 12), Quant(0.01)), bias], FLOAT32)
    per_filter = Quant(np.linspace(0.01, 0.02, 5), 0, 0)
    cases.add(DENSE, [x, cases.constant(stored.reshape(5, 12), per_filter), bias], FLOAT32)
    cases.check(context_for("generic"))


@pytest.mark.parametrize("target", ["cpu", "mali"])
def test_int16_products(target):
    cases = WeightedCases()
    for bias in (INT32, INT64):
        options = {"per_channel": bias == INT64, "quantized_bias_type": bias}
        cases.layer(DENSE, (INT16, INT16, bias), (40, 21), (30, 21), **options)
    x = cases.random((40, 21), INT16, Quant(0.013))
    small = cases.rng.integers(-128, 128, (30, 21))  # Sums of these fit 32 bits.
    for dtype, zero_point in ((INT16, 0), (INT8, -100)):
        cases.add(DENSE, [x, cases.constant(small.astype(dtype), Quant(0.07, zero_point))], INT16, Quant(1.7))
    extreme = cases.rng.integers(-(2**15), 2**15, (30, 21), INT16)
    for add, zero_point in ((cases.constant, 2**15 - 1), (cases.given, -(2**15))):
        cases.add(DENSE, [x, add(extreme, Quant(0.07, zero_point))], INT16, Quant(700))
    cases.check(context_for(target))


def _uint8_layer(cases, rows, shape=(8, 32), zeros=(128, 128, 0), *, constant=True, **options):
    x = cases.random((rows, shape[1]), UINT8, Quant(0.013, zeros[0]))
    stored = cases.rng.integers(0, 256, shape, UINT8)
    weights = (cases.constant if constant else cases.given)(stored, Quant(0.07, zeros[1]))
    bias = cases.constant(cases.rng.integers(-999, 999, shape[0], INT32), Quant(0.013 * 0.07))
    y = cases.tensor((), INT16, Quant(0.003, zeros[2]))
    workspace = [cases.tensor((rows, shape[1]), UINT8)] if options.get("weights_format") else []
    cases.op(DENSE, [x, weights, bias], [y, *workspace], **options)
    cases.output(y, *workspace)


@pytest.mark.parametrize("format", ["tflite", "circle"])
def test_uint8_to_int16_with_plain_and_shuffled_weights(format):
    twins = WeightedCases(), WeightedCases(format)
    for cases in twins:
        _uint8_layer(cases, 3, zeros=(100, 140, -7), fused_activation_function="RELU")
        _uint8_layer(cases, 1, weights_format=1, fused_activation_function="RELU")
        _uint8_layer(cases, 4, weights_format=1, constant=False)
        _uint8_layer(cases, 4, (8, 16), weights_format=1, constant=False)
    twins[1].check(context_for("generic"), run_reference(twins[0].build(), twins[0].arrays))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": (6, 32)}, "tiles of 4 by 16"),
        ({"zeros": (127, 128, 0)}, "the input must be 128, not 127"),
        ({"weights_format": 2}, "2 names no format"),
    ],
)
def test_shuffled_refusals(options, message):
    cases = WeightedCases()
    _uint8_layer(cases, 1, **{"weights_format": 1} | options)
    with pytest.raises(clb.Error, match=message):
        clb.load(cases.build())


@pytest.mark.parametrize("target", ["cpu", "mali"])
def test_batch_matmul_to_int32_multiplies_stored_values(target):
    cases = WeightedCases()
    for quant in (None, Quant(0.1, 9)):
        a, b = cases.random((2, 1, 5, 3), INT8, quant), cases.random((3, 5, 4), INT8, quant)
        cases.add("BATCH_MATMUL", [a, b], INT32, quant, adj_x=True)
    b = cases.constant(cases.rng.integers(-128, 128, (3, 7), INT8), Quant(np.arange(1, 8), 3, 1))
    cases.add("BATCH_MATMUL", [a, b], INT32)
    cases.check(context_for(target))


def _ones(dtype, quant=None):
    return clb.tensor(np.ones((2, 2), dtype), quant, context=context_for("generic"))


def test_eager_calls_take_the_type_of_the_result():
    assert_matches(clb.batch_matmul(_ones(INT8), _ones(INT8), dtype=INT32), np.full((2, 2), 2, INT32))
    x = _ones(UINT8, Quant(1, 101))
    assert_matches(clb.fully_connected(x, x, dtype=INT16, out_quant=Quant(2)), np.full((2, 2), 10000, INT16))


@pytest.mark.parametrize(
    ("function", "x", "weights", "dtype", "message"),
    [
        (clb.fully_connected, INT8, (INT8, 0), INT16, "with int8 input, the result is int16"),
        (clb.fully_connected, INT8, (INT16, 0), None, "the weights' type is int16"),
        (clb.fully_connected, INT8, (INT4, 1), None, "must be 0, not 1"),
        (clb.batch_matmul, INT16, (INT16, 1), None, "must be 0, not 1"),
        (clb.fully_connected, FLOAT32, (UINT8, 128), None, "must be 0, not 128"),
        (clb.batch_matmul, INT16, (INT16, 0), INT32, "with int16 input, the result is int32"),
        (clb.batch_matmul, INT8, (INT16, 0), INT32, "one type"),
        (clb.batch_matmul, INT8, (INT8, 0), INT32, "out_quant was given"),
    ],
)
def test_refusals(function, x, weights, dtype, message):
    quant = None if x == FLOAT32 else Quant(1)
    with pytest.raises(clb.Error, match=message):
        function(_ones(x, quant), _ones(weights[0], Quant(1, weights[1])), dtype=dtype, out_quant=quant)
