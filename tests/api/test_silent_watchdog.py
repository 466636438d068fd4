"""A job that a Mali's kernel driver kills, and that Mesa reports complete. PoCL stands in for the GPU."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest

import clbackend as clb
from clbackend.api.model import latest_calls
from clbackend.runtime.opencl import cl, engine, silent_watchdog
from clbackend.runtime.opencl.silent_watchdog import PANFROST, PANTHOR, silent_limit
from tests.conftest import context_for
from tests.support.builder import ModelBuilder
from tests.support.small_models import accumulator, apply

X = np.arange(64, dtype=np.float32)
STEPS = 101


class Mali:
    """Every launch takes its whole budget of a tenth of a second, on a clock of our own."""

    def __init__(self, limit, enqueue):
        self.limit, self._enqueue, self.now = limit, enqueue, 0.0
        self._numbers, self._doomed, self._drops_next = count(), None, False

    def kill(self, launches_before):
        self._numbers, self._doomed = count(), launches_before

    def launch(self, queue, *arguments):
        if next(self._numbers) == self._doomed:
            self.now += self.limit.seconds
            self._drops_next = self.limit is PANTHOR
        elif self._drops_next:
            self._drops_next = False
        else:
            self.now += 0.09
            return self._enqueue(queue, *arguments)
        return cl.enqueue_marker(queue)


@pytest.fixture(params=[PANFROST, PANTHOR], ids=lambda it: it.driver)
def mali(request, monkeypatch):
    gpu = Mali(request.param, cl.enqueue_nd_range_kernel)
    device = context_for("generic").device  # Which has thus taken its self-test.
    with monkeypatch.context() as patch:
        patch.setattr(engine, "silent_limit", lambda _: gpu.limit)
        gpu.context = clb.Context(device, "generic")
    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", gpu.launch)
    monkeypatch.setattr(silent_watchdog, "monotonic", lambda: gpu.now)
    return gpu


def lost():
    return pytest.raises(clb.DeviceError, match=r"kills a job after .* s in silence")


def running_sums(context):
    """Far longer in all than either watchdog allows. Each step's result is the first of its input."""
    model = ModelBuilder()
    x = model.input((1, *X.shape), np.float32)
    for _ in range(STEPS):
        x = apply(model, "CUMSUM", [x, model.constant(np.int32(0))], (1, *X.shape))
    model.output(x)
    loaded = clb.load(model.build(), context=context)
    assert len(loaded.plan().steps) == STEPS
    return loaded


@pytest.mark.parametrize("launches_before", [0, 47, 60, STEPS - 1])
def test_a_call_raises_in_place_of_stale_results_and_the_next_is_right(mali, launches_before):
    model = running_sums(mali.context)
    np.testing.assert_array_equal(model(X[None])[0][0], X)
    mali.kill(launches_before)
    with lost():
        model(X[None] + 1)
    np.testing.assert_array_equal(model(X[None] + 2)[0][0], X + 2)


def test_a_tensor_is_lost_but_time_between_calls_does_not_count(mali):
    x, out = (clb.tensor(X, context=mali.context) for _ in range(2))
    earlier = clb.neg(x)
    mali.now += 60
    mali.kill(0)
    with lost():
        clb.neg(x, out=out)
    with lost():
        out.numpy()
    np.testing.assert_array_equal(earlier, -X)
    np.testing.assert_array_equal(clb.neg(x, out=out), -X)


def test_state_is_lost_until_it_is_reset(mali):
    model, x = clb.load(accumulator().build(), context=mali.context), np.ones(3, np.float32)
    mali.kill(0)
    for _ in range(2):
        with lost():
            model(x)
    model.reset()
    assert model(x)[1].tolist() == [2, 3, 4]


def test_a_killed_launch_is_given_no_time(mali):
    model = running_sums(mali.context)
    model(X[None])
    executable, plan, _ = latest_calls(model)[0]
    mali.kill(3)
    with lost():
        executable.time_launches(plan, [X[None]])


@pytest.mark.parametrize(
    ("name", "platform", "limit"),
    [
        ("Mali-T860 (Panfrost)", "rusticl", PANFROST),
        ("Mali-G52 r1 (Panfrost)", "rusticl", PANFROST),
        ("Mali-G610 MC4 (Panfrost)", "rusticl", PANTHOR),
        ("Mali-G610 r0p0", "ARM Platform", None),
        ("AMD Radeon RX 6600 (radeonsi, navi23)", "rusticl", None),
    ],
)
def test_only_a_mali_under_mesa_is_watched(name, platform, limit):
    assert silent_limit(replace(context_for("generic").device, name=name, platform=platform)) is limit
