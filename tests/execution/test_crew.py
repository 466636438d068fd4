"""Calls that run in the calling thread, with helpers that come and go as they please."""

import ctypes
import ctypes.util
import platform
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.api.model import latest_calls
from clbackend.runtime.pocl.crew import crew_of
from tests.compiler.test_passes import Net
from tests.support.devices import new_context
from tests.support.onnx_models import OnnxGraph
from tests.support.reference import run_reference

ROUND_UPWARD = {"x86_64": 0x800, "aarch64": 0x400000}


@pytest.fixture(scope="module")
def context():
    with new_context("cpu") as context:
        crew = engine_of(context).target.relays and crew_of(engine_of(context))
        if not crew or crew.size < 2:
            pytest.skip("needs PoCL on several cores")
        yield context


def layers(context, side):
    """A model, two inputs, and what it gives for each."""
    net = Net("int8")
    x = net.image(1, side, side, 16)
    for _ in range(3):
        x = net.convolve(net.convolve(x, (1, 3, 3, 16), "DEPTHWISE_CONV_2D"), (16, 1, 1, 16))
    net.output(x)
    inputs = net.arrays[0], ~net.arrays[0]
    return clb.load(net.build(), context=context), [(x, *run_reference(net.build(), [x])) for x in inputs]


def check(model, cases, rounds=1):
    for x, expected in cases * rounds:
        assert model(x)[0].tobytes() == expected.tobytes()


def helpers():
    """How long each has run, in nanoseconds, and whether it sleeps."""
    found = []
    for task in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # Another thread has just ended.
            if "(clbackend)" in (status := (task / "stat").read_text()):
                found.append((int((task / "schedstat").read_text().split()[0]), ") S " in status))
    return found


def time_when_asleep():
    for _ in range(10_000):
        if all(is_asleep for _, is_asleep in helpers()):
            return sum(nanoseconds for nanoseconds, _ in helpers())
        time.sleep(0.001)
    pytest.fail("a helper keeps spinning")


@pytest.mark.parametrize(("side", "is_short"), [(24, True), (160, False)])
def test_a_streak_of_calls_wakes_the_helpers_and_then_they_sleep(context, side, is_short):
    model, cases = layers(context, side)
    plan = latest_calls(model)[0].plan
    assert plan.is_short == is_short and plan.workers > 1
    before = time_when_asleep()
    for _ in range(1000):  # Other tests may keep the other cores busy.
        check(model, cases, 50)
        if time_when_asleep() > before:
            return
    pytest.fail("no helper has run")


def test_a_short_call_now_and_then_wakes_nobody(context):
    model, cases = layers(context, 24)
    before = time_when_asleep()
    for case in cases * 10:
        time.sleep(0.005)
        check(model, [case])
    assert time_when_asleep() == before


def test_threads_share_the_crew_with_each_other_and_the_cores_with_the_queue(context):
    short, long = layers(context, 24), layers(context, 160)

    def on_tensors(model, cases, rounds):
        for x, expected in cases * rounds:
            np.testing.assert_array_equal(model(clb.tensor(x, context=context))[0].numpy(), expected)
            check(model, cases)

    with ThreadPoolExecutor(5) as threads:
        jobs = [threads.submit(check, *it) for it in [(*short, 500), (*long, 40)] * 2]
        for job in [*jobs, threads.submit(on_tensors, *long, 10)]:
            job.result()


def test_the_callers_rounding_mode_changes_no_result_and_is_kept(context):
    graph, maths = OnnxGraph(), ctypes.CDLL(ctypes.util.find_library("m"))
    graph.output(graph("Add", graph.input([100_000]), np.float32(2**-30)))
    model, found = clb.load(graph.build(), context=context), []
    ones, tiny = np.ones(100_000, np.float32), np.float32(2**-30)

    def call():
        maths.fesetround(ROUND_UPWARD[platform.machine()])
        found.extend([model(ones)[0], ones + tiny])

    thread = threading.Thread(target=call)
    thread.start()
    thread.join()
    assert (found[0] == 1).all() and (found[1] > 1).all()


def test_small_and_large_arrays_take_turns_with_tensors_on_one_loan(context):
    graph = OnnxGraph()
    x = graph.input(["length"])
    model = clb.load(graph.output(graph("Neg", x), graph("Abs", x)).build(), context=context)
    for length in (3, 50_000, 3, 0, 4096, 4097):
        x = np.arange(length, dtype=np.float32)
        results = [model(x), model(clb.tensor(x + 1, context=context)), model(x + 2)]
        for added, result in enumerate(results):
            np.testing.assert_array_equal(result, [-x - added, x + added])
