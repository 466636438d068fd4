"""What a call waits for. A gate holds the queue up, so nothing here depends on how fast the device is."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import numpy as np
import pytest

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.runtime.opencl import backlog, cl, launches
from clbackend.runtime.opencl.commands import CommandLog
from tests.support.builder import ModelBuilder
from tests.support.control_flow import put
from tests.support.devices import new_context
from tests.support.small_models import accumulator

PATIENCE = 60


def negation(context, size=4):
    model = ModelBuilder()
    model.output(put(model, "NEG", model.input((size,), np.float32)))
    return clb.load(model.build(), context=context)


@contextmanager
def gate(queue):
    """Holds up whatever is enqueued from now on."""
    event = cl.UserEvent(queue.context)
    barrier = cl.enqueue_barrier(queue, [event])
    try:
        yield
    finally:
        event.set_status(cl.command_execution_status.COMPLETE)
        barrier.wait()


@pytest.fixture
def context():
    with new_context("cpu") as context:
        yield context


@pytest.fixture
def launched(monkeypatch):
    """A semaphore that each launch releases."""
    count, enqueue = threading.Semaphore(0), cl.enqueue_nd_range_kernel

    def counted(*arguments):
        event = enqueue(*arguments)
        count.release()
        return event

    monkeypatch.setattr(launches.cl, "enqueue_nd_range_kernel", counted)
    return count


def test_a_call_on_a_private_queue_runs_in_the_calling_thread(context, launched):
    def launches_for(model):
        x = np.arange(model.inputs[0].shape[0], dtype=np.float32)
        np.testing.assert_array_equal(model(x)[0], -x)
        return launched.acquire(blocking=False)

    small, large = negation(context), negation(context, 2**22)
    while launched.acquire(blocking=False):
        pass
    assert not launches_for(small)
    assert not launches_for(large)
    assert context.queue
    assert launches_for(small) and launches_for(large)


def test_a_small_call_sees_the_state_that_queued_calls_leave(context):
    model, x = clb.load(accumulator().build(), context=context), np.ones(3, np.float32)
    queued = clb.tensor(x, context=context)
    with ThreadPoolExecutor(1) as threads:
        model(x)
        with gate(engine_of(context).queue):
            model(queued)
            result = threads.submit(model, x)
            assert not wait([result], 0.1).done
        np.testing.assert_array_equal(result.result(PATIENCE)[1], [4, 5, 6])


def test_a_call_follows_queued_work_though_another_thread_logs_its_own_late(context):
    engine, ones = engine_of(context), np.ones(4, np.float32)
    x = clb.tensor(0 * ones, context=context)
    clb.neg(x)
    context.finish()  # Its result's buffer is now in the pool, so the next call takes no command for one.
    late = cl.enqueue_marker(engine.queue)
    late.wait()
    with gate(engine.queue):
        engine.write(*x._place, ones)
        engine.commands.add(late)
        result = clb.neg(x)
    np.testing.assert_array_equal(result.numpy(), -ones)


def test_a_call_does_not_wait_for_later_work(context, launched):
    model, x = negation(context), np.ones(4, np.float32)
    context.queue.finish()
    model(x), launched.acquire(timeout=PATIENCE)
    with ThreadPoolExecutor(1) as threads:
        earlier = cl.UserEvent(context.queue.context)
        _barrier = cl.enqueue_barrier(context.queue, [earlier])
        result = threads.submit(model, x)
        assert launched.acquire(timeout=PATIENCE)
        with gate(context.queue):
            earlier.set_status(cl.command_execution_status.COMPLETE)
            np.testing.assert_array_equal(result.result(PATIENCE)[0], -x)


def test_threads_prepare_their_calls_while_the_device_is_busy(context, launched):
    model, arrays = negation(context), [np.full(4, it, np.float32) for it in (1, 2)]
    workspaces = model._compiled._maker._workspaces._all
    with ThreadPoolExecutor(2) as threads:
        with gate(context.queue):  # A workspace's first call waits for the queue, to map its memory.
            results = []
            for array, workspace in zip(arrays, workspaces, strict=False):
                results.append(threads.submit(model, array))
                while not workspace.lock.locked():
                    assert not wait(results, 0.01).done
        wait(results)
        while launched.acquire(blocking=False):
            pass
        with gate(context.queue):
            results = []
            for array in arrays:
                results.append(threads.submit(model, array))
                assert launched.acquire(timeout=PATIENCE)
        np.testing.assert_array_equal([it.result()[0] for it in results], np.negative(arrays))


class Unfinished:
    command_execution_status = cl.command_execution_status.QUEUED

    def wait(self):
        self.command_execution_status = cl.command_execution_status.COMPLETE


@pytest.mark.parametrize(("work", "nbytes", "most"), [(1, 2**24, 5), (10**10, 1, 2)])
def test_the_backlog_is_bounded_in_bytes_and_in_time(work, nbytes, most, monkeypatch):
    seconds = iter(range(1000))  # Each wait takes one.
    monkeypatch.setattr(backlog.time, "perf_counter", lambda: next(seconds))
    queue, events = backlog.Backlog(CommandLog("a device")), []
    for _ in range(30):
        queue.make_room()
        events.append(Unfinished())
        queue.add(events[-1], work, nbytes)
        pending = sum(it.command_execution_status != cl.command_execution_status.COMPLETE for it in events)
        assert min(len(events), 2) <= pending <= most
