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


def token_reader():
    """An RNN over one table's rows. Beside it, a sum of all tokens grows before any look-up can fail."""
    model, random = ModelBuilder(), np.random.default_rng(0)

    def numbers(*shape):
        return model.constant(random.uniform(-1, 1, shape).astype(np.float32))

    token, other = (model.input((1,), np.int32) for _ in range(2))
    total = handle(model)
    grown = apply(
        model, "ADD", [apply(model, "READ_VARIABLE", [total], (1,), np.int32), token], (1,), np.int32
    )
    model.op("ASSIGN_VARIABLE", [total, grown], [])
    row = apply(model, "GATHER", [numbers(5, 4), token], (1, 4))
    operands = [row, numbers(3, 4), numbers(3, 3), numbers(3), model.variable((1, 3), np.float32)]
    y = apply(model, "RNN", operands, (1, 3), fused_activation_function="TANH")
    model.output(y, grown, apply(model, "GATHER", [numbers(2, 2), other], (1, 2)))
    return model.build()


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("refused", [(99, 0), (3, 99)], ids=["before the RNN", "after it"])
def test_a_refused_call_leaves_the_state_as_it_was(context, refused, on_device):
    def call(model, *tokens):
        arrays = [np.int32([it]) for it in tokens]
        return model(*(clb.tensor(it, context=context) if on_device else it for it in arrays))

    model, undisturbed = (clb.load(token_reader(), context=context) for _ in range(2))
    for it in (model, undisturbed):
        call(it, 1, 0)
    with pytest.raises(clb.ShapeError, match="index 99"):
        lists(call(model, *refused))
    last = lists(call(model, 2, 0))
    assert last == lists(call(undisturbed, 2, 0)) and last[1] == [3]


def test_the_result_of_a_refused_call_does_not_reach_the_state():
    model = load(accumulator())
    spoiled = clb.gather(clb.tensor(np.float32([5, 6]), context=model.context), [0, 1, 99])
    with pytest.raises(clb.ShapeError, match="index 99"):
        lists(model(spoiled))
    assert lists(model([0, 0, 0]))[0] == [1, 2, 3]
