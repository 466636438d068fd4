"""A plan as one relayed launch and as many, and the memory that plans share."""

import gc
import threading
from dataclasses import replace

import numpy as np
import pytest

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.api.model import latest_calls, start_donating
from clbackend.execution.weights import WeightStore
from clbackend.ir.values import Value
from clbackend.runtime.opencl import cl, launches
from tests.compiler.test_passes import Net
from tests.conftest import context_for
from tests.execution.test_waiting import gate
from tests.support.devices import new_context
from tests.support.onnx_models import OnnxGraph
from tests.support.reference import run_reference


@pytest.fixture(scope="module")
def net():
    net = Net("int8")
    x = net.image(1, 160, 77, 16)  # Large enough to wake the helpers for.
    for _ in range(3):
        x = net.convolve(net.convolve(x, (1, 3, 3, 16), "DEPTHWISE_CONV_2D"), (16, 1, 1, 16))
    net.output(net.then("TRANSPOSE", x, [0, 3, 1, 2]))
    return net


def context_with(**changes):
    return new_context(replace(engine_of(context_for("cpu")).target, **changes))


@pytest.mark.parametrize("workers", [1, 2, 7])
def test_a_relay_is_right_again_and_again_however_many_workers_it_plans_for(net, workers):
    model = clb.load(net.build(), context=context_with(compute_units=workers))
    (expected,) = run_reference(net.build(), net.arrays)
    for _ in range(50):
        model(~net.arrays[0])
        np.testing.assert_array_equal(model(*net.arrays)[0], expected)


@pytest.mark.parametrize("relays", [True, False])
def test_a_relay_is_one_launch(net, relays, monkeypatch):
    relays = relays and engine_of(context_for("cpu")).target.relays
    model = clb.load(net.build(), context=context_with(relays=relays))
    calls, enqueue = [], cl.enqueue_nd_range_kernel
    monkeypatch.setattr(launches.cl, "enqueue_nd_range_kernel", lambda *it: calls.append(it) or enqueue(*it))
    assert model.context.queue
    np.testing.assert_array_equal(model(*net.arrays)[0], run_reference(net.build(), net.arrays)[0])
    assert len(calls) == (1 if relays else 7)
    executable, plan, _ = latest_calls(model)[0]
    assert len(executable.time_launches(plan, net.arrays)) == 7


def test_any_number_of_ends_and_states_take_one_launch(monkeypatch):
    net, context = Net("float32"), context_with()
    assert context.queue
    net.output(*(net.then("NEG", net.image(20_000)) for _ in range(70)))
    calls, enqueue = [], cl.enqueue_nd_range_kernel
    monkeypatch.setattr(launches.cl, "enqueue_nd_range_kernel", lambda *it: calls.append(it) or enqueue(*it))
    net.check(context)
    assert len(calls) == (1 if engine_of(context).target.relays else 70)

    graph = OnnxGraph()
    graph.output(*(graph("RandomUniform", shape=[2], seed=float(seed)) for seed in range(1, 71)))
    (call,) = latest_calls(clb.load(graph.build(), context=context))
    assert len(call.executable.recipe.states) == 70
    assert call.executable.recipe.is_relayed == engine_of(context).target.relays


def test_ends_of_free_length_are_lent():
    graph = OnnxGraph()
    graph.output(graph("Neg", graph.input(["length"])))
    (call,) = latest_calls(clb.load(graph.build(), context=context_for("cpu")))
    assert call.executable.recipe.loans == 2


def test_a_queued_relay_keeps_the_memory_that_it_uses(net):
    """The driver knows nothing of its buffers, and would free them."""
    (expected,) = run_reference(net.build(), net.arrays)
    with context_with() as context:
        model, x = clb.load(net.build(), context=context), clb.tensor(net.arrays[0], context=context)
        with gate(context.queue):
            (y,) = model(x)
            model.close()
            del model, x
            gc.collect()
            engine_of(context).pool.clear()
            litter = [np.full(size, 0x7B, np.uint8) for size in 2 ** np.arange(6, 20).repeat(8)]
        np.testing.assert_array_equal(y.numpy(), expected)
        assert all((it == 0x7B).all() for it in litter)


