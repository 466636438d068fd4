"""Loop and Scan, for any number of turns, by what was compiled at load."""

import numpy as np
import pytest
from onnx import TensorProto

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.compiler.graphs import Graphs
from tests.conftest import context_for
from tests.support.onnx_loops import decaying, running_sums
from tests.support.onnx_models import OnnxGraph


def check_without_compiling(graph, calls, monkeypatch, target="cpu"):
    model = clb.load(graph.build(), context=context_for(target))
    monkeypatch.setattr(Graphs, "infer", lambda _, span, shapes, *__: pytest.fail(f"{span} for {shapes}"))
    return graph.check(*calls, model=model)


@pytest.mark.parametrize("target", ["cpu", "generic"])
def test_a_stack_of_any_height_compiles_nothing(target, monkeypatch):
    calls = [[(4,), turns] for turns in (1, 0, 2, 300)]
    check_without_compiling(decaying(stacks=True), calls, monkeypatch, target)


def test_a_stack_on_the_device_is_copied_a_bounded_number_of_times(monkeypatch):
    model = clb.load(decaying(stacks=True).build(), context=context_for("generic"))
    engine, copied = engine_of(model.context), []
    copy = engine.copy
    monkeypatch.setattr(engine, "copy", lambda *places: copied.append(places[-1]) or copy(*places))
    _, stack = model(np.zeros(4, np.float32), 500)
    assert stack.nbytes <= sum(copied) <= 5 * stack.nbytes


def test_a_scan_of_a_free_length_is_not_unrolled(monkeypatch):
    check_without_compiling(running_sums(), [[(rows, 4)] for rows in (1, 2, 3, 70)], monkeypatch)


def growing(first, stacks=False):
    graph = OnnxGraph()
    body = graph.subgraph()
    turn, goes_on, carried = body.input([], np.int64), body.input([], bool), body.input([None])
    following = body(
        "Concat", carried, body("Cast", body("Unsqueeze", turn, [0]), to=TensorProto.FLOAT), axis=0
    )
    body.output(body("Identity", goes_on), following)
    if stacks:
        body.output(body("Neg", following))
    results = graph("Loop", graph.input([], np.int64), "", first, outputs=1 + stacks, body=body)
    return graph.output(*results) if stacks else graph.output(graph("Neg", results))


@pytest.mark.parametrize("length", [0, 2])
def test_a_carried_tensor_that_grows_is_free_from_the_start(length, monkeypatch):
    check_without_compiling(growing(np.ones(length, np.float32)), [[1], [2], [40]], monkeypatch)


def test_the_rows_of_a_stack_must_keep_their_shape():
    model = clb.load(growing(np.ones(2, np.float32), stacks=True).build(), context=context_for("cpu"))
    with pytest.raises(clb.ShapeError, match=r"Loop: .* from float32\[3\] to float32\[4\]"):
        model(2)
