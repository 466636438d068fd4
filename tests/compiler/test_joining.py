"""Small independent launches become one on a GPU. Those that depend on each other keep their order."""

from dataclasses import replace

import numpy as np
import pytest

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.api.model import inspected_calls
from clbackend.api.offline import model_selection
from clbackend.compiler.joining import with_joined_launches
from clbackend.compiler.schedule import Job, Schedule
from clbackend.compiler.selection import select_kernels
from clbackend.ir.values import FLOAT32, TensorType, Value
from clbackend.kernels.copy import Copy, View, fill
from clbackend.kernels.gpu import watchdog
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Selector
from clbackend.tuning.tuner import tasks_by_cost
from tests.conftest import context_for
from tests.drivers.clang import rewrite_sources
from tests.support.onnx_models import OnnxGraph, growing_caches
from tests.support.planning import graph_of


def calls_at(*lengths):
    return [[(2, 1, 8), (2, it, 8), (2, it, 8)] for it in lengths]


def test_two_concatenations_share_their_launches_at_any_length():
    context = context_for("gpu")
    model = growing_caches(2).check(*calls_at(5, 1, 70, 6), context=context)
    steps = model.plan()
    assert sum(len(it.kernel.split(" + ")) for it in steps) == 6 and len(steps) == 2
    assert {it.split()[1] for step in steps for it in step.operators} == {"Mul", "Concat"}
    (call,) = inspected_calls(model)
    assert {it.family for it in tasks_by_cost(call, engine_of(context).target)} >= {"copy"}


def test_a_joined_launch_is_cut_for_the_watchdog(monkeypatch):
    monkeypatch.setattr(watchdog, "STEPS_PER_CORE", 2**20)
    target = replace(engine_of(context_for("gpu")).target, compute_units=1, threads_per_unit=512)
    with clb.Context(target=target) as context:
        graph = growing_caches(2)
        model = graph.check(*calls_at(20_000), context=context)
        assert len(model.plan()) > len(set(model.plan())) == 2
        assert len(graph.check(*calls_at(3), model=model).plan()) == 2


def test_a_joined_kernel_that_does_not_build_falls_back_to_its_members(monkeypatch):
    with clb.Context(target="gpu") as context:
        rewrite_sources(
            monkeypatch, lambda source: source.replace("int rest = first", "no_such_type rest = ")
        )
        with pytest.warns(RuntimeWarning, match="joined kernel falls back to its members"):
            assert len(growing_caches(2).check(*calls_at(5), context=context).plan()) == 6


def floats(count):
    return [Value(TensorType((4, 8), FLOAT32)) for _ in range(count)]


def copy(x, y):
    return Copy(View.of(x), View.of(y))


def rows(value, start, stop):
    return View.of(value).slice(0, start, stop, 1)


def launched(works, inputs, outputs, target="gpu", **limits):
    """For each launch, the positions of its works."""
    schedule = Schedule([Job(it, (at,)) for at, it in enumerate(works)], inputs, outputs)
    selection = with_joined_launches(select_kernels(schedule, Selector(Target(target, **limits))))
    return [list(it.labels) for it in selection.steps]


def test_two_chains_go_side_by_side_but_only_on_a_gpu():
    a, b, c, d, e, f = floats(6)
    works = [copy(a, b), copy(b, c), copy(d, e), copy(e, f)]
    assert launched(works, [a, d], [c, f]) == [[0, 2], [1, 3]]
    assert launched(works, [a, d], [c, f], "generic") == [[0], [1], [2], [3]]


def test_a_write_waits_for_earlier_reads_and_writes_of_its_bytes():
    a, b, c = floats(3)
    assert launched([copy(a, b), copy(c, a)], [a, c], [a, b]) == [[0], [1]]
    assert launched([fill(View.of(b), 0), Copy(rows(a, 0, 2), rows(b, 1, 3))], [a], [b]) == [[0], [1]]
    halves = [Copy(rows(a, 0, 2), rows(b, 2, 4)), Copy(rows(a, 2, 4), rows(b, 0, 2))]
    assert launched([*halves, copy(b, c)], [a], [c]) == [[0, 1], [2]]
    twice = [halves[0], Copy(rows(c, 0, 2), rows(b, 2, 4))]
    assert launched(twice, [a, b, c], [b]) == [[0], [1]]


def test_a_long_launch_stays_alone():
    a, b, c, d = (Value(TensorType((2**22,), FLOAT32)) for _ in range(4))
    assert launched([copy(a, b), copy(c, d)], [a, c], [b, d]) == [[0], [1]]


def transposes(shapes):
    graph = OnnxGraph()
    return graph.output(*(graph("Transpose", graph.input(it)) for it in shapes))


def joined_kernels(graph, **limits):
    return model_selection(
        graph_of(graph.build()), Selector(Target("mali", compute_units=64, **limits))
    ).launches


def test_arguments_keep_within_the_devices_limit():
    graph = transposes([(3 + it, 13 + it, 23 + it, 5, 2) for it in range(8)])
    few, many = (joined_kernels(graph, argument_bytes=it) for it in (1024, 4096))
    assert max(2 * len(it.pointers) + len(it.scalars) for it in few) <= 128
    assert len(many) < len(few) < 8


def test_joining_adds_a_bounded_amount_of_code():
    graph, random = OnnxGraph(), np.random.default_rng(0)
    for name in random.choice(["Neg", "Abs", "Exp", "Floor", "Ceil"], 200):
        graph.output(graph(str(name), graph.input((64,))))
    launches = joined_kernels(graph)
    members = [dict(it.constants).get("members", [it]) for it in {it.kernel for it in launches}]
    assert len(launches) < 200 and sum(map(len, members)) < 50
