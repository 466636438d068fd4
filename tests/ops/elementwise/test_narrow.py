"""bfloat16, the 8-bit floats, and the 2- and 4-bit integers."""

import numpy as np
import pytest

import clbackend as clb
from clbackend.ir.dtypes import bits_of, integer_range, widened
from clbackend.ir.values import BFLOAT16, FLOAT8_E4M3FN, FLOAT8_E5M2, INT2, INT4, UINT4
from clbackend.ops.elementwise.promoted import RELATIONS
from clbackend.tolerance import Tolerance
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.conversions import check_exactly, hard_numbers, outcomes
from tests.support.reference import assert_matches
from tests.support.weighted import window

pytestmark = pytest.mark.filterwarnings("ignore:(overflow|invalid value) encountered")

FLOAT8 = (FLOAT8_E4M3FN, FLOAT8_E5M2)
SUB_BYTE = (INT4, UINT4, INT2)


def every_pattern(dtype):
    """At least 37 elements, so that they fill some vectors and end in part of one."""
    patterns = np.arange(2 ** bits_of(dtype), dtype=f"u{dtype.itemsize}")
    return np.resize(patterns, max(patterns.size, 37)).view(dtype)


def floats_around_ties():
    """Each float32 whose fraction ends after 8 bits, as all ties here do, and its neighbours."""
    return ((np.arange(2**17, dtype=np.uint32) << 15) + np.uint32([[0], [1], [2**15 - 1]])).view(np.float32)


def operand(cases, array, quant=None, *, is_constant):
    return (cases.constant if is_constant else cases.given)(array, quant)


@pytest.mark.parametrize("target", ["cpu", "generic", "constants"])
def test_casts(target):
    pairs = [(floats_around_ties(), it) for it in (BFLOAT16, *SUB_BYTE)]
    pairs += [(every_pattern(it), np.float32) for it in (BFLOAT16, *SUB_BYTE)]
    if target != "cpu":
        pairs += [(hard_numbers(it), BFLOAT16) for it in (np.int64, np.float16, np.float64)]
        pairs += [(every_pattern(BFLOAT16), it) for it in (np.bool_, np.int16, np.float16)]
        pairs += [(every_pattern(INT4), it) for it in (np.uint32, np.float64, BFLOAT16)]
    cases = Cases()
    for x, dtype in pairs:
        cases.add("CAST", [operand(cases, x, is_constant=target == "constants")], dtype)
    check_exactly(cases, "cpu" if target == "constants" else target)


@pytest.mark.parametrize("target", ["cpu", "generic", "constants"])
def test_conversions_that_the_reference_lacks(target):
    cases, expected = Cases(), []

    def add(name, x, dtype, result):
        cases.add(name, [operand(cases, x, is_constant=target == "constants")], dtype)
        expected.append(result.astype(dtype))

    for dtype in FLOAT8:
        add("CAST", floats_around_ties(), dtype, floats_around_ties())
        add("DEQUANTIZE", every_pattern(dtype), np.float32, every_pattern(dtype))
    numbers = np.arange(-20, 20)
    add("CAST", numbers, INT4, (numbers + 8) % 16 - 8)
    add("CAST", numbers * 0.9, UINT4, (numbers * 0.9).clip(0, 15).astype(int))
    check_exactly(cases, "cpu" if target == "constants" else target, expected)


@pytest.mark.parametrize("format", ["tflite", "circle"])
def test_weights_are_dequantized_from_either_format(format):
    cases, quant = Cases(format), clb.Quant([0.5, 0.25, 2], [1, 0, -3], axis=0)
    weights = np.int8([[-8, 7, 0], [1, -1, 3], [-3, 4, 5]])
    cases.add("DEQUANTIZE", [cases.constant(weights.astype(INT4), quant)], np.float32)
    check_exactly(cases, expected=[np.float32([[-4.5, 3, -0.5], [0.25, -0.25, 0.75], [0, 14, 16]])])


@pytest.mark.parametrize("is_constant", [False, True])
def test_quantization(is_constant):
    cases = Cases()
    ties = (np.arange(-20, 20, dtype=np.float32) + 0.5) * np.float32(0.3)
    near = (ties.view(np.int32) + np.int32([[-1], [0], [1]])).view(np.float32)
    for dtype in (INT4, UINT4):
        cases.add("QUANTIZE", [operand(cases, near, is_constant=is_constant)], dtype, clb.Quant(0.3, 3))
    halves = hard_numbers(np.float16)
    x = operand(cases, halves[np.isfinite(halves)], is_constant=is_constant)
    for dtype in (np.uint8, np.int16, INT4):
        cases.add("QUANTIZE", [x], dtype, clb.Quant(0.1, 3))
    for dtype in SUB_BYTE:
        least, greatest = integer_range(dtype)
        rows = np.stack([every_pattern(dtype)] * 3)
        for quant in (clb.Quant(0.3, 1), clb.Quant([0.1, 0.7, 3], [least, 0, greatest], axis=0)):
            cases.add("DEQUANTIZE", [operand(cases, rows, quant, is_constant=is_constant)], np.float32)
    check_exactly(cases)


