"""Truth, conversions and comparisons of Tensors are those of their arrays."""

import operator
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import clbackend as clb
from clbackend.ir.dtypes import integer_range, kind_of, widened
from tests.conftest import context_for
from tests.support.elements import assert_same_bits

RELATIONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
INTEGERS = [0, 1, -1, 7, 127, 255, 2**24 + 1, 2**31, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 0.1, -0.1, 1, -1, 7, 2**24, 2**53, 2**63, 1e300, np.inf, -np.inf, np.nan, -np.nan]


def awkward(dtype):
    dtype = np.dtype(dtype)
    if kind_of(dtype) in "iu":
        least, greatest = integer_range(dtype)
        return np.array([least, greatest, *(it for it in INTEGERS if least <= it <= greatest)], dtype)
    with np.errstate(all="ignore"):
        return np.array(FLOATS).astype(dtype)


def test_a_condition_is_taken_only_if_it_holds():
    best, count = clb.reduce_max([0.1, 0.2]), clb.sum([0, 0])
    assert not clb.greater(best, 0.9) and clb.greater(best, 0.15)
    assert count == 0 and not count and 0.1 < best <= 0.2
    assert [bool(relation(count, 1)) for relation in RELATIONS] == [False, True, True, True, False, False]


@pytest.mark.parametrize("convert", [bool, int, float, complex, operator.index])
@pytest.mark.parametrize(
    "array",
    [
        *(np.array(False), np.array(-2.75, np.float32), np.array(np.nan, np.float16), np.array(2j, "c8")),
        *(np.array(2**64 - 1, np.uint64), np.array(-3, ml_dtypes.int4), np.array(0.5, ml_dtypes.bfloat16)),
        *(np.int32([[0]]), np.int32([1, 2])),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore:Conversion of an array")
def test_conversions(convert, array):
    try:
        expected = convert(widened(array))
    except (TypeError, ValueError) as error:
        with pytest.raises(type(error)):
            convert(clb.tensor(array))
    else:
        assert repr(convert(clb.tensor(array))) == repr(expected)


@pytest.mark.parametrize("shape", [(0,), (2, 1)])
def test_the_truth_of_several_elements_or_none_is_refused(shape):
    with pytest.raises(clb.ShapeError, match="reduce_any"):
        bool(clb.tensor(np.ones(shape, bool)))


def test_a_condition_raises_what_the_device_reported():
    with pytest.raises(clb.ShapeError, match="range"):
        bool(clb.gather([1, 2], [5]) == 1)


def test_a_tensor_indexes_lists_and_arrays():
    assert "abc"[clb.arg_max([0.0, 2.0, 1.0], axis=0)] == "b"
    assert np.arange(5, 9)[clb.tensor([3, 0])].tolist() == [8, 5]
    assert np.arange(5, 8)[clb.tensor([3, 0, 4]) > 1].tolist() == [5, 7]


def assert_compares_as_numpy(relation, first, second, context=None):
    a, b = awkward(first)[:, None], awkward(second)
    with np.errstate(invalid="ignore"):
        expected = relation(widened(a), widened(b))
    assert_same_bits(relation(clb.tensor(a, context=context), b), expected)


@pytest.mark.parametrize("relation", RELATIONS)
@pytest.mark.parametrize("types", [("f8", "f8"), ("i8", "u8")], ids=str)
def test_every_relation_of_the_types_that_no_register_orders(relation, types):
    assert_compares_as_numpy(relation, *types)


@pytest.mark.parametrize(
    ("relation", "first", "second"),
    [
        *((operator.lt, "u1", "i1"), (operator.ge, "u4", "i4"), (operator.gt, "u8", "u8")),
        *((operator.eq, "i4", "f4"), (operator.eq, "i8", "f8"), (operator.le, "f2", "f4")),
        *((operator.lt, bool, bool), (operator.gt, ml_dtypes.int4, ml_dtypes.bfloat16)),
        *((operator.eq, "c8", "i4"), (operator.ne, "c8", "c8")),
    ],
)
def test_mixed_types(relation, first, second):
    assert_compares_as_numpy(relation, first, second)


def test_each_targets_vectors(context):
    a = np.resize(awkward("f8"), 16 * 15)
    b = np.resize(awkward("u8"), a.size)
    assert_same_bits(clb.tensor(a, context=context) <= b, a <= b)


@pytest.mark.parametrize(
    ("array", "number", "expected"),
    [
        (np.uint8([0, 44, 255]), 300, [True, True, True]),
        (np.uint8([0, 44, 255]), -1, [False, False, False]),
        (np.uint8([0, 44, 255]), 10**400, [True, True, True]),
        (np.uint8([0, 44, 255]), 43.99999999, [True, False, False]),
        (np.array([False, True]), 0, [True, False]),
        (np.int64([2**53, 2**53 + 1]), 2**53, [True, False]),
        (np.float32([0.1, 0.2, np.inf]), 0.1, [True, False, False]),
        (np.float32([0.1, 0.2, np.inf]), np.float64(0.1), [False, False, False]),
        (np.float32([0.1, 0.2, np.inf]), 2**70, [True, True, False]),
    ],
    ids=lambda it: repr(it)[:20],
)
def test_python_numbers_on_either_side(array, number, expected):
    x = clb.tensor(array)
    assert (x <= number).numpy().tolist() == expected
    if type(number) in (int, float):
        assert (number >= x).numpy().tolist() == expected


def test_the_result_stays_on_the_tensors_device():
    x = clb.tensor(np.int32([1, 5]), context=context_for("generic"))
    assert (x > 3).context is x.context
    assert clb.select_v2(x > 3, x, 0).numpy().tolist() == [0, 5]


def test_what_is_no_number_is_unequal_and_has_no_order():
    x = clb.tensor(np.int32([1, 5]))
    assert x not in (None, "text", object())
    with pytest.raises(TypeError):
        operator.lt(x, None)
    with pytest.raises(clb.UnsupportedError, match="object"):
        operator.eq(x, Fraction(1))
    with pytest.raises(clb.UnsupportedError, match="no order"):
        operator.lt(clb.tensor(np.complex64([1])), 1)


def test_a_quantized_tensor_counts_as_its_integers_or_is_refused():
    x = clb.tensor(np.uint8(100), clb.Quant(1 / 256))
    assert int(x) == 100 and x <= 100 and x <= 300 and x <= clb.tensor(np.uint8(101), x.quant)
    for other in (0.9, np.float32([0.9]), clb.tensor(np.uint8(1), clb.Quant(1))):
        with pytest.raises(clb.QuantizationError, match="dequantize"):
            operator.gt(x, other)
    with pytest.raises(clb.QuantizationError, match="dequantize"):
        float(x)
    assert float(clb.dequantize(x)) == 100 / 256


def test_keys_go_by_identity():
    a, b = clb.tensor([1, 2]), clb.tensor([1, 2])
    assert {a: "a", b: "b"}[a] == "a" and b not in {a}
