"""Scatters, segments, running sums and windows, against the reference."""

import numpy as np
import pytest

import clbackend as clb
from clbackend import Quant
from clbackend.api.context import engine_of
from clbackend.ir.values import INT4
from clbackend.kernels.gpu import watchdog
from tests.conftest import context_for
from tests.support.builder import ModelBuilder
from tests.support.builds import new_programs
from tests.support.cases import Cases
from tests.support.control_flow import put
from tests.support.reference import assert_matches, random_array, run_reference

UNSORTED = [f"UNSORTED_SEGMENT_{it}" for it in ("SUM", "PROD", "MAX", "MIN")]


def ints(*numbers, dtype=np.int32):
    return np.array(numbers, dtype)


@pytest.fixture
def context():
    """These kernels are alike on every target, and tests/drivers/corpus/ takes them to the others."""
    return context_for("cpu")


@pytest.fixture(params=["given", "constant"])
def cases(request):
    """Its `operand` is an input, or else a constant, so that the operator is folded."""
    cases = Cases()
    cases.operand = getattr(cases, request.param)
    cases.any = lambda shape, dtype, quant=None: cases.operand(random_array(cases.rng, shape, dtype), quant)
    return cases


def test_scatters(context, cases):
    indices = cases.operand(cases.rng.integers(0, 3, (4, 5, 2), np.int32))
    for dtype in (np.float32, np.int8, np.uint8, np.int32, np.int64, np.bool_):
        cases.add("SCATTER_ND", [indices, cases.any((4, 5, 3), dtype), cases.constant([3, 4, 3])], dtype)
    wide = [cases.operand(ints([2], [0], [2])), cases.any((3, 1100), np.float32), cases.constant([5, 1100])]
    cases.add("SCATTER_ND", wide, np.float32)
    for dtype, places, shape, values in (
        (np.float32, ints([1, 2], [0, 0], [1, 2]), [2, 3], (3,)),
        (np.int8, ints(4, 1, dtype=np.int64), [6], ()),
        (np.int32, np.int32(2), [3], ()),
        (np.int64, ints().reshape(0, 2), [2, 2], ()),
    ):
        indices = (cases.operand if places.size else cases.given)(places)
        inputs = [indices, cases.constant(shape), cases.any(values, dtype), cases.any((), dtype)]
        cases.add("SPARSE_TO_DENSE", inputs, dtype)
    cases.check(context)


def test_segments(context, cases):
    for dtype in (np.float32, np.int32):
        x = cases.any((2, 3, 5), dtype)
        ids = cases.operand(ints([3, 0, -1], [0, 3, 3]))
        for name in UNSORTED:
            cases.add(name, [x, ids, cases.constant(5)], dtype)
        cases.add("SEGMENT_SUM", [cases.any((5, 3), dtype), cases.operand(ints(0, 0, 1, 2, 2))], dtype)
    cases.check(context)


def test_the_host_reads_only_how_many_segments_there_are(monkeypatch):
    model, context, sizes = ModelBuilder(), context_for("generic"), []
    x, is_first = (
        model.input((1, 3), np.float32, signature=(-1, 3)),
        model.input((1,), np.bool_, signature=(-1,)),
    )
    ids = put(model, "CUMSUM", put(model, "CAST", is_first, dtype=np.int32), np.int32(0), dtype=np.int32)
    model.table.tensors[ids].shape, model.table.tensors[ids].shapeSignature = [1], [-1]
    model.output(put(model, "SEGMENT_SUM", x, ids))
    content, engine, rng = model.build(), engine_of(context), np.random.default_rng(0)
    loaded, read = clb.load(content, context=context), engine.read
    for rows in (1, 500, 37):
        arrays = [random_array(rng, (rows, 3), np.float32), (rng.random(rows) < 0.3) & (np.arange(rows) > 0)]
        with new_programs(context) as built, monkeypatch.context() as patch:
            patch.setattr(engine, "read", lambda it: sizes.extend(each[2].nbytes for each in it) or read(it))
            (result,) = loaded(*(clb.tensor(it, context=context) for it in arrays))
        assert_matches(result.numpy(), run_reference(content, arrays)[0])
        assert not built and max(sizes) <= 8
    assert loaded(np.zeros((0, 3), np.float32), np.zeros(0, np.bool_))[0].shape == (0, 3)


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (ints(-2, -1), "the last is -1"),
        (ints(1, 0), "position 1 falls|1 is out"),
        (ints(0, 2**31 - 1), "the limit is"),
    ],
)
def test_ids_that_count_no_segments(cases, ids, message):
    cases.add("SEGMENT_SUM", [cases.random((2, 3), np.float32), cases.operand(ids)], np.float32)
    with pytest.raises(clb.ShapeError, match=message):
        clb.load(cases.build(), context=context_for("cpu"))(*cases.arrays)


