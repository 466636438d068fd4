import math

import numpy as np
import pytest

import clbackend as clb
from clbackend.tolerance import Tolerance
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.quantized import EDGE_FLOATS, EIGHT_BIT, QUANTIZED, every_input, every_value, random_quant
from tests.support.reference import assert_matches


def add_sigmoids(cases, x, dtype):
    least, is_wide = np.iinfo(dtype).min, dtype == np.int16
    cases.add("LOGISTIC", [x], dtype, clb.Quant(2**-15) if is_wide else clb.Quant(2**-8, least))
    cases.add("TANH", [x], dtype, clb.Quant(2**-15) if is_wide else clb.Quant(2**-7, least + 128))


def test_tables_on_every_target(context):
    cases = Cases()
    for dtype in QUANTIZED:
        x = every_input(cases, dtype)
        add_sigmoids(cases, x, dtype)
        cases.add("GELU", [x], dtype, random_quant(cases.rng, dtype))
    cases.check(context)


def test_tables_at_many_scales():
    cases = Cases(seed=1)
    for spread in np.geomspace(0.03, 10, 8):
        for dtype in QUANTIZED:
            x, quant = every_input(cases, dtype, spread), random_quant(cases.rng, dtype, spread)
            add_sigmoids(cases, x, dtype)
            for approximate in (False, True):
                cases.add("GELU", [x], dtype, quant, approximate=approximate)
            if dtype in EIGHT_BIT:
                cases.add("HARD_SWISH", [x], dtype, quant)
            if dtype != np.uint8:
                cases.add("LOG", [x], dtype, random_quant(cases.rng, dtype))
            if dtype != np.uint8 and spread < 1:
                cases.add("EXP", [x], dtype, random_quant(cases.rng, dtype, 3))
    for scale in (2**-13, 2**-12, 1.0005 * 2**-12, 2**-11, 1e-12, 2):
        add_sigmoids(cases, cases.given(every_value(np.int16), clb.Quant(scale)), np.int16)
    # These scales give another table if the multipliers are derived in double.
    x = cases.given(every_value(np.int8), clb.Quant(0.03472362, -4))
    cases.add("HARD_SWISH", [x], np.int8, clb.Quant(0.017085979, -41))
    cases.check(context_for("cpu"))


@pytest.mark.parametrize("dtype", QUANTIZED)
def test_quantized_rectifiers(dtype):
    cases, slope_type = Cases(), np.int8 if dtype == np.int16 else dtype
    quant = random_quant(cases.rng, dtype)
    x = cases.given(every_value(dtype).reshape(-1, 32), quant)
    for out_quant in (quant, *(random_quant(cases.rng, dtype, spread) for spread in (0.2, 1, 1, 5))):
        for name in ("RELU", "RELU6") if dtype == np.int16 else ("RELU", "RELU6", "RELU_N1_TO_1"):
            cases.add(name, [x], dtype, out_quant)
        for alpha in (0.2, -0.25):
            cases.add("LEAKY_RELU", [x], dtype, out_quant, alpha=alpha)
        slopes = cases.random((32,), slope_type, random_quant(cases.rng, slope_type, 0.1))
        cases.add("PRELU", [x, slopes], dtype, out_quant)
    cases.check(context_for("cpu"))


@pytest.mark.parametrize("target", ["cpu", "generic"])
def test_floats(target):
    cases = Cases()
    inputs = cases.given(np.linspace(-20, 20, 2501, dtype=np.float32)), cases.given(EDGE_FLOATS)
    for x in inputs:
        for name in ("RELU", "RELU6", "RELU_N1_TO_1", "HARD_SWISH", "LOGISTIC", "TANH", "GELU", "LOG"):
            cases.add(name, [x], np.float32)
        cases.add("GELU", [x], np.float32, approximate=True)
        cases.add("LEAKY_RELU", [x], np.float32, alpha=0.3)
        cases.add("EXP", [x], np.float32)
    cases.add("PRELU", [cases.random((2, 5, 7), np.float32), cases.random((5, 1), np.float32)], np.float32)
    cases.check(context_for(target))


def test_logistic_keeps_its_relative_precision_in_the_tail():
    x = np.append(np.linspace(-86, 30, 4001, dtype=np.float32), np.float32([-np.inf, np.inf, np.nan]))
    y = clb.logistic(clb.tensor(x, context=context_for("cpu")))
    exact = 1 / (1 + np.exp(-x.astype(np.float64)))
    assert_matches(y.numpy(), exact.astype(np.float32), tolerance=Tolerance(1e-6))


@pytest.mark.parametrize(
    ("function", "dtype", "expected"),
    [
        (clb.relu, np.int8, clb.Quant(0.5)),
        (clb.logistic, np.int8, clb.Quant(1 / 256, -128)),
        (clb.logistic, np.int16, clb.Quant(1 / 32768)),
        (clb.tanh, np.uint8, clb.Quant(1 / 128, 128)),
    ],
)
def test_default_quantization(function, dtype, expected):
    assert (
        function(clb.tensor(np.ones(0, dtype), clb.Quant(0.5), context=context_for("cpu"))).quant == expected
    )


def test_gelu_keeps_its_relative_accuracy_far_into_the_tail():
    x = np.linspace(-12, 12, 4001, dtype=np.float32)
    ours = clb.gelu(clb.tensor(x, context=context_for("cpu"))).numpy()
    exact = [it * math.erfc(-it / math.sqrt(2)) / 2 for it in x.tolist()]
    assert_matches(ours, np.float32(exact), tolerance=Tolerance(3e-5))
