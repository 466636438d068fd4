"""Operators whose results are as long as the data says, and other shapes that follow from data."""

import numpy as np
import pytest

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.kernels.gpu import watchdog
from tests.conftest import context_for
from tests.support.builder import ModelBuilder
from tests.support.builds import new_programs
from tests.support.cases import Cases
from tests.support.control_flow import put
from tests.support.reference import assert_matches, run_reference


@pytest.fixture(autouse=True)
def short_launches(monkeypatch):
    """So that a GPU's serial work is cut at many places."""
    monkeypatch.setattr(watchdog, "STEPS_PER_ITEM", 100)


def sparse(cases, shape, dtype):
    return cases.given((cases.rng.integers(-2, 3, shape) * (cases.rng.random(shape) < 0.6)).astype(dtype))


@pytest.mark.parametrize("target", ["cpu", "mali"])
def test_where_unique_and_range(target):
    cases = Cases()
    for shape, dtype in (((3, 5, 70), np.bool_), ((9,), np.float32), ((0, 2), np.int64)):
        cases.add("WHERE", [sparse(cases, shape, dtype)], np.int64)
    for x, index_type in (
        (np.float32([0, 2, -0.0, 2, 7]), np.int64),
        (cases.rng.integers(-90, 90, 700), np.int32),
    ):
        outputs = [cases.tensor((), it) for it in (x.dtype, index_type)]
        cases.op("UNIQUE", [cases.given(x)], outputs, idx_out_type=index_type)
        cases.output(*outputs)
    for bounds in (np.int32([9, -4, -3]), np.int64([2, 2, 1]), np.float32([0.1, 30, 0.1])):
        cases.add("RANGE", [cases.given(it) for it in bounds], bounds.dtype)
        cases.add("RANGE", [cases.constant(it) for it in bounds], bounds.dtype)
    cases.check(context_for(target))


def test_only_the_count_reaches_the_host_and_no_count_compiles(monkeypatch):
    builder = ModelBuilder()
    x = builder.input((40, 3), np.float32)
    is_kept = put(builder, "LESS", np.float32(0), put(builder, "SUM", x, [1]), dtype=np.bool_)
    rows = put(builder, "GATHER_ND", x, put(builder, "WHERE", is_kept, dtype=np.int64))
    builder.output(put(builder, "SQUARE", rows))
    content, context, sizes = builder.build(), context_for("generic"), []  # A relay would read nothing.
    model, engine = clb.load(content, context=context), engine_of(context)
    read = engine.read
    for kept in (1, 40, 17):
        array = np.float32(np.arange(120).reshape(40, 3) - 3 * (40 - kept))
        with new_programs(context) as built, monkeypatch.context() as patch:
            patch.setattr(engine, "read", lambda it: sizes.extend(each[2].nbytes for each in it) or read(it))
            (result,) = model(clb.tensor(array, context=context))
        assert_matches(result.numpy(), run_reference(content, [array])[0])
        assert not built and result.shape == (kept, 3) and max(sizes) <= 8
    assert model(-np.ones((40, 3), np.float32))[0].shape == (0, 3)


def test_shapes_axes_and_paddings_may_be_computed_from_activations():
    cases = Cases()
    x, scores = (
        cases.random((2, 3, 4), np.float32),
        cases.given(np.float32([[0, 0, 9], [0, 9, 0], [9, 0, 0]])),
    )
    order = put(cases, "ARG_MAX", scores, np.int32(1), dtype=np.int32, output_type=np.int32)
    cases.add("TRANSPOSE", [x, order], np.float32)
    cases.add(
        "PAD", [x, put(cases, "PACK", order, order, dtype=np.int32, values_count=2, axis=1)], np.float32
    )
    cases.add("TILE", [x, put(cases, "ADD", order, np.int32(1), dtype=np.int32)], np.float32)
    cases.check(context_for("cpu"))


@pytest.mark.parametrize("bounds", [np.int32([0, 5, 0]), np.int32([0, 5, -1]), np.float32([3, 1, 1])])
def test_a_range_must_lead_to_its_limit(bounds):
    cases = Cases()
    cases.add("RANGE", [cases.given(it) for it in bounds], bounds.dtype)
    with pytest.raises(clb.ShapeError, match="must lead from the start"):
        clb.load(cases.build(), context=context_for("cpu"))(*cases.arrays)


@pytest.mark.parametrize("target", ["cpu", "mali"])
def test_suppression(target):
    cases = Cases()
    for count, most, settings in ((60, 70, (0.3, 0.1)), (60, 9, (0.6, 0.2, 0.4)), (0, 3, (0.5, 0.0))):
        boxes = cases.given(cases.rng.integers(0, 9, (count, 4)).astype(np.float32))  # Some have no area.
        scores = cases.given(cases.rng.integers(0, 9, count).astype(np.float32) / 8)  # Many are equal.
        outputs = [cases.tensor((), it) for it in (np.int32, *[np.float32] * (len(settings) - 2), np.int32)]
        inputs = [boxes, scores, cases.given(np.int32(most)), *map(cases.constant, settings)]
        cases.op(f"NON_MAX_SUPPRESSION_V{len(settings) + 2}", inputs, outputs)
        cases.output(*outputs)
    cases.check(context_for(target))


def test_eager_functions():
    x = np.int32([4, 0, 4, -1, 0])
    assert clb.where(x).numpy().tolist() == [[0], [2], [3]]
    assert [it.numpy().tolist() for it in clb.unique(x)] == [[4, 0, -1], [0, 1, 0, 2, 1]]
    boxes = np.float32([[0, 0, 2, 2], [0, 0, 2, 1.9], [3, 3, 4, 4]])
    indices, _, count = clb.non_max_suppression(boxes, np.float32([0.5, 0.9, 0.2]), max_output_size=3)
    assert (indices.numpy().tolist(), count.numpy()) == ([1, 2, 0], 2)