def test_lengths_may_be_computed_on_the_device():
    cases = Cases()
    indices = cases.given(ints([0, 1], [2, 0], [2, 3]))
    shape = put(cases, "ADD", put(cases, "REDUCE_MAX", indices, [0], dtype=np.int32), ints(1), dtype=np.int32)
    ids, weights, table = (
        cases.given(ints(1, 3, 0)),
        cases.random((3,), np.float32),
        cases.random((5, 2), np.float32),
    )
    cases.add("EMBEDDING_LOOKUP_SPARSE", [ids, indices, shape, weights, table], np.float32, combiner=1)
    cases.add("SCATTER_ND", [indices, weights, shape], np.float32)
    cases.add(UNSORTED[0], [weights, ids, put(cases, "REDUCE_MAX", shape, [0], dtype=np.int32)], np.float32)
    cases.check(context_for("cpu"))


def test_cumsum(context, cases):
    for dtype, axis, exclusive, reverse in (
        (np.float32, 1, False, False),
        (np.float32, -1, True, True),
        (np.int32, 0, True, False),
        (np.int64, 1, False, True),
    ):
        inputs = [cases.any((3, 8, 4), dtype), cases.constant(axis)]
        cases.add("CUMSUM", inputs, dtype, exclusive=exclusive, reverse=reverse)
    cases.check(context)


def test_dynamic_update_slice(context, cases):
    for dtype, update, starts in (
        (np.float32, (2, 1, 6), ints(0, 3, 0)),
        (np.int8, (1, 2, 3), ints(5, -4, 2)),
        (np.float16, (2, 2, 6), ints(1, 2**40, 1, dtype=np.int64)),
        (np.bool_, (2, 5, 6), ints(1, 1, 1)),
        (INT4, (1, 2, 3), ints(1, 1, 1)),
    ):
        inputs = [cases.any((2, 5, 6), dtype), cases.any(update, dtype), cases.operand(starts)]
        cases.add("DYNAMIC_UPDATE_SLICE", inputs, dtype)
    cases.check(context)


def test_backgrounds_and_shapes(context, cases):
    for dtype, quant in ((np.float32, None), (np.int8, Quant(0.1, 5))):
        x = cases.any((2, 3, 4), dtype, quant)
        cases.add("DILATE", [x, cases.constant([2, 1, 3]), cases.any((), dtype)], dtype, quant)
        cases.add("MATRIX_DIAG", [x], dtype, quant)
        cases.add("MATRIX_SET_DIAG", [x, cases.any((2, 3), dtype, quant)], dtype, quant)
    cases.add("MATRIX_SET_DIAG", [cases.any((4, 2), np.int64), cases.any((2,), np.int64)], np.int64)
    cases.add("ZEROS_LIKE", [cases.any((2, 3), np.int64)], np.int64)
    cases.add("RANK", [x], np.int32)
    for dtype in (np.int32, np.int64):
        shapes = ints(5, 1, 0, 3, dtype=dtype), ints(4, 1, 3, dtype=dtype)
        cases.add("BROADCAST_ARGS", [cases.operand(it) for it in shapes], dtype)
    cases.check(context)


def test_reverse_sequence(context):
    cases = Cases()
    for dtype, along, across, lengths in (
        (np.float32, 1, 0, ints(5, 0, 2)),
        (np.uint8, 0, 2, ints(3, 1, 2, -1, dtype=np.int64)),
        (np.int64, 2, 1, ints(4, 3, 2, 1, 0)),
    ):
        inputs = [cases.random((3, 5, 4), dtype), cases.given(lengths)]
        cases.add("REVERSE_SEQUENCE", inputs, dtype, seq_dim=along, batch_dim=across)
    cases.check(context)


def test_reduce_window(context):
    cases = Cases()
    geometry = [cases.constant(np.array(it, np.int64)) for it in ((2, 3), (1, 2), (3, 2))]
    for dtype, functions in (
        (np.float32, "12345"),
        (np.int8, "14"),
        (np.uint8, "3"),
        (np.int16, "2"),
        (np.int64, "1"),
        (np.bool_, "156"),
    ):
        x = random_array(cases.rng, (7, 10), dtype)
        x[3, 4] = np.nan if dtype == np.float32 else 0
        inputs = [cases.given(x), cases.random((), dtype), *geometry]
        for function in functions:
            cases.add("REDUCE_WINDOW", inputs, dtype, reduce_function=int(function))
    cases.add("REDUCE_WINDOW", [cases.random((3, 10), np.bool_), *inputs[1:]], np.bool_, reduce_function=1)
    cases.check(context)


def test_embedding_lookup_sparse(context):
    cases = Cases()
    for indices, shape in (
        (ints([0, 0, 0], [0, 0, 3], [1, 1, 0], [2, 0, 1]), [3, 2, 4]),
        (ints([0], [1], [2], [3]), [4]),
    ):
        inputs = [cases.given(ints(1, 3, 0, 3)), cases.given(indices), cases.constant(shape)]
        inputs += [cases.random((4,), np.float32), cases.random((5, 3, 2), np.float32)]
        for combiner in range(3):
            cases.add("EMBEDDING_LOOKUP_SPARSE", inputs, np.float32, combiner=combiner)
    cases.check(context)


