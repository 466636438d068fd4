"""What all elementwise operators share: folding, the eager functions and their refusals."""

import math

import numpy as np
import pytest

import clbackend as clb
from clbackend.ir.values import Value
from clbackend.ops.elementwise.add import Add
from clbackend.ops.elementwise.base import Elementwise
from clbackend.ops.operator import Node
from clbackend.tolerance import ELEMENTWISE
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.quantized import every_value
from tests.support.reference import assert_matches, run_reference

Q = clb.Quant(0.5)
A, B = np.float32([-7.5, -0.25, 0.5, 9]), np.float32([2, -0.25, 3, 0.5])


def ones(dtype, quant=None, shape=(2, 3), layout=None):
    return clb.tensor(np.ones(shape, dtype), quant, layout, context_for("cpu"))


def test_constants_fold_to_what_the_reference_computes(monkeypatch):
    monkeypatch.setattr(Elementwise, "lower", lambda operator, *_: pytest.fail(f"{operator} was not folded"))
    cases = Cases()
    binary = [
        "ADD",
        "SUB",
        "MUL",
        "DIV",
        "FLOOR_DIV",
        "FLOOR_MOD",
        "MAXIMUM",
        "MINIMUM",
        "SQUARED_DIFFERENCE",
    ]
    for dtype in (np.int32, np.float32):
        a, b = cases.constant(np.array([-7, 0, 5, 12], dtype)), cases.constant(np.array([[-2], [5]], dtype))
        for name in binary:
            cases.add(name, [a, b], dtype)
        cases.add("ADD", [a, b], dtype, fused_activation_function="RELU6")
        cases.add("POW", [a, cases.constant(dtype(2))], dtype)
        cases.add("NEG", [a], dtype)
        size = cases.add("ABS", [a], dtype)
        less = cases.add("LESS", [a, b], bool)
        cases.add("SELECT_V2", [cases.add("LOGICAL_NOT", [less], bool), a, b], dtype)
    for name in ("FLOOR", "SQUARE", "SQRT", "RSQRT", "RELU"):
        cases.add(name, [size], np.float32)
    square = np.int32([[1, 2], [3, 4]])
    cases.add("SELECT", [cases.constant(it) for it in (np.array([True, False]), square, -square)], np.int32)
    per_axis = clb.Quant([0.5, 0.3], [1, -2], axis=0)
    cases.add("DEQUANTIZE", [cases.constant(square.astype(np.int8), per_axis)], np.float32)
    cases.add("DEQUANTIZE", [cases.constant(A.astype(np.float16))], np.float32)
    cases.add("QUANTIZE", [cases.constant(A)], np.int8, Q)
    cases.check(context_for("cpu"))


def test_folding_leaves_a_huge_broadcast_to_the_device():
    row, column = (Value.constant(np.ones(shape, np.int32)) for shape in ((9000,), (9000, 1)))
    assert Node.apply(Add(), [row, column]).fold() is None
    np.testing.assert_array_equal(Node.apply(Add(), [row, row]).fold()[0], np.full(9000, 2))


