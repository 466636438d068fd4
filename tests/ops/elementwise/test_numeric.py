"""Trigonometry, step functions, bitwise operators and their kin, against the reference."""

import numpy as np
import pytest

import clbackend as clb
from clbackend import Quant
from clbackend.ir.values import BFLOAT16
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.reference import assert_matches

EDGES = np.array([0, -0.0, 0.5, -0.5, 1.5, 2.5, -3.5, 1e-20, 8388607.5, 1e9, -3e38, np.inf, -np.inf, np.nan])


@pytest.fixture
def context():
    """These kernels are alike on every target, and tests/drivers/corpus/ takes them to the others."""
    return context_for("cpu")


def reals(cases, dtype=np.float32):
    with np.errstate(over="ignore"):
        return np.concatenate([EDGES, cases.rng.normal(0, 4, 50)]).astype(dtype)


def test_functions_of_floats(context):
    cases = Cases()
    for name in ("SIN", "COS", "CEIL", "ROUND", "SIGN", "ELU", "RELU_0_TO_1"):
        cases.add(name, [cases.given(reals(cases))], np.float32)
    for name, dtype in (
        ("SIN", np.float16),
        ("COS", np.float16),
        ("ROUND", np.float16),
        ("ROUND", BFLOAT16),
        ("SIGN", np.float64),
    ):
        cases.add(name, [cases.given(reals(cases, dtype))], dtype)
    for dtype in (np.float32, np.float16, BFLOAT16):
        pairs = np.meshgrid(reals(cases, dtype)[:24], reals(cases, dtype)[:24])
        cases.add("ATAN2", [cases.given(it) for it in pairs], dtype)
    cases.check(context)


def test_a_huge_angle_does_not_spoil_its_neighbours(context):
    cases = Cases()
    x = cases.given(np.float32(10 ** cases.rng.uniform(-6, 10, 4096) * cases.rng.choice([-1, 1], 4096)))
    for name in ("SIN", "COS"):
        cases.add(name, [x], np.float32)
    cases.check(context)


def test_fake_quant_gives_the_very_floats(context):
    cases = Cases()
    x = cases.given(np.concatenate([reals(cases), np.arange(-200, 200, dtype=np.float32) / 32]))
    for low, high, bits in ((-1, 1, 8), (0, 15.9375, 8), (-3.3, 0.1, 16), (0.5, 2, 4), (-5, -1, 2)):
        y = cases.add("FAKE_QUANT", [x], np.float32, min=low, max=high, num_bits=bits)
        cases.add("BITCAST", [y], np.int32)
    cases.check(context)


def test_quantized_activations(context):
    cases = Cases()
    for name, dtype in (("ELU", np.int8), ("RELU_0_TO_1", np.int8), ("RELU_0_TO_1", np.uint8)):
        x = cases.given(np.arange(256).astype(dtype), Quant(0.021, 17))
        cases.add(name, [x], dtype, Quant(0.013, 40))
    cases.check(context)


def test_integers(context):
    cases = Cases()
    cases.add("SIGN", [cases.given(np.array([0, 5, -7, -(2**31)], np.int32))], np.int32)
    for dtype in (np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32):
        x = cases.random((3, 40), dtype)
        shifted = cases.tensor((), dtype)
        cases.op("RIGHT_SHIFT", [x, cases.given(np.arange(-3, 37).astype(dtype))], [shifted])
        cases.add("BITWISE_XOR", [shifted, cases.random((40,), dtype)], dtype)
    cases.check(context)


def test_add_n_of_few_and_of_many(context):
    cases = Cases()
    for dtype, count in ((np.float32, 3), (np.int32, 2), (np.float32, 100)):
        cases.add("ADD_N", [cases.random((4, 8), dtype) for _ in range(count)], dtype)
    cases.check(context)


def test_bucketize(context):
    cases = Cases()
    boundaries = [-3.5, 0.0, 0.0, 0.1, 2.5, 2.0**24 + 4]
    whole = np.array([-4, -3, 0, 2, 3, 2**24 + 2, 2**24 + 3, -(2**31)])
    doubles = np.append(reals(cases, np.float64), [0.1, np.float32(0.1), -1e-300, -np.nan])
    for x in (reals(cases), doubles, whole.astype(np.int32), whole):
        cases.add("BUCKETIZE", [cases.given(x)], np.int32, boundaries=boundaries)
    cases.add("BUCKETIZE", [cases.given(whole)], np.int32, boundaries=[])
    cases.check(context)


def test_bitcast_between_operators(context):
    cases = Cases()
    for shape, before, after in (
        ((3, 4), np.float32, np.uint8),
        ((5, 2), np.int16, np.uint32),
        ((2, 4), np.int32, np.float32),
        ((), np.int64, np.int16),
    ):
        source, bits = cases.tensor((), before), cases.tensor((), after)
        cases.op("NEG", [cases.random(shape, before)], [source])
        cases.op("BITCAST", [source], [bits])
        cases.add("CAST", [bits], np.float32)
    cases.add("BITCAST", [cases.constant([1.5, -2.0])], np.uint16)
    cases.check(context)


def test_log_softmax(context):
    cases = Cases()
    cases.add("LOG_SOFTMAX", [cases.given(cases.rng.normal(0, 30, (5, 37)).astype(np.float32))], np.float32)
    for dtype, shape in ((np.int8, (300, 37)), (np.uint8, (300, 3))):
        for scale in (1e-3, 0.02, 0.0626, 0.11, 0.9, 20):
            x = cases.random(shape, dtype, Quant(scale, 9))
            cases.add("LOG_SOFTMAX", [x], dtype, Quant(1 / 16, np.iinfo(dtype).max))
    cases.check(context)


def test_log_softmax_of_a_row_whose_sum_overflows_the_reference(context):
    x = clb.tensor(np.zeros(20_000, np.int8), Quant(0.1), context=context)
    assert_matches(clb.log_softmax(x).numpy(), np.full(20_000, 127 - round(16 * np.log(20_000)), np.int8))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: clb.add_n([]), "at least one"),
        (lambda x: clb.add_n([x, np.zeros(1, np.float32)]), "must be equal"),
        (lambda x: clb.bitcast(x, np.int64), "end in an axis of 2"),
        (lambda x: clb.bitcast(x, "U1"), "whole bytes"),
        (lambda x: clb.bucketize(x, [2, 1]), "must ascend"),
        (lambda x: clb.bucketize(x, 2), "sequence of numbers"),
        (lambda x: clb.fake_quant(x, 1, 1), "must be below"),
        (lambda x: clb.fake_quant(x, 0, 1, num_bits=40), "from 1 to 16"),
        (lambda x: clb.right_shift(x, x), "supported: int8"),
    ],
)
def test_refusals(context, call, message):
    with pytest.raises(clb.Error, match=message):
        call(clb.tensor(np.zeros(3, np.float32), context=context))
