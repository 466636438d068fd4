"""The limits on size count what is stored, and so not the scores of fused attention."""

import logging

import numpy as np
import pytest

import clbackend as clb
from clbackend import limits
from clbackend.api.offline import plan_of
from clbackend.compiler.passes import optimize
from clbackend.compiler.selection import select_kernels
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Choice, Selector, tuning_key
from clbackend.ops import operator
from tests.support.builder import ModelBuilder
from tests.support.control_flow import put
from tests.support.onnx_models import OnnxGraph
from tests.support.planning import graph_of, selection_of

HEADS, TOKENS = 16, 8192


def attention(tokens=TOKENS, depth=4, gives_shares=False, between="Identity"):
    graph = OnnxGraph()
    queries, keys, values = (graph.input([1, HEADS, tokens, depth]) for _ in range(3))
    scores = graph("MatMul", queries, graph("Transpose", keys, perm=[0, 1, 3, 2]))
    scores = graph("Add", graph("Mul", scores, np.float32(0.5)), graph.input([1, 1, tokens, tokens]))
    shares = graph("Softmax", graph(between, scores))
    return graph.output(graph("MatMul", shares, values), *[shares] * gives_shares)


def call_of(tokens, depth=4):
    return [*[(1, HEADS, tokens, depth)] * 3, (1, 1, tokens, tokens)]


@pytest.mark.parametrize("target", ["cpu", "mali", "gpu"])
@pytest.mark.parametrize("tokens", [TOKENS, 20_000])
def test_scores_beyond_both_limits_are_planned(target, tokens):
    selection = selection_of(attention(tokens).build(), Selector(Target(target, compute_units=16)))
    assert {step.choice.family for step in selection.steps} <= {"attention", "copy"}
    assert plan_of(selection).peak_live_bytes < 1.1 * 4 * tokens**2


def test_a_tflite_file_may_declare_such_scores():
    model = ModelBuilder()
    queries, keys, values = (model.input((HEADS, TOKENS, 4), np.float32) for _ in range(3))
    scores, shares = (model.tensor((HEADS, TOKENS, TOKENS), np.float32) for _ in range(2))
    model.op("BATCH_MATMUL", [queries, keys], [scores], adj_y=True)
    model.op("SOFTMAX", [scores], [shares], beta=1.0)
    model.output(put(model, "BATCH_MATMUL", shares, values))
    assert [job.work.family for job in optimize(graph_of(model.build())).jobs] == ["attention"]


@pytest.mark.parametrize(
    ("options", "culprit"),
    [({"gives_shares": True}, "MatMul"), ({"between": "Transpose"}, "Transpose")],
)
def test_scores_that_must_be_stored_are_refused(options, culprit):
    with pytest.raises(clb.ShapeError, match=f"operator .*{culprit}.* beyond what 32-bit indices reach"):
        graph_of(attention(**options).build())


def test_the_fallback_that_stores_scores_is_refused():
    schedule = optimize(graph_of(attention().build()))
    apart = {tuning_key(schedule.jobs[-1].work): Choice("attention", "apart")}
    for selector in (Selector(Target("generic")), Selector(Target("gpu"), apart)):
        with pytest.raises(clb.ShapeError, match=r"operator .*Softmax.* beyond what 32-bit indices reach"):
            select_kernels(schedule, selector)


def test_a_product_without_a_softmax_is_refused():
    graph = OnnxGraph()
    graph.output(graph("MatMul", graph.input([2**15, 1]), graph.input([1, 2**15])))
    with pytest.raises(clb.ShapeError, match=r"operator .*MatMul.* beyond what 32-bit indices reach"):
        graph_of(graph.build())


def test_an_eager_product_is_refused():
    queries = np.zeros((HEADS, TOKENS, 1), np.float32)
    with pytest.raises(clb.ShapeError, match=r"batch_matmul: .* beyond what 32-bit indices reach"):
        clb.batch_matmul(queries, queries, adj_y=True)


@pytest.fixture
def small_tensors(monkeypatch):
    """The scores of 64 tokens just fit one."""
    monkeypatch.setattr(operator, "MAX_TENSOR_BYTES", 4 * HEADS * 64**2)
    monkeypatch.setattr(limits, "MAX_TENSOR_BYTES", 4 * HEADS * 64**2)


@pytest.fixture
def small_memory(monkeypatch):
    """It holds the scores of 64 tokens, but not twice."""
    monkeypatch.setattr(limits, "MAX_MEMORY_BYTES", 7 * HEADS * 64**2)


def test_free_lengths_run_on_either_side_of_the_limits(small_tensors, small_memory, caplog):
    with caplog.at_level(logging.INFO, "clbackend"), clb.Context(target="cpu") as context:
        attention("tokens").check(*map(call_of, (20, 64, 100, 130, 30)), context=context)
    assert "free ones failed" not in caplog.text


def test_a_free_length_cannot_outgrow_what_is_stored(small_tensors):
    graph = attention("tokens", gives_shares=True)
    model = graph.check(call_of(20))
    with pytest.raises(clb.ShapeError, match=r"operator .*MatMul.* beyond what 32-bit indices reach"):
        graph.check(call_of(65), model=model)


def test_the_fallback_counts_against_the_memory(small_memory):
    with clb.Context(target="generic") as context, pytest.raises(clb.UnsupportedError) as raised:
        attention(64).check(call_of(64), context=context)
    raised.match("bytes of activations and state.* comes from operator .*Softmax")