def test_bfloat16_arithmetic():
    cases, values = Cases(), every_pattern(BFLOAT16)
    a, b = cases.given(values), cases.given(cases.rng.permutation(values))
    for name in ("MAXIMUM", "MINIMUM"):
        cases.add(name, [a, b], BFLOAT16)
    for name in ("LESS", "GREATER"):
        cases.add(name, [a, b], bool)
    for name in ("NEG", "FLOOR"):
        cases.add(name, [a], BFLOAT16)
    check_exactly(cases)


def test_bfloat16_arithmetic_that_the_reference_lacks():
    cases = Cases()
    a, b = np.array([[1, 256, 3e38, np.nan, 1.0078125], [1, 3, 3e38, 1, -1.0078125]], BFLOAT16)
    operands, greatest = [cases.given(a), cases.given(b)], 255 * 2.0**120
    expected = [getattr(np, name)(widened(a), widened(b)) for name in RELATIONS]
    for name in RELATIONS:
        cases.add(name.upper(), operands, bool)
    for name, function in (("ADD", np.add), ("SUB", np.subtract), ("MUL", np.multiply)):
        cases.add(name, operands, BFLOAT16)
        expected.append(function(widened(a), widened(b)).clip(-greatest, greatest).astype(BFLOAT16))
    check_exactly(cases, expected=expected)


def test_bfloat16_curves():
    cases = Cases()
    x = cases.given(every_pattern(BFLOAT16))
    for name in ("LOGISTIC", "TANH"):
        cases.add(name, [x], BFLOAT16)
    for ours, theirs, description in outcomes(cases):
        # One step of bfloat16, where the float32 result is next to a tie; and subnormal results may be zero.
        assert_matches(ours, theirs, description, Tolerance(2**-7, 2**-126))


def test_selection():
    cases = Cases()
    for dtype in (BFLOAT16, *FLOAT8):
        values = every_pattern(dtype)
        condition, a = cases.random(values.shape, bool), cases.given(values)
        cases.add("SELECT", [condition, a, cases.given(values[::-1].copy())], dtype)
        cases.add("SELECT_V2", [condition, a, cases.constant(values[77:78])], dtype)
    check_exactly(cases)


def test_in_an_epilogue(context):
    cases, shape, quant = Cases(), (1, 3, 5, 19), clb.Quant(3, -1)
    # Whole numbers, so that the sums are exact in any order.
    image, weights = (cases.rng.integers(-3, 4, it).astype(np.float32) for it in (shape, (19, 1, 1, 19)))
    sums = cases.tensor(shape, np.float32)
    operands = [cases.given(image), cases.constant(weights), cases.constant(weights[0].ravel())]
    cases.op("CONV_2D", operands, [sums], **window(dilation=(1, 1)))
    cases.add("QUANTIZE", [sums], INT4, quant)
    check_exactly(cases, context.target)


def test_eager_calls():
    x, quant = clb.tensor(np.float32([-9, -0.7, 0.3, 9]), context=context_for("cpu")), clb.Quant(0.5, 1)
    stored = clb.quantize(x, out_quant=quant, dtype=INT4)
    assert (stored.dtype, stored.quant) == (INT4, quant)
    assert stored.numpy().view(np.uint8).tolist() == [8, 0, 2, 7]
    assert clb.dequantize(stored).numpy().tolist() == [-4.5, -0.5, 0.5, 3]
    assert widened(clb.neg(clb.cast(x, BFLOAT16)).numpy()).tolist() == [9, 0.69921875, -0.30078125, -9]


@pytest.mark.parametrize(
    ("function", "dtypes", "words"),
    [
        (clb.maximum, (BFLOAT16, np.float16), "one type, not bfloat16 and float16"),
        (clb.exp, (BFLOAT16,), "the input is bfloat16"),
        (clb.neg, (FLOAT8_E5M2,), "the input is float8_e5m2"),
        (clb.less, (INT4, INT4), "the input is int4"),
        (clb.dequantize, (INT2,), "int2 input has no scale"),
        (lambda x: clb.quantize(x, out_quant=clb.Quant(1), dtype=INT4), (np.int8,), "the result is int4"),
        (lambda x: clb.quantize(x, out_quant=clb.Quant(1, 8), dtype=INT4), (np.float32,), "8 is outside"),
    ],
)
def test_refusals(function, dtypes, words):
    with pytest.raises(clb.Error, match=words):
        function(*(clb.tensor(np.ones(3, it), context=context_for("cpu")) for it in dtypes))
