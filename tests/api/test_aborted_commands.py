"""A command that the driver aborts. Here a user event fails ahead of it, as a watchdog would strike."""

import threading
from contextlib import contextmanager

import numpy as np
import pytest

import clbackend as clb
from clbackend.runtime.opencl import cl
from tests.support.builder import ModelBuilder
from tests.support.small_models import accumulator, apply

X = np.arange(64, dtype=np.float32)


@pytest.fixture(params=["cpu", "generic"])
def context(request):
    return clb.Context("pocl", request.param)


@contextmanager
def aborting(context, after_seconds=None):
    """What is enqueued within is aborted: at the end, or after a time for a call that waits."""
    gate = cl.UserEvent(context.queue.context)
    _kept = cl.enqueue_marker(context.queue, wait_for=[gate])
    timer = threading.Timer(after_seconds or 0, gate.set_status, [-5])
    if after_seconds:
        timer.start()
    try:
        yield
    finally:
        if not after_seconds:
            timer.start()
        timer.join()


def lost():
    return pytest.raises(clb.DeviceError, match="aborted a command")


def negation(context):
    model = ModelBuilder()
    model.output(apply(model, "NEG", [model.input(X.shape, np.float32)], X.shape))
    return clb.load(model.build(), context=context)


@pytest.mark.parametrize("earlier_calls", [0, 2])
@pytest.mark.parametrize("x", [X, np.tile(X, 1024)], ids=["copied", "lent"])
def test_a_call_on_arrays_raises_and_the_next_is_right(context, x, earlier_calls):
    model = negation(context)
    model.plan(x)
    for _ in range(earlier_calls):
        model(x + 1)
    with aborting(context, after_seconds=0.3), lost():
        model(x)
    np.testing.assert_array_equal(model(x)[0], -x)


def test_a_lost_tensor_stays_lost_until_it_is_written(context):
    model, x = negation(context), clb.tensor(X, context=context)
    earlier = clb.neg(x)
    context.finish()
    with aborting(context):
        results = [clb.neg(x, out=clb.tensor(X, context=context)), *model(x)]
    with lost():
        context.finish()
    for y in results:
        for use in (np.asarray, clb.Tensor.to_pyopencl, clb.neg, model, lambda y: clb.neg(y, out=earlier)):
            with lost():
                use(y)
        np.testing.assert_array_equal(earlier, -X)
        np.testing.assert_array_equal(clb.neg(x, out=y), -X)


def test_an_aborted_read_raises(context):
    x = clb.tensor(X, context=context)
    x.to_pyopencl()  # So that reading it has to follow the queue.
    with aborting(context, after_seconds=0.3), lost():
        x.numpy()
    large = clb.tensor(np.zeros(2**20, np.float32), context=context)
    _first = clb.neg(large)
    with aborting(context, after_seconds=0.3), lost():
        clb.neg(large).numpy()  # Its new buffer takes commands too.
    np.testing.assert_array_equal(x, X)


def test_lost_state_is_refused_until_it_is_reset(context):
    model, x = clb.load(accumulator().build(), context=context), np.ones(3, np.float32)
    model(x)
    with aborting(context, after_seconds=0.3), lost():
        model(x)
    with pytest.raises(clb.DeviceError, match=r"reset\(\)"):
        model(x)
    model.reset()
    assert model(x)[1].tolist() == [2, 3, 4]
