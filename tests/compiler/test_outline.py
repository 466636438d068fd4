"""What inference finds of a model's segments, and running a model by that alone."""

import dataclasses

import numpy as np
import pytest

import clbackend as clb
from clbackend.api.context import engine_of, selector_of
from clbackend.api.network import Network
from clbackend.compiler.graphs import Graphs
from clbackend.compiler.inference import Inference
from clbackend.compiler.schedule import Graph
from clbackend.execution.model import CompiledModel
from clbackend.importers.reader import import_module, read_model
from clbackend.ir.outline import Control, Outline
from tests.conftest import context_for
from tests.support.builder import ModelBuilder
from tests.support.control_flow import counted_up, is_below, loop, put
from tests.support.onnx_models import OnnxGraph

WEIGHTS = np.arange(300, dtype=np.float32)


def summing():
    """A loop starts from a large folded constant, and adds another to it. Then a tensor grows by it."""
    model, like = ModelBuilder(), [((), np.int32), ((), np.int32), *[((300,), np.float32)] * 2]
    start = put(model, "RESHAPE", WEIGHTS.reshape(3, 100), np.int32([300]))
    results = loop(
        model,
        model,
        [model.constant(0), model.input((), np.int32), start, model.constant(-2 * WEIGHTS)],
        like,
        lambda graph, turn, turns, *_: is_below(graph, turn, turns),
        lambda graph, turn, turns, x, y: (counted_up(graph, turn), turns, put(graph, "ADD", x, y), y),
    )
    model.output(put(model, "ADD", results[2], start), start)
    return model.build()


def counting():
    graph = OnnxGraph()
    x = graph("Relu", graph.input([4, "length"]))
    noise = graph("RandomUniformLike", np.zeros(3, np.float32), seed=1.0)
    return graph.output(graph("NonZero", x), graph("Neg", x), graph("Neg", noise)).build()


def leaves(data):
    if dataclasses.is_dataclass(data):
        data = [getattr(data, it.name) for it in dataclasses.fields(data)]
    if isinstance(data, dict):
        data = [*data.items()]
    return [leaf for it in data for leaf in leaves(it)] if isinstance(data, tuple | list) else [data]


@pytest.mark.parametrize("content", [summing, counting])
def test_an_outline_is_plain_data_and_the_same_for_each_import(content):
    first, second = (leaves(Network(read_model(content())).graphs.outline) for _ in range(2))
    assert all(isinstance(it, str | int | None | np.dtype | np.ndarray) for it in first)
    assert all(it.size < WEIGHTS.size for it in first if isinstance(it, np.ndarray))
    assert repr(first) == repr(second)


def test_a_segment_s_free_lengths_follow_from_the_model_s():
    outline = Network(read_model(counting())).graphs.outline
    first, second = (outline.segments[it] for it in outline.functions[0].stages)
    assert first.free_axes == ((0, 1),) and not first.shape_inputs
    # It takes the ranks of the elements, their count, x and the noise.
    assert second.shape_inputs == (1,) and second.free_axes == ((0, 0), (2, 1))


def test_a_stored_outline_runs_with_no_check_repeated(monkeypatch):
    outline, context = Network(read_model(summing())).graphs.outline, context_for("cpu")
    with monkeypatch.context() as patch:
        patch.setattr(Inference, "__init__", lambda *_: pytest.fail("it inferred"))
        graphs = Graphs(import_module(read_model(summing())), outline)
    model = CompiledModel(outline, lambda: graphs, engine_of(context), selector_of(context))
    for turns in (3, 0, 2):
        total, start = model.run(0, [np.array(turns, np.int32)]).arrays
        assert np.array_equal(total, (2 - 2 * turns) * WEIGHTS) and np.array_equal(start, WEIGHTS)


def test_a_cut_that_only_a_call_shows_gives_a_new_outline():
    graph = OnnxGraph()
    x = graph.input(["length"])
    otherwise = graph.subgraph()
    otherwise.output(otherwise("Neg", x))
    then = graph.subgraph()
    then.output(then("Compress", x, then("Greater", x, np.float32(0))))
    is_long = graph("Greater", graph("Size", x), 100)
    graph.output(graph("Abs", graph("If", is_long, then_branch=then, else_branch=otherwise)))
    graphs = Network(read_model(graph.build())).graphs
    before = graphs.outline
    whole = before.functions[0].whole
    assert isinstance(graphs.infer(whole, [(5,)], {}), Graph)
    after = graphs.infer(whole, [(200,)], {})
    assert isinstance(after, Outline) and any(isinstance(it, Control) for it in after.functions[0].stages)
    assert before.functions[0].whole == whole and whole not in after.segments
    model = clb.load(graph.build(), context=context_for("cpu"))
    graph.check([(5,)], [(200,)], [(5,)], model=model)
