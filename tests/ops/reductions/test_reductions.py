import numpy as np
import pytest

import clbackend as clb
from tests.conftest import context_for
from tests.support.cases import Cases

QUANTS = {np.uint8: clb.Quant(0.05, 100), np.int8: clb.Quant(0.05, -20), np.int16: clb.Quant(0.001, 0)}
MEANS = {np.uint8: clb.Quant(0.021, 90), np.int8: clb.Quant(0.013, -7), np.int16: clb.Quant(0.0007, 0)}
SUMS = {np.uint8: clb.Quant(0.9, 90), np.int8: clb.Quant(0.7, -7), np.int16: clb.Quant(0.01, 0)}
NUMBERS = [np.float32, np.uint8, np.int8, np.int16, np.int32, np.int64]


def add_reduction(cases, name, dtype, shape, axes, keep_dims=False):
    quant = {"MEAN": MEANS, "SUM": SUMS}.get(name, QUANTS).get(dtype)
    inputs = [cases.random(shape, dtype, QUANTS.get(dtype)), cases.constant(np.array(axes, np.int32))]
    cases.add(name, inputs, dtype, quant, keep_dims=keep_dims)


def add_arg(cases, name, array, axis, result=np.int64):
    inputs = [cases.given(array, QUANTS.get(array.dtype.type)), cases.constant([axis])]
    cases.add(name, inputs, result, output_type=result)


def test_rows_and_columns_on_every_target(context):
    cases = Cases()
    add_reduction(cases, "MEAN", np.int8, (2, 7, 7, 70), (1, 2), keep_dims=True)
    add_reduction(cases, "MEAN", np.float32, (1, 30, 20, 16), (1, 2))
    add_reduction(cases, "SUM", np.float32, (3, 1003), (-1,))
    add_reduction(cases, "SUM", np.int64, (3, 301), (1,))
    add_reduction(cases, "REDUCE_MIN", np.int16, (4, 5, 3), (1,))
    add_arg(cases, "ARG_MAX", cases.rng.integers(250, 256, (40, 30, 21), np.uint8), 2)
    add_arg(cases, "ARG_MIN", cases.rng.integers(-128, 128, (3, 2001), np.int8), -1, np.int32)
    add_arg(cases, "ARG_MAX", cases.rng.integers(-9, 9, (2, 70, 6)).astype(np.float32), 1)
    cases.check(context)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_every_type(dtype):
    cases = Cases()
    for name in ("MEAN", "REDUCE_MAX", "REDUCE_MIN", "SUM"):
        add_reduction(cases, name, dtype, (40, 5, 24), (1,))
        add_reduction(cases, name, dtype, (3, 4, 5), (0, 2))
    cases.check(context_for("cpu"))


def test_any_set_of_axes():
    cases = Cases()
    for axes in [(), (0,), (3, 1), (0, 2), (1, 1, -3), (0, 1, 2, 3), (2,), (0, 3)]:
        for keep_dims in (False, True):
            add_reduction(cases, "SUM", np.int32, (2, 3, 1, 5), axes, keep_dims)
    add_reduction(cases, "SUM", np.int32, (), ())
    cases.check(context_for("generic"))


def test_empty_inputs():
    cases = Cases()
    for name in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"):
        for dtype in (np.float32, np.int32):
            add_reduction(cases, name, dtype, (2, 0, 3), (1,))
            add_reduction(cases, name, dtype, (2, 0, 3), (2,))
    for name in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"):
        add_reduction(cases, name, np.int8, (2, 0, 3), (1,))
    cases.check(context_for("generic"))


def test_booleans():
    cases = Cases()
    for name in ("REDUCE_ANY", "REDUCE_ALL", "REDUCE_MAX", "REDUCE_MIN", "SUM", "REDUCE_PROD"):
        add_reduction(cases, name, np.bool_, (30, 3), (1,))
    cases.check(context_for("cpu"))


def test_products():
    cases = Cases()
    for dtype in (np.float32, np.int32, np.int64):
        add_reduction(cases, "REDUCE_PROD", dtype, (4, 5), (1,))
    cases.add("REDUCE_PROD", [cases.random((3, 9), np.int8), cases.constant([0])], np.int8)
    for dtype, scale in ((np.int8, 0.01), (np.int16, 4e-5)):
        x = cases.random((2, 30, 2, 5), dtype, clb.Quant(scale, 3 * (dtype == np.int8)))
        cases.add("REDUCE_PROD", [x, cases.constant([0, 2])], dtype, clb.Quant(scale / 2, 0))
    cases.check(context_for("cpu"))


def test_first_extreme_wins_and_nan_never_does():
    cases = Cases()
    floats = cases.rng.choice(np.array([np.nan, -np.inf, np.inf, -0.0, 0.0, -2, 1], np.float32), (200, 3))
    integers = cases.rng.choice(np.array([-(2**31), 2**31 - 1, -1, 0], np.int32), (50, 3))
    for name in ("ARG_MAX", "ARG_MIN"):
        for array in (floats, integers, integers < 0):
            add_arg(cases, name, array, 1)
    cases.check(context_for("cpu"))


def test_integer_reductions_of_constants_can_decide_a_shape():
    cases = Cases()
    x = cases.random((1, 2, 2, 1), np.float32)
    for name in ("SUM", "MEAN", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN"):
        size = cases.tensor((2,), np.int32)
        cases.op(name, [cases.constant([[2, 3], [1, 4]]), cases.constant([1])], [size])
        cases.add("RESIZE_NEAREST_NEIGHBOR", [x, size], np.float32)
    cases.check(context_for("generic"))


def test_eager_functions():
    numbers = np.array([[3, -8, 1], [2, 4, -6]], np.int32)
    x, flags = (clb.tensor(it, context=context_for("generic")) for it in (numbers, numbers > 1))
    for actual, expected in [
        (clb.sum(x), -4),
        (clb.mean(x, axis=1, keep_dims=True), [[-1], [0]]),
        (clb.reduce_prod(x, axis=[0]), [6, -32, -6]),
        (clb.reduce_max(x, axis=-1), [3, 4]),
        (clb.reduce_min(x, axis=-1), [-8, -6]),
        (clb.reduce_any(flags, axis=0), [True, True, False]),
        (clb.reduce_all(flags, axis=0), [True, False, False]),
        (clb.arg_max(x), [0, 1]),
        (clb.arg_min(x, axis=0, dtype=np.int32), [1, 0, 1]),
    ]:
        assert actual.numpy().tolist() == expected


def test_following_elementwise_operators_give_the_same_results(context):
    cases, quant = Cases(), QUANTS[np.int8]
    x, operand = cases.random((2, 6, 6, 21), np.int8, quant), cases.random((21,), np.int8, quant)
    pool = {"filter_height": 2, "filter_width": 2, "stride_h": 2, "stride_w": 2}
    for name, more, options, result in [
        ("MEAN", [[1, 2]], {}, quant),
        ("MAX_POOL_2D", [], pool, quant),
        ("RESIZE_BILINEAR", [[9, 12]], {}, quant),
        ("SOFTMAX", [], {"beta": 1.0}, clb.Quant(2**-8, -128)),
    ]:
        inner = cases.tensor((), np.int8, result)
        cases.op(name, [x, *map(cases.constant, more)], [inner], **options)
        cases.add("MUL", [inner, operand], np.int8, clb.Quant(0.1, 3))
    cases.check(context)