def test_each_eager_function_computes_what_it_is_named_for():
    a, b, size = (clb.tensor(it, context=context_for("generic")) for it in (A, B, np.abs(A)))
    low, same = clb.less(a, b), clb.equal(a, b)
    results = [
        (clb.sub(a, b, activation="relu"), np.maximum(A - B, 0)),
        (clb.floor_div(a, b), A // B),
        (clb.floor_mod(a, b), A % B),
        (clb.squared_difference(a, b), (A - B) ** 2),
        (clb.maximum(a, b), np.maximum(A, B)),
        (clb.minimum(a, b), np.minimum(A, B)),
        (clb.neg(a), -A),
        (clb.abs(a), np.abs(A)),
        (clb.floor(a), np.floor(A)),
        (clb.square(a), A * A),
        (clb.exp(a), np.exp(A)),
        (clb.log(size), np.log(np.abs(A))),
        (clb.not_equal(a, b), A != B),
        (clb.less_equal(a, b), A <= B),
        (clb.greater(a, b), A > B),
        (clb.greater_equal(a, b), A >= B),
        (clb.logical_and(low, same), np.zeros(4)),
        (clb.logical_or(low, same), A <= B),
        (clb.logical_not(low), A >= B),
        (clb.select(low, a, b), np.minimum(A, B)),
        (clb.select_v2(low, a, 0.0), A * (A < B)),
        (clb.cast(a, np.int32), np.trunc(A)),
        (clb.relu6(a), np.clip(A, 0, 6)),
        (clb.relu_n1_to_1(a), np.clip(A, -1, 1)),
        (clb.leaky_relu(a, alpha=0.5), np.maximum(A, A / 2)),
        (clb.prelu(a, b), np.where(A < 0, A * B, A)),
        (clb.hard_swish(a), A * np.clip(A + 3, 0, 6) / 6),
        (clb.gelu(a), [it * math.erfc(-it / math.sqrt(2)) / 2 for it in A.tolist()]),
    ]
    for position, (actual, expected) in enumerate(results):
        assert_matches(actual.numpy(), np.asarray(expected, actual.dtype), f"result {position}", ELEMENTWISE)


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda: clb.mul(ones("i1", Q), ones("i1", Q)), "mul: .* requires out_quant"),
        (lambda: clb.mul(ones("i1", Q), ones("i1"), out_quant=Q), "zero point for input 1"),
        (lambda: clb.mul(ones("f4"), 1, out_quant=Q), "float32 arithmetic is not quantized"),
        (lambda: clb.mul(ones("i1", Q), ones("i1", Q), out_quant=clb.Quant(1, 200)), "200 is outside"),
        (lambda: clb.mul(ones("i1", Q), ones("i1", Q), out_quant=0.5), "must be a clb.Quant"),
        (lambda: clb.mul(ones("i1", Q), ones("i1", Q), out_quant=0), "must be a clb.Quant"),
        (lambda: clb.add(ones("i2", clb.Quant(1, 1)), ones("i2", Q), out_quant=Q), "must be 0, not 1"),
        (lambda: clb.relu(ones("i1", clb.Quant([1, 2], axis=0))), "must have one scale"),
        (lambda: clb.gelu(ones("i2", Q), out_quant=clb.Quant(1, 7)), "the result must be 0, not 7"),
        (lambda: clb.neg(ones("i1", Q)), "no quantized form"),
        (lambda: clb.maximum(ones("i1", Q), ones("i1", clb.Quant(1))), "quantized alike"),
        (lambda: clb.less(ones("i2", Q), ones("i2", clb.Quant(1))), "quantized alike"),
        (lambda: clb.equal(ones("i1", Q), ones("i1")), "zero point for input 1"),
        (lambda: clb.tanh(ones("i2", Q), out_quant=Q), "must have scale 2"),
        (lambda: clb.logistic(ones("i2", clb.Quant(6))), "at most 5.33"),
        (lambda: clb.hard_swish(ones("i1", Q), out_quant=clb.Quant(1e-3)), "more than 1/128"),
        (lambda: clb.dequantize(ones("i1")), "no scale"),
        (lambda: clb.quantize(ones("f4"), out_quant=clb.Quant([1, 2], axis=1)), "2 scales for axis 1"),
        (lambda: clb.quantize(ones("i1", Q), out_quant=clb.Quant([1, 2], axis=0)), "must have one scale"),
    ],
)
def test_refuses_bad_quantization(misuse, words):
    with pytest.raises(clb.QuantizationError, match=words):
        misuse()


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda: clb.mul(ones("f4"), ones("i4")), "one type, not float32 and int32"),
        (lambda: clb.mul(ones("?"), ones("?")), "the input is bool"),
        (lambda: clb.add(ones("f4"), 1, activation="tanh"), "activation 'tanh'"),
        (lambda: clb.exp(ones("u1", Q), out_quant=Q), "exp: the input is uint8"),
        (lambda: clb.less(ones("?"), ones("?")), "the input is bool"),
        (lambda: clb.logical_and(ones("?"), ones("i4")), "the input is int32"),
        (lambda: clb.select_v2(ones("i4"), 1, 2), "the condition is int32"),
        (lambda: clb.prelu(ones("i2", Q), ones("i2", Q)), "alpha is int16"),
        (lambda: clb.cast(ones("f4"), np.complex128), "the result is complex128"),
        (lambda: clb.cast(ones("f4"), "real"), "names no type"),
        (lambda: clb.mul(ones("c8"), ones("c8"), activation="relu"), "takes no activation"),
        (lambda: clb.add(ones("f2"), ones("f4")), "one type, not float16 and float32"),
        (lambda: clb.add(ones("f8"), ones("f8")), "the input is float64"),
        (lambda: clb.quantize(ones("f4"), out_quant=Q, dtype=np.int32), "the result is int32"),
    ],
)
def test_refuses_unsupported_types_and_options(misuse, words):
    with pytest.raises(clb.UnsupportedError, match=words):
        misuse()


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda: clb.mul(ones("f4"), ones("f4", shape=(2,))), "do not broadcast"),
        (
            lambda: clb.add(*(ones("f4", None, (1, 1, 1, 1), it) for it in ("NHWC", "NCHW"))),
            "mix NHWC and NCHW",
        ),
        (lambda: clb.prelu(ones("f4", shape=(3,)), ones("f4")), "must broadcast to"),
        (lambda: clb.select(ones("?", shape=(3,)), ones("f4"), ones("f4")), "select_v2 broadcasts"),
        (lambda: clb.leaky_relu(ones("f4"), alpha=math.nan), "must be finite"),
        (lambda: clb.leaky_relu(ones("f4"), alpha="0.1"), "must be a number"),
    ],
)
def test_refuses_bad_shapes_and_numbers(misuse, words):
    with pytest.raises(clb.ShapeError, match=words):
        misuse()