def test_a_donated_cache_is_updated_in_place(context):
    graph = OnnxGraph()
    cache, row, at = graph.input([50, 4]), graph.input([1, 4]), graph.input([1, 1], np.int64)
    model = clb.load(graph.output(graph("ScatterND", cache, at, row)).build(), context=context)
    inputs = [clb.tensor(np.zeros((50, 4), "f"), context=context), np.ones((1, 4), "f"), [[7]]]
    (kept,) = start_donating(model, inputs, [1])
    assert not inputs[0].numpy().any()
    (updated,) = start_donating(model, inputs, [0])
    assert updated._place == inputs[0]._place
    assert (
        np.flatnonzero(updated.numpy()).tolist() == np.flatnonzero(kept.numpy()).tolist() == [28, 29, 30, 31]
    )


def test_an_inference_allocates_nothing_on_the_device(net, context, monkeypatch):
    model = clb.load(net.build(), context=context)
    pool = engine_of(context).pool
    for name in ("allocate", "allocate_from"):
        monkeypatch.setattr(pool, name, lambda *_: pytest.fail("it allocated"))
    np.testing.assert_array_equal(model(*net.arrays)[0], run_reference(net.build(), net.arrays)[0])


def test_arrays_may_follow_tensors_that_are_still_in_flight(net):
    context = context_for("cpu")
    model, (x,) = clb.load(net.build(), context=context), net.arrays
    pending = [model(clb.tensor(x, context=context))[0] for _ in range(20)]
    np.testing.assert_array_equal(model(~x)[0], run_reference(net.build(), [~x])[0])
    np.testing.assert_array_equal(pending[-1].numpy(), run_reference(net.build(), [x])[0])


def test_plans_share_equal_constants_for_as_long_as_one_holds_them():
    shared = WeightStore(engine_of(context_for("cpu")))
    ones, same, other = (Value.constant(np.ones(shape, np.int8)) for shape in (4, (2, 2), 5))
    (first,) = shared.constants([ones])
    second = shared.constants([other, same])
    assert second[1] == first and second[0][0] is not first[0]
    del first, second
    both = shared.constants([ones, other])
    assert both[0][0] is both[1][0]


def test_lent_arrays_may_be_misaligned_or_read_only_and_results_are_new(net):
    model, (x,) = clb.load(net.build(), context=context_for("cpu")), net.arrays
    shifted = np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)
    (first,), (second,) = model(shifted), model(~x)
    np.testing.assert_array_equal(first, run_reference(net.build(), [x])[0])
    np.testing.assert_array_equal(second, run_reference(net.build(), [~x])[0])
    np.testing.assert_array_equal(shifted, x)


@pytest.mark.parametrize("calls_before", [0, 1])
def test_an_interrupted_call_waits_for_the_kernels_that_use_its_arrays(net, calls_before, monkeypatch):
    model = clb.load(net.build(), context=context_with())
    assert model.context.queue
    for _ in range(calls_before):
        model(*net.arrays)
    events, enqueue = [], cl.enqueue_nd_range_kernel

    def interrupted(queue, *arguments):
        gate = cl.UserEvent(queue.context)
        threading.Timer(0.05, gate.set_status, [cl.command_execution_status.COMPLETE]).start()
        events.append(enqueue(queue, *arguments, wait_for=[gate]))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(launches.cl, "enqueue_nd_range_kernel", interrupted)
        model(*net.arrays)
    assert [it.command_execution_status for it in events] == [cl.command_execution_status.COMPLETE]
    np.testing.assert_array_equal(model(*net.arrays)[0], run_reference(net.build(), net.arrays)[0])


def test_an_arena_serves_growing_lengths_only_until_they_outgrow_it():
    graph = OnnxGraph()
    x = graph.input(["rows", 64])
    first, second = (graph("CumSum", it, np.int64(0)) for it in (x, graph("Neg", x)))
    model = clb.load(graph.output(graph("Sub", first, second)).build(), context=context_for("cpu"))
    arenas = []
    for rows in (100, 101, 128, 129, 600, 3):
        expected = np.repeat(np.arange(2, 2 * rows + 1, 2, np.float32)[:, None], 64, 1)
        np.testing.assert_array_equal(model(np.ones((rows, 64), np.float32))[0], expected)
        arenas.append(latest_calls(model)[0].plan.arena)
    assert arenas[0] is arenas[1] is arenas[2] is not arenas[3]
