"""What a call asks of a GPU's driver. There, the count of commands and buffers is the call's time."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.api.model import latest_calls
from clbackend.execution.launchers.launch_list import BoundKernel
from clbackend.kernels.gpu import watchdog
from clbackend.runtime.opencl import cl
from tests.conftest import context_for
from tests.support.onnx_models import OnnxGraph, growing_caches

CACHES = 12


@pytest.fixture(scope="module")
def context():
    with clb.Context(target=replace(engine_of(context_for("gpu")).target, shared_memory=False)) as opened:
        yield opened


@pytest.fixture(scope="module")
def decoder(context):
    return clb.load(growing_caches(CACHES).build(), context=context)


@pytest.fixture
def counts(monkeypatch):
    counted = Counter()

    def count(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *it, **named: counted.update([name]) or function(*it, **named)
        )

    for name in ("enqueue_copy", "enqueue_migrate_mem_objects"):  # The second comes with each new buffer.
        count(cl, name)
    count(BoundKernel, "__init__")
    return counted


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def grown(new, caches):
    return [np.concatenate([it, factor * new], 1) for factor, it in enumerate(caches, 2)]


def assert_all_equal(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_caches_that_stay_on_the_device_are_not_copied_and_need_no_new_buffers(context, decoder, counts):
    expected = [noise(2, 70, 8) + it for it in range(CACHES)]
    caches = [clb.tensor(it, context=context) for it in expected]
    for step in range(40):
        if step == 2:
            counts.clear()
        new = noise(2, 1, 8) + step
        caches, expected = decoder(new, *caches), grown(new, expected)
    assert counts == {"enqueue_copy": 38}  # Of the one array.
    assert_all_equal(caches, expected)


def test_a_report_of_bad_data_is_read_once_unless_it_has_something_to_say(context, counts):
    graph = OnnxGraph()
    found = graph("Gather", graph.weights(5, 8), graph.input((1,), np.int64))
    graph.output(found, graph("Add", graph.input((1, 8)), found))
    model, total = clb.load(graph.build(), context=context), clb.tensor(noise(1, 8), context=context)
    for index in range(5):
        counts.clear()
        row, total = model(np.int64([index]), total)
        row.numpy()
        assert counts["enqueue_copy"] == 3  # The index, the row and this call's report.
    row, total = model(np.int64([5]), total)
    for spoiled in (row, total, *model(np.int64([0]), total)):
        with pytest.raises(clb.ShapeError):
            spoiled.numpy()


@pytest.mark.parametrize(("length", "commands"), [(0, 2), (9, 2), (5000, 1 + 2 * CACHES)])
def test_small_arrays_travel_together(decoder, counts, length, commands):
    new, caches = noise(2, 1, 8), [noise(2, length, 8) + it for it in range(CACHES)]
    decoder.plan(new, *caches)
    counts.clear()
    first, second = decoder(new, *caches), decoder(-new, *caches)
    assert counts["enqueue_copy"] == 2 * commands
    assert_all_equal([*first, *second], [*grown(new, caches), *grown(-new, caches)])


def test_arrays_and_tensors_take_turns_and_inputs_stay_as_they_were(context, decoder):
    for length in (9, 9, 5000, 9):
        arrays = [noise(2, 1, 8), *(noise(2, length, 8) + it for it in range(CACHES))]
        tensors = [clb.tensor(it, context=context) for it in arrays]
        pending = decoder(*tensors)
        assert_all_equal(decoder(*(2 * it for it in arrays)), [2 * it for it in grown(arrays[0], arrays[1:])])
        assert_all_equal([*pending, *tensors], [*grown(arrays[0], arrays[1:]), *arrays])


@pytest.fixture(scope="module")
def layers():
    graph = OnnxGraph()
    x = graph("MatMul", graph.input(("rows", 64)), graph.weights(64, 64))
    return graph.output(graph("MatMul", graph("Softmax", x), graph.weights(64, 64)))


def test_a_launch_without_work_gets_no_kernel_object(context, layers, counts):
    model = layers.check([(3, 64)], context=context)
    executable, plan, _ = latest_calls(model)[0]
    assert len(executable.recipe.launches.kernels) > np.count_nonzero(plan.items)
    with clb.Context(target=engine_of(context).target) as other:
        model = clb.load(layers.build(), context=other)
        counts.clear()
        model(noise(700, 64))
        assert counts["__init__"] <= len(model.plan())


def test_near_lengths_share_the_plans_places(context, layers):
    model, plans = clb.load(layers.build(), context=context), []
    for rows in range(33, 64):
        plans.append(latest_calls(layers.check([(rows, 64)], model=model))[0].plan)
        assert model.plan().peak_live_bytes == 2 * rows * 64 * 4
    assert len({it.arena for it in plans}) <= 2


def test_a_length_that_needs_more_launches_compiles_nothing(context, layers, monkeypatch):
    monkeypatch.setattr(watchdog, "launch_steps", lambda target: 50_000)
    model, launches, executables = clb.load(layers.build(), context=context), [], set()
    for rows in (2, 700, 2000, 2001, 2):
        launches.append(len(layers.check([(rows, 64)], [(rows, 64)], model=model).plan()))
        executables.add(latest_calls(model)[0].executable)
    assert launches[0] == launches[-1] and launches[1] < launches[2]
    assert len(executables) == 1
