import numpy as np
import pytest

import clbackend as clb
from tests.conftest import context_for
from tests.support.builder import ModelBuilder
from tests.support.reference import run_reference
from tests.support.small_models import QUANT, accumulator, apply, handle


def load(model):
    return clb.load(model.build(), context=context_for("cpu"))


def lists(results):
    return [np.asarray(it).tolist() for it in results]


def test_state_carries_over_is_shared_and_resets():
    builder = accumulator()
    model, other = load(builder), load(builder)
    for _ in range(2):
        assert lists(model([1, 1, 1])) == [[1, 2, 3], [2, 3, 4]]
        assert lists(model([10])) == [[2, 3, 4], [12, 13, 14]]  # Another shape, so another plan.
        assert lists(model.signature("peek")([2, 2, 2])) == [[12, 13, 14], [24, 26, 28]]
        model.reset()
    assert lists(other([0, 0, 0]))[0] == [1, 2, 3]


def test_a_read_keeps_what_a_later_assignment_replaces():
    builder = ModelBuilder()
    x, delay = builder.input((4,), np.float32), handle(builder)
    previous = apply(builder, "READ_VARIABLE", [delay], (4,))
    builder.op("ASSIGN_VARIABLE", [delay, x], [])
    builder.output(apply(builder, "SUB", [x, previous], (4,)))
    model = load(builder)
    assert [model(np.full(4, it, np.float32))[0][0] for it in (1, 4, 9)] == [1, 3, 5]


def test_call_once_may_compute_on_the_device():
    builder = accumulator()
    setup = builder.subgraph()
    total = handle(setup)
    setup.op("ASSIGN_VARIABLE", [total, setup.constant([1.0, 2.0, 3.0])], [])
    negated = apply(setup, "NEG", [apply(setup, "READ_VARIABLE", [total], (3,))], (3,))
    setup.op("ASSIGN_VARIABLE", [total, negated], [])
    for caller in (builder.model.subgraphs[0], builder.model.subgraphs[2]):
        caller.operators[0].builtinOptions.initSubgraphIndex = setup.index
    model = load(builder)
    for _ in range(2):
        assert [lists(model([1, 1, 1]))[0] for _ in range(2)] == [[-1, -2, -3], [0, -1, -2]]
        model.reset()


def test_variable_tensors_start_as_in_the_reference():
    builder = ModelBuilder()
    for dtype in (np.int8, np.uint8):
        builder.output(apply(builder, "DEQUANTIZE", [builder.variable((2,), dtype, QUANT)], (2,)))
    assert lists(load(builder)()) == lists(run_reference(builder.build(), []))


def test_a_variable_keeps_its_shape():
    with pytest.raises(clb.UnsupportedError, match=r"float32\[3\] cannot take float32\[2, 3\]"):
        builder = accumulator()
        builder.table.tensors[0].shape = [2, 3]
        load(builder)
