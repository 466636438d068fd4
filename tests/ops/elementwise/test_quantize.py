import itertools

import numpy as np

import clbackend as clb
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.quantized import EIGHT_BIT, QUANTIZED, every_input, every_value, random_quant


def test_floats_next_to_every_tie(context):
    cases = Cases()
    for dtype in QUANTIZED * 2:
        quant = random_quant(cases.rng, dtype)
        ties = ((every_value(dtype) + 0.5 - quant.zero_point) * quant.scale).astype(np.float32)
        near = (ties.view(np.int32) + np.int32([[-2], [-1], [0], [1], [2]])).view(np.float32)
        cases.add("QUANTIZE", [cases.given(near)], dtype, quant)
    cases.check(context)


def test_huge_floats_saturate():
    x = clb.tensor(np.float32([np.inf, 1e10, -1e10, -np.inf, np.nan]), context=context_for("cpu"))
    assert clb.quantize(x, out_quant=clb.Quant(0.1, 3)).numpy().tolist() == [127, 127, -128, -128, -128]


def test_between_integer_types():
    cases = Cases()
    pairs = [*itertools.product(EIGHT_BIT, QUANTIZED), (np.int16, np.int8), (np.int16, np.int16)]
    for source, target in pairs:
        x = every_input(cases, source)
        for spread in (0.3, 1, 6):
            cases.add("QUANTIZE", [x], target, random_quant(cases.rng, target, spread))
    for source, zero_point, target in (
        (np.uint8, 131, np.int8),
        (np.int8, -125, np.uint8),
        (np.int8, 50, np.int8),
    ):
        x = cases.given(every_value(source), clb.Quant(0.1, zero_point))
        cases.add("QUANTIZE", [x], target, clb.Quant(0.1, 3))
    cases.add("QUANTIZE", [every_input(cases, np.int16)], np.int32, clb.Quant(1e-6))
    for target in (np.int8, np.int16):
        x = cases.given(cases.rng.integers(-(2**20), 2**20, 999, np.int32), clb.Quant(1e-5, 7))
        cases.add("QUANTIZE", [x], target, random_quant(cases.rng, target))
    cases.check(context_for("cpu"))


def test_per_axis():
    cases = Cases()
    for axis, length in enumerate(shape := (3, 5, 18)):
        quant = clb.Quant(cases.rng.uniform(0.01, 0.03, length), cases.rng.integers(-9, 9, length), axis)
        y = cases.tensor(shape, np.int8, quant)
        cases.op("QUANTIZE", [cases.random(shape, np.float32)], [y])
        cases.output(y)
        cases.add("DEQUANTIZE", [y], np.float32)
    cases.check(context_for("cpu"))


def test_dequantize_is_one_exact_multiply():
    for dtype in QUANTIZED:
        values, quant = every_value(dtype), random_quant(np.random.default_rng(0), dtype)
        y = clb.dequantize(clb.tensor(values, quant, context=context_for("cpu")))
        expected = (values.astype(np.float64) - quant.zero_point) * quant.scale
        np.testing.assert_array_equal(y.numpy(), expected.astype(np.float32), strict=True)