def test_long_work_goes_on_from_launch_to_launch(monkeypatch):
    context = context_for("mali")
    monkeypatch.setattr(watchdog, "group_steps", lambda target: 4)
    cases = Cases()
    x = cases.random((19, 3), np.float32)
    for exclusive in (False, True):
        cases.add("CUMSUM", [x, cases.constant(0)], np.float32, exclusive=exclusive, reverse=exclusive)
    cases.add(
        UNSORTED[0], [x, cases.given(cases.rng.integers(0, 4, 19, np.int32)), cases.constant(4)], np.float32
    )
    cases.check(context)


def test_shape_arithmetic_keeps_lengths_free(context):
    model = ModelBuilder()
    x = model.input((1, 1, 2, 4), np.float32, signature=(-1, -1, 2, 4))

    def apply(name, *inputs, dtype=np.int32):
        output = model.tensor((), dtype)
        model.op(name, [it if isinstance(it, int) else model.constant(it) for it in inputs], [output])
        return output

    shape = model.tensor((4,), np.int32)
    model.op("SHAPE", [x], [shape], out_type=np.int32)
    merged = apply("UNSORTED_SEGMENT_PROD", shape, [0, 1, 2, 2], np.int32(3))
    flat = apply("RESHAPE", x, apply("BROADCAST_ARGS", merged, [1, 8]), dtype=np.float32)
    totals = apply("CUMSUM", apply("ADD_N", merged, apply("ZEROS_LIKE", merged)), np.int32(0))
    model.output(
        apply("CUMSUM", flat, np.int32(1), dtype=np.float32), apply("MATRIX_DIAG", flat, dtype=np.float32)
    )
    model.output(apply("FILL", totals, apply("RANK", x)), apply("LOG_SOFTMAX", flat, dtype=np.float32))
    content = model.build()
    loaded = clb.load(content, context=context)
    with new_programs(context) as built:
        for lengths in ((1, 1), (3, 7), (1, 100)):
            array = random_array(np.random.default_rng(0), (*lengths, 2, 4), np.float32)
            for ours, theirs in zip(loaded(array), run_reference(content, [array]), strict=True):
                assert_matches(ours, theirs)
    assert not built


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda x: clb.scatter_nd([[1], [1]], x, (2, 3)), [[0, 0, 0], [5, 7, 9]]),
        (lambda x: clb.sparse_to_dense([2, 0], ints(7, 8), (3,), default_value=-1), [8, -1, 7]),
        (lambda x: clb.unsorted_segment_prod(x, [1, 1], 2), [[1, 1, 1], [4, 10, 18]]),
        (lambda x: clb.segment_sum(x, [0, 0], 1), [[5, 7, 9]]),
        (lambda x: clb.reverse_sequence(x, [2, 3]), [[2, 1, 3], [6, 5, 4]]),
        (lambda x: clb.dynamic_update_slice(x, ints([8, 9]), [1, 5]), [[1, 2, 3], [4, 8, 9]]),
        (lambda x: clb.dilate(x, (2, 1), padding_value=7), [[1, 2, 3], [7, 7, 7], [4, 5, 6]]),
        (lambda x: clb.cumsum(x, axis=1, exclusive=True), [[0, 1, 3], [0, 4, 9]]),
        (lambda x: clb.reduce_window(x, 10, (1, 2), strides=(2, 1), dilations=(1, 2)), [[14]]),
    ],
)
def test_eager_functions(call, expected):
    assert call(ints([1, 2, 3], [4, 5, 6])).numpy().tolist() == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: clb.scatter_nd([[0], [7]], x, (4, 3)), r"index 7 is out of range .* \(4, 3\)"),
        (lambda x: clb.scatter_nd([[0]], x, (4, 3)), r"updates must have shape \(1, 3\)"),
        (lambda x: clb.sparse_to_dense([[0, 1]], x, (4,)), "one index for each axis"),
        (lambda x: clb.unsorted_segment_sum(x, [0, 2], 2), "index 2 is out of range"),
        (lambda x: clb.unsorted_segment_max(x, [0], 2), "do not number the rows"),
        (lambda x: clb.segment_sum(x, [1, 0], 2), "position 1 falls"),
        (lambda x: clb.reverse_sequence(x, [1, 4]), "length 4 is beyond axis 1"),
        (lambda x: clb.dynamic_update_slice(x, np.zeros((3, 1), np.float32), [0, 0]), "does not fit"),
        (lambda x: clb.dilate(x, (1, 0)), "must be positive"),
        (lambda x: clb.matrix_set_diag(x, x), r"has shape \(2,\)"),
        (lambda x: clb.cumsum(x, axis=2), "axis 2 is out of range"),
        (lambda x: clb.reduce_window(x, 0, (1, 1), function="mean"), "must be one of"),
        (
            lambda x: clb.embedding_lookup_sparse([2], [[0, 0]], np.ones(1, np.float32), x, (1, 1)),
            "index 2 is out",
        ),
    ],
)
def test_bad_input_is_named(context, call, message):
    with pytest.raises(clb.Error, match=message):
        call(clb.tensor(np.zeros((2, 3), np.float32), context=context)).numpy()
