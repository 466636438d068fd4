"""Reads, uploads and DLPack beside calls in flight. A user event holds the queue, as a long call would."""

import gc
import threading
import weakref
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.runtime.opencl import cl
from tests.conftest import context_for
from tests.support.builder import ModelBuilder
from tests.support.devices import new_context
from tests.support.small_models import apply

X = np.arange(64, dtype=np.float32)


@pytest.fixture(params=["cpu", "generic"], scope="module")
def sharing(request):
    if not engine_of(context := context_for(request.param)).target.shared_memory:
        pytest.skip("the device has memory of its own")
    return context


@pytest.fixture(scope="module")
def discrete():
    return new_context(replace(engine_of(context_for("gpu")).target, shared_memory=False))


@contextmanager
def held_queue(context):
    """What is enqueued within runs afterwards. The test fails if anything within waits for that."""
    queue = engine_of(context).queue
    gate = cl.UserEvent(queue.context)
    engine_of(context).commands.add(cl.enqueue_barrier(queue, wait_for=[gate]))
    rescue = threading.Timer(60, gate.set_status, [cl.command_execution_status.COMPLETE])
    rescue.start()
    try:
        yield
        assert rescue.is_alive(), "something has waited for the queue"
    finally:
        if rescue.is_alive():
            rescue.cancel()
            gate.set_status(cl.command_execution_status.COMPLETE)


@pytest.mark.parametrize("target", ["cpu", "discrete"])
def test_reading_and_uploading_wait_for_no_later_call(target, discrete):
    context, model = discrete if target == "discrete" else context_for(target), ModelBuilder()
    model.output(apply(model, "NEG", [model.input(X.shape, np.float32)], X.shape))
    model, large = clb.load(model.build(), context=context), np.arange(2**18, dtype=np.float32)
    x = clb.tensor(X, context=context)
    (first,), checked, refused = model(x), clb.gather(x, [3]), clb.gather(x, [64])
    with held_queue(context):
        (second,) = model(first)
        uploads = [clb.tensor(it, context=context) for it in (X, large)]
        assert first.numpy().tolist() == np.from_dlpack(first).tolist() == (-X).tolist()
        assert checked.numpy().tolist() == [3] and (uploads[1].numpy() == large).all()
        with pytest.raises(clb.ShapeError, match="out of range"):
            refused.numpy()
    assert second.numpy().tolist() == uploads[0].numpy().tolist() == X.tolist()


@pytest.mark.parametrize("read", [np.asarray, np.from_dlpack])
def test_reading_waits_for_the_last_call_that_writes(sharing, read):
    x, results = clb.neg(clb.tensor(X, context=sharing)), []
    reader = threading.Thread(target=lambda: results.append(read(x).tolist()))
    with held_queue(sharing):
        clb.neg(x, out=x)
        reader.start()
        reader.join(0.05)
        assert not results
    reader.join()
    assert results == [X.tolist()]


def test_an_exported_array_shares_the_memory_and_keeps_it(sharing):
    x = clb.neg(clb.tensor(X, context=sharing))
    array, copied = np.from_dlpack(x, copy=False), np.from_dlpack(x, copy=True)
    assert np.shares_memory(array, np.from_dlpack(x)) and not np.shares_memory(array, copied)
    del x
    _others = [clb.neg(clb.tensor(X + 1, context=sharing)).numpy() for _ in range(3)]
    assert array.tolist() == copied.tolist() == (-X).tolist()


def test_an_imported_array_is_shared_and_lives_until_its_calls_have_ended(sharing):
    array = X.copy()
    x, alive = clb.from_dlpack(array, context=sharing, copy=False), weakref.ref(array)
    assert np.shares_memory(array, np.from_dlpack(x))
    with pytest.raises(clb.ShapeError, match="overlaps"):
        clb.neg(
            clb.from_dlpack(array[4:12], context=sharing), out=clb.from_dlpack(array[:8], context=sharing)
        )
    clb.neg(x).numpy()
    with held_queue(sharing):
        y = clb.neg(x)
        del x, array
        gc.collect()
        engine_of(sharing).commands.review()
        assert alive() is not None
    assert y.numpy().tolist() == (-X).tolist()
    sharing.finish()
    gc.collect()
    assert alive() is None


def test_what_cannot_be_shared_is_copied_or_refused(sharing, discrete):
    for array, context in (
        (X[1:], sharing),
        (X[::2], sharing),
        (np.frombuffer(X.tobytes(), "f4"), sharing),
        (X, discrete),
    ):
        assert clb.from_dlpack(array, context=context).numpy().tolist() == array.tolist()
        with pytest.raises(BufferError, match="without a copy"):
            clb.from_dlpack(array, context=context, copy=False)
    with pytest.raises(BufferError, match="memory of its own"):
        np.from_dlpack(clb.tensor(X, context=discrete), copy=False)
    assert np.from_dlpack(clb.from_dlpack(X[:0], context=sharing)).shape == (0,)
    with pytest.raises(clb.UnsupportedError, match="does not offer DLPack"):
        clb.from_dlpack([1])
