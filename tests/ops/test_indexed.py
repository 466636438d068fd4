import numpy as np
import pytest

import clbackend as clb
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.reference import assert_matches

TABLE = np.arange(40, dtype=np.float32).reshape(5, 8)


def on_device(array, quant=None):
    return clb.tensor(array, quant, context=context_for("generic"))


def test_gathers(context):
    cases = Cases()

    def indices(shape, bounds, dtype=np.int32):
        return cases.given(np.asarray(cases.rng.integers(0, bounds, shape), dtype))

    for dtype, shape, positions, options in [
        (np.float32, (7, 36), indices((2, 300), 7), {}),
        (np.float32, (3, 5), indices((), 5), {"axis": -1}),
        (np.int8, (2, 3, 5, 19), indices((2, 4), 5), {"axis": 2, "batch_dims": 1}),
        (np.int16, (2, 3, 5), indices((2, 3, 700), 5, np.int64), {"axis": 2, "batch_dims": -1}),
        (np.int64, (4, 3), indices((5,), 4, np.int16), {}),
        (np.bool_, (4, 3), indices((0,), 4), {}),
    ]:
        cases.add("GATHER", [cases.random(shape, dtype), positions], dtype, **options)
    cases.add("GATHER_ND", [cases.random((4, 5, 8), np.float32), indices((3, 2, 2), (4, 5))], np.float32)
    cases.add("GATHER_ND", [cases.random((4, 5), np.uint8), indices((2,), (4, 5), np.int64)], np.uint8)
    cases.check(context)


def test_gathers_of_constants_fold():
    cases = Cases()
    x = cases.constant(np.arange(60, dtype=np.int32).reshape(2, 3, 5, 2))
    cases.add("GATHER", [x, cases.constant([[4, 0], [1, 1]])], np.int32, axis=2, batch_dims=1)
    shape = cases.add("GATHER_ND", [x, cases.constant([[0, 0, 1], [0, 0, 2]])], np.int32)
    flat = cases.add("RESHAPE", [shape, cases.constant([4])], np.int32)
    cases.add("RESHAPE", [cases.random((120,), np.float32), flat], np.float32)
    cases.check(context_for("generic"))


def test_look_ups(context):
    cases = Cases()
    ids = cases.given(np.array([3, 0, 4, 3], np.int32))
    weights = cases.rng.integers(-127, 128, (5, 2, 6)).astype(np.int8)
    cases.add("EMBEDDING_LOOKUP", [ids, cases.constant(TABLE)], np.float32)
    for table, quant in [
        (weights, clb.Quant(0.037)),
        (weights.view(np.uint8), clb.Quant(0.037)),
        (weights, clb.Quant([0.1, 0.2, 0.3, 0.4, 0.5], axis=0)),
    ]:
        cases.add("EMBEDDING_LOOKUP", [ids, cases.constant(table, quant)], np.float32)
    wanted = cases.given(np.array([9, -4, 5, 100, 2, -9, 30], np.int32))
    outputs = [cases.tensor((), np.float32), cases.tensor((), np.uint8)]
    cases.op("HASHTABLE_LOOKUP", [wanted, cases.constant([-4, 2, 3, 9, 30]), cases.given(TABLE)], outputs)
    cases.output(*outputs)
    cases.check(context)


def test_a_hashtable_gives_the_first_of_equal_keys():
    cases = Cases()
    keys = np.int32([-(2**31), *np.sort(cases.rng.integers(0, 40, 100)), 2**31 - 1])
    wanted = np.int32([-(2**31), *range(-1, 42), 2**31 - 1])
    outputs = [cases.tensor((), np.float32), cases.tensor((), np.uint8)]
    cases.op("HASHTABLE_LOOKUP", [*map(cases.given, (wanted, keys, np.arange(102, dtype="f")))], outputs)
    cases.output(*outputs)
    cases.check(context_for("cpu"))


def test_one_hot():
    cases = Cases()
    for dtype, index_type, axis in [
        (np.float32, np.int32, -1),
        (np.bool_, np.int64, 0),
        (np.int64, np.int32, 1),
    ]:
        indices = cases.given(np.array([[0, 3, -1], [4, 2, 1]], index_type))
        values = [cases.given(dtype(5)), cases.constant(dtype(0))]
        cases.add("ONE_HOT", [indices, cases.constant(4), *values], dtype, axis=axis)
    for index in (0, 1):
        off = cases.given(np.float32(2))
        inputs = [cases.given(np.int32(index)), cases.constant(1), cases.constant(1.0), off]
        cases.add("ONE_HOT", inputs, np.float32, axis=-1)
        cases.output(off)
    cases.check(context_for("generic"))


@pytest.mark.parametrize("target", ["cpu", "generic"])
def test_top_k(target):
    cases = Cases()
    for dtype, shape, k, index_type in [
        (np.float32, (3, 1001), 5, np.int32),
        (np.float32, (2, 77), 77, np.int32),
        (np.float32, (1,), 1, np.int32),
        (np.uint8, (9001,), 20, np.int32),
        (np.uint8, (2, 2, 5000), 2500, np.int32),
        (np.int64, (5, 33), 17, np.int16),
    ]:
        outputs = [cases.tensor((), dtype), cases.tensor((), index_type)]
        cases.op("TOPK_V2", [cases.random(shape, dtype), cases.constant(k)], outputs)
        cases.output(*outputs)
    cases.check(context_for(target))


