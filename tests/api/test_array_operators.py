"""A Tensor's operators give what NumPy gives, but float32 in place of float64."""

import operator
from itertools import product

import ml_dtypes
import numpy as np
import pytest

import clbackend as clb
from clbackend.ir.dtypes import integer_range
from tests.conftest import context_for
from tests.support.elements import assert_same_bits

TYPES = [np.dtype(it) for it in ("?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8")]
DIVISIONS = [operator.floordiv, operator.mod]
BINARY = [
    *(operator.add, operator.sub, operator.mul, operator.truediv, *DIVISIONS, operator.pow),
    *(operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift),
]
FLOATS = [0.0, -0.0, 1, -1, 0.1, 2.5, -7, 100, 1e-3, np.inf, -np.inf, np.nan]


def on_device(array, *tags):
    return clb.tensor(array, *tags, context=context_for("cpu"))


def awkward(dtype):
    if dtype.kind == "f":
        return np.array(FLOATS, dtype)
    least, greatest = (0, 1) if dtype.kind == "b" else integer_range(dtype)
    numbers = [least, greatest, 0, 1, -1, 2, -7, 7, 31, 64, 100, -100]
    return np.array([it if least <= it <= greatest else greatest // 3 for it in numbers], dtype)


def operands(function, first, second):
    """Every pair of awkward numbers, but those that are refused."""
    a, b = awkward(first)[:, None], awkward(second)
    if "f" not in (first.kind, second.kind):
        b = np.where(b == 0, True, b) if function in DIVISIONS else b
        b = np.where(b < 0, True, b) if function is operator.pow else b
    return a, b


def by_numpy(function, *arrays):
    with np.errstate(all="ignore"):
        if (result := np.asarray(function(*arrays))).dtype != np.float64:
            return result
        return function(*(it.astype(np.float32) if hasattr(it, "dtype") else it for it in arrays))


def assert_as_numpy(cases):
    """Each case is a function and its operands, of which the arrays become Tensors."""
    results = clb.compile(
        lambda cases: [function(*given) for function, *given in cases], context=context_for("cpu")
    )(cases)
    for (function, *given), result in zip(cases, results, strict=True):
        ours, theirs = result.numpy(), by_numpy(function, *given)
        case = f"{function} of {[getattr(it, 'dtype', it) for it in given]}"
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), case
        if function is operator.pow and ours.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, 4 * np.finfo(ours.dtype).eps, 1e-37, err_msg=case)
        else:
            np.testing.assert_array_equal(ours, theirs, case)
            zeros = (theirs == 0) & (ours.dtype.kind == "f")
            np.testing.assert_array_equal(np.signbit(ours[zeros]), np.signbit(theirs[zeros]), case)


def is_defined(function, *given):
    try:
        by_numpy(function, *given)
    except TypeError:
        return False
    return True


def binary_cases(function):
    cases = [(function, *operands(function, *types)) for types in product(TYPES, TYPES)]
    return [it for it in cases if is_defined(*it)]


def test_binary_operators_on_a_seeded_share_of_all_pairs_of_types():
    rng, cases = np.random.default_rng(0), []
    for function in BINARY:
        every = binary_cases(function)
        cases += [every[it] for it in rng.choice(len(every), 2, replace=False)]
    cases += [(it, *operands(it, np.dtype("f4"), np.dtype("f4"))) for it in DIVISIONS]
    cases += [(operator.pow, *operands(operator.pow, np.dtype("u8"), np.dtype("u8")))]
    assert_as_numpy(cases)


def test_unary_operators_python_numbers_and_methods():
    flags, pixels, whole, reals = (awkward(np.dtype(it)) for it in ("?", "u1", "i4", "f4"))
    assert_as_numpy(
        [
            *((operator.invert, flags), (operator.invert, pixels), (operator.neg, pixels), (abs, whole)),
            *((operator.pos, reals), (operator.pow, reals, 2), (operator.pow, pixels, 2.0)),
            *((operator.truediv, pixels, 255), (operator.sub, 3, pixels), (operator.mul, whole, 0.5)),
            *((operator.add, flags, 1), (operator.and_, flags, True), (operator.floordiv, whole, -1)),
            (lambda x: x.clip(-5, 99), pixels.astype(np.int8)),
            (lambda x, high: x.clip(max=high), reals, reals[::-1]),
            (lambda x: (x.astype(np.int16) - 128).reshape(2, -1).T, pixels),
        ]
    )