def test_int16_zero_points_where_the_reference_heeds_them():
    cases, values = Cases(), every_value(np.int16)
    for zero_point in (-32768, 1234):
        x, quant = cases.given(values, clb.Quant(3e-4, zero_point)), clb.Quant(2e-4, 77)
        divisors = cases.rng.permutation(np.where(values == -zero_point // 2, 1, values))
        cases.add("DIV", [x, cases.given(divisors, clb.Quant(1e-4, -zero_point // 2))], np.int16, quant)
        cases.add("PRELU", [x, cases.random(values.shape, np.int8, clb.Quant(0.01, 5))], np.int16, quant)
        cases.add("GELU", [x], np.int16, clb.Quant(4e-4))
    cases.check(context_for("cpu"))


@pytest.mark.parametrize(
    "name", ["DEQUANTIZE", "EXP", "GELU", "HARD_SWISH", "LEAKY_RELU", "MUL", "PRELU", "RELU", "TANH"]
)
def test_refuses_missing_scales_for_which_the_reference_gives_a_constant(name):
    cases = Cases()
    inputs = [cases.given(every_value(np.int8))] * (2 if name in ("MUL", "PRELU") else 1)
    cases.add(name, inputs, np.float32 if name == "DEQUANTIZE" else np.int8)
    assert np.unique(run_reference(cases.build(), cases.arrays)).size == 1
    with pytest.raises(clb.QuantizationError, match="scale and zero point"):
        clb.load(cases.build(), context=context_for("cpu"))


@pytest.mark.parametrize("activation", ["TANH", "SIGN_BIT"])
def test_refuses_fused_activations_that_the_reference_ignores(activation):
    cases = Cases()
    cases.add("ADD", [cases.given(A), cases.given(B)], np.float32, fused_activation_function=activation)
    np.testing.assert_array_equal(run_reference(cases.build(), cases.arrays)[0], A + B)
    with pytest.raises(clb.UnsupportedError, match=f"activation '{activation.lower()}'"):
        clb.load(cases.build(), context=context_for("cpu"))