def test_top_k_ranks_nan_last_and_zeros_alike():
    x = np.tile(np.array([np.nan, -0.0, -np.inf, 0.0, 2.0], np.float32), 9)
    values, indices = clb.topk_v2(on_device(x), 40)
    assert_matches(indices, np.argsort(-x, kind="stable")[:40].astype(np.int32))
    assert values.numpy().tobytes() == x[indices.numpy()].tobytes()


def test_eager_forms():
    table = on_device(TABLE)
    assert_matches(clb.gather(table, [7, 0], axis=1), TABLE[:, [7, 0]])
    assert_matches(clb.gather(table, 3), TABLE[3])
    assert_matches(clb.gather(table, []), TABLE[:0])
    assert_matches(clb.gather_nd(table, [[4, 1]]), TABLE[4, 1:2])
    assert_matches(clb.gather_nd(table, np.zeros((2, 0), np.int32)), np.stack([TABLE] * 2))
    quantized = on_device(TABLE.astype(np.int8), clb.Quant(0.5))
    assert clb.embedding_lookup([1], quantized).quant == quantized.quant
    assert_matches(clb.embedding_lookup([1], quantized, dequantize=True), TABLE[1:2] / 2)
    rows, hits = clb.hashtable_lookup([6, 5], [0, 2, 4, 6, 8], table)
    assert_matches(rows, TABLE[3] * np.float32([[1], [0]]))
    assert_matches(hits, np.uint8([1, 0]))
    indices = on_device(np.array([1, 2**32], np.int64))
    assert_matches(clb.one_hot(indices, 2), np.float32([[0, 1], [0, 0]]))
    assert_matches(clb.one_hot(indices, 2, on_value=7, axis=0), np.int32([[0, 0], [7, 0]]))


@pytest.mark.parametrize("index", [5, -1, 2**32])
def test_a_bad_index_raises_when_the_result_is_read(context, index):
    table = clb.tensor(TABLE, context=context)
    derived = clb.transpose(clb.gather(table, np.array([0, index], np.int64)))
    with pytest.raises(clb.ShapeError, match=rf"gather: index {min(index, 2**31 - 1)} is out of range"):
        derived.numpy()
    assert_matches(clb.gather(table, np.array([0, 4], np.int64)), TABLE[[0, 4]])


def test_each_coordinate_is_checked_against_its_own_axis():
    with pytest.raises(clb.ShapeError, match="index 8"):
        clb.gather_nd(on_device(TABLE), [[0, 8]]).numpy()
    with pytest.raises(clb.ShapeError, match="index 0"):
        clb.gather(on_device(TABLE[:0]), [0]).numpy()


def test_a_model_reports_a_bad_index_and_recovers():
    cases = Cases()
    cases.add("EMBEDDING_LOOKUP", [cases.input((1,), np.int32), cases.constant(TABLE)], np.float32)
    model = clb.load(cases.build(), context=context_for("generic"))
    with pytest.raises(clb.ShapeError, match="index 5 is out of range for a table of 5 rows"):
        model(np.int32([5]))
    assert_matches(model(np.int32([4]))[0], TABLE[4:])


def test_a_bad_constant_index_is_refused_at_load():
    cases = Cases()
    cases.add("GATHER", [cases.constant(TABLE), cases.constant([-1])], np.float32)
    with pytest.raises(clb.Error, match="index -1 is out of range"):
        clb.load(cases.build(), context=context_for("generic"))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: clb.gather(x, [0.5]), "indices is float"),
        (lambda x: clb.gather(x, [0], axis=2), "axis 2"),
        (lambda x: clb.gather(x, [[0]], batch_dims=1), "batch_dims 1"),
        (lambda x: clb.gather(x, [[0]], axis=1, batch_dims=1), "must agree"),
        (lambda x: clb.gather_nd(x, [0, 0, 0]), "at most one index"),
        (lambda x: clb.embedding_lookup([[0]], x), "rank 1"),
        (lambda x: clb.embedding_lookup([0], x, dequantize=True), "float32"),
        (lambda x: clb.embedding_lookup([0], np.int8([[1]]), dequantize=True), "needs one scale"),
        (lambda x: clb.hashtable_lookup([0], [1, 2], x), "2 keys"),
        (lambda x: clb.one_hot([0], -1), "depth -1"),
        (lambda x: clb.one_hot([0], 2, on_value=1, off_value=0.5), "does not fit int32"),
        (lambda x: clb.one_hot([0], 2, on_value=x), "one element"),
        (lambda x: clb.topk_v2(x, 9), "k = 9"),
        (lambda x: clb.topk_v2(np.array([True]), 1), "bool"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(clb.Error, match=message):
        function(on_device(TABLE))
