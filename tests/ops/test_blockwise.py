"""FULLY_CONNECTED with a scale for each block of its int4 weights."""

import numpy as np
import pytest

import clbackend as clb
from clbackend.api.network import Network
from clbackend.importers.reader import read_model
from clbackend.ir.values import FLOAT32, INT4
from clbackend.verification import Verifier
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.reference import assert_matches, random_array, run_reference


def add_product(cases, x, filters, blocks, size, has_bias=True, **options):
    weights = random_array(cases.rng, (filters, blocks * size), INT4)
    scales = cases.rng.uniform(0.001, 0.1, (filters, blocks)).astype(np.float16)
    bias = cases.rng.standard_normal(filters, np.float32) if has_bias else None
    inputs = [x, cases.blockwise(weights, scales), cases.constant(bias) if has_bias else None]
    cases.add("FULLY_CONNECTED", inputs, np.float32, **options)
    return weights, scales, bias


def test_products_equal_litert_s(context):
    cases = Cases()
    for rows, filters, blocks in ((1, 16, 1), (1, 37, 11), (6, 5, 9), (39, 33, 2)):
        add_product(cases, cases.random((rows, blocks * 32), FLOAT32), filters, blocks, 32)
    add_product(cases, cases.random((2, 3, 256), FLOAT32), 18, 2, 128, has_bias=False, keep_num_dims=True)
    add_product(cases, cases.random((2, 64), FLOAT32), 16, 2, 32, fused_activation_function="RELU6")
    add_product(cases, cases.random((3, 36), FLOAT32), 17, 3, 12, asymmetric_quantize_inputs=True)
    add_product(cases, cases.given(np.zeros((1, 64), FLOAT32)), 5, 2, 32)
    cases.check(context)


@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_the_rows_may_be_free(target):
    cases = Cases()
    add_product(cases, cases.input((1, 96), FLOAT32, signature=(-1, 96)), 20, 3, 32)
    content = cases.build()
    model = clb.load(content, context=context_for(target))
    for rows in (1, 7, 34):
        x = random_array(cases.rng, (rows, 96), FLOAT32)
        assert_matches(model(x)[0], run_reference(content, [x])[0])


@pytest.mark.parametrize("size", [32, 12])
def test_the_eager_function_packs_on_the_device(size):
    cases = Cases()
    weights, scales, bias = add_product(cases, cases.random((5, 3 * size), FLOAT32), 19, 3, size)
    weights = clb.tensor(weights, quant=clb.Quant(scales, block_size=size))
    (expected,) = run_reference(cases.build(), cases.arrays)
    actual = clb.fully_connected(*cases.arrays, weights, bias, activation="relu")
    assert_matches(actual.numpy(), np.maximum(expected, 0))


def test_verify_finds_a_resolver_that_runs_it():
    cases = Cases()
    add_product(cases, cases.random((1, 64), FLOAT32), 16, 2, 32)
    verifier = Verifier(Network(read_model(cases.build())), context_for("cpu"))
    report = verifier.compare(cases.arrays)
    verifier.close()
    assert report.tensors == 1 and not report.differences


@pytest.mark.parametrize(
    ("x", "dtype", "options", "message"),
    [
        (np.zeros((1, 8), "i1"), INT4, {}, "with blockwise weights, the input is int8"),
        (np.zeros((1, 8), FLOAT32), "i1", {}, "blockwise weights is int8"),
        (np.zeros((1, 6), FLOAT32), INT4, {}, "fully_connected: "),
        (np.zeros((1, 8), FLOAT32), INT4, {"dtype": "i2"}, "neither dtype nor out_quant"),
    ],
)
def test_refusals(x, dtype, options, message):
    weights = clb.tensor(np.zeros((2, 8), dtype), quant=clb.Quant(np.ones((2, 2), "f2"), block_size=4))
    with pytest.raises(clb.Error, match=message):
        clb.fully_connected(x, weights, **options)