def test_matrix_products():
    numbers = np.random.default_rng(0).integers(-100, 100, (2, 3, 3))
    assert_as_numpy(
        [
            (operator.matmul, numbers.astype("f4"), numbers[0, 0].astype("u1")),
            (operator.matmul, numbers[0, 0].astype("i1"), numbers.astype("i1")),
            (operator.matmul, numbers[0, 0] << 40, numbers[0, 1]),
            (operator.matmul, numbers[0] > 0, numbers > 0),
        ]
    )


def test_basic_indexing_on_seeded_keys():
    rng, x = np.random.default_rng(0), np.arange(60, dtype=np.int32).reshape(3, 4, 5)
    ends, steps = [None, 0, 1, -1, -2, 3, 9, -9, 2**70], [None, 2, -1, -3, -(2**70)]

    def entry():
        return (
            int(rng.integers(-3, 3)) if rng.random() < 0.3 else slice(*rng.choice(ends, 2), rng.choice(steps))
        )

    keys = [[entry() for _ in range(rng.integers(4))] for _ in range(40)]
    for key, extra in product(keys, (None, ...)):
        if rng.random() < 0.4:
            key.insert(rng.integers(len(key) + 1), extra)
    keys = [*map(tuple, keys), 1, ..., None, [2, 0], np.int64([[1]])]
    assert_as_numpy([(operator.itemgetter(key), x) for key in keys])


def test_eager_operators_take_arrays_on_either_side():
    array, x = np.float32([3, 3]), on_device(np.uint8([1, 5]))
    results = [array - x, np.float64(2) - x, x / [2.0, 4.0], array < x]
    assert all(it.context is x.context for it in results)
    assert [it.numpy().tolist() for it in results] == [[2, -2], [1, -3], [0.5, 1.25], [False, True]]
    assert (len(x), x.ndim, x.size, [int(it) for it in x], x.clip(-1, 256).numpy().tolist()) == (
        2,
        1,
        2,
        [1, 5],
        [1, 5],
    )
    halves = np.array([0.1, 3], ml_dtypes.bfloat16)
    assert_same_bits(on_device(halves) * halves, halves * halves)


def test_numpy_s_own_functions_still_read_a_tensor():
    total, x = np.zeros(2), on_device(np.float32([1, 4]))
    alias = total
    total += x
    results = [alias, np.sqrt(x), np.sum(x), np.add(x, 1), np.clip(x, 2, 3), np.reshape(x, (1, 2))]
    assert [it.tolist() for it in results] == [[1, 4], [1, 2], 5, [2, 5], [2, 3], [[1, 4]]]


def test_a_quantized_tensor_moves_and_has_no_arithmetic():
    x = on_device(np.int8([[1, 2]]), clb.Quant(0.5))
    assert x.T.quant == x[0].quant == x.quant and x.astype(np.int32).numpy().tolist() == [[1, 2]]
    for use in (lambda: x + x, lambda: -x, lambda: x.clip(0), lambda: x.astype(np.float32)):
        with pytest.raises(clb.QuantizationError, match="dequantize"):
            use()


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (lambda x: x + 2**31, clb.ShapeError, "does not fit int32"),
        (lambda x: (x // x).numpy(), clb.ShapeError, "division by zero"),
        (lambda x: x & 1.5, clb.UnsupportedError, "takes no int32 and float"),
        (lambda x: x * 1j, clb.UnsupportedError, "real numbers"),
        (lambda x: x + "text", TypeError, "unsupported operand"),
        (lambda x: x @ 2, clb.ShapeError, "must each have an axis"),
        (lambda x: x[2], clb.ShapeError, "index 2 is out of range"),
        (lambda x: x[0.5], clb.ShapeError, "must be an integer"),
        (lambda x: x[np.array([True, False])], clb.UnsupportedError, "no mask"),
        (lambda x: x[None, [0]], clb.UnsupportedError, "one array of integers alone"),
        (lambda x: list(on_device(np.int32(1))), TypeError, "no length"),
    ],
)
def test_refusals(use, error, message):
    with pytest.raises(error, match=message):
        use(on_device(np.int32([0, 1])))
