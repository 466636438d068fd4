"""What onnxruntime-genai's builder writes, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.compiler.passes import optimize
from clbackend.kernels.variants import Selector
from clbackend.tuning.trial import Trial
from tests.conftest import context_for
from tests.support.builds import new_programs
from tests.support.onnx_attention import GroupedAttention
from tests.support.onnx_models import OnnxGraph, oracle
from tests.support.planning import graph_of, run_schedule
from tests.support.reference import assert_matches, random_array

_DOMAIN = "com.microsoft"


@pytest.fixture
def cpu():
    return context_for("cpu")


def test_generating_takes_few_launches_and_no_new_programs(cpu):
    graph = GroupedAttention().layer(6, 2, 32, is_packed=True, pairs=16, local_window_size=270)
    model = graph.check(graph.call(1, 4, [5]), context=cpu)
    with new_programs(cpu) as built:
        ragged, continued = graph.call(1, 280, [281, 7, 160]), graph.call(70, 110, [180])
        padded, with_room = graph.call(5, 20, [5, 2]), graph.call(1, 20, [9, 3])
        graph.check(ragged, padded, with_room, continued, graph.call(5, 0, [5]), model=model)
    assert not built
    families = [step.kernel.split(".")[0] for step in model.plan()]
    assert families[-4:] == ["strided_map", "append", "append", "attention"]
    mask, *others = graph.call(1, 20, [9])
    with pytest.raises(clb.ShapeError, match="last position, 17, is not within the total length 9"):
        model(2 * mask, *others)


def test_a_cache_with_room_is_updated_in_place_if_the_call_owns_it(cpu):
    graph, engine = GroupedAttention(batch=2, tokens=1, past=20, total=9).layer(2, 1, 8), engine_of(cpu)
    schedule, arrays = optimize(graph_of(graph.build()), owns_inputs=True), graph.call(1, 20, [9, 3])
    assert schedule.overwritten == {4: 1, 5: 2}
    session = oracle(graph.build())
    expected, keys, _ = session.run(
        None, {it.name: x for it, x in zip(session.get_inputs(), arrays, strict=True)}
    )
    graph.check(arrays, context=cpu)  # A copy's rows after the new ones are zero.
    arrays[4][:, :, 9:] = arrays[5][:, :, 9:] = arrays[5][1, :, 3:] = np.nan
    result, ours, _ = run_schedule(engine, schedule, Selector(engine.target), arrays)
    assert_matches(result, expected)
    assert_matches(ours[0, :, :9], keys[0, :, :9])
    assert np.isnan(ours[:, :, 9:]).all()


def test_the_tuner_times_attention_to_all_the_keys(cpu):
    graph, engine = GroupedAttention(batch=1, tokens=2, past=7, total=9).layer(2, 1, 8), engine_of(cpu)
    task = optimize(graph_of(graph.build())).jobs[-1].work
    trial = Trial(engine, engine.target, task, list(Selector(engine.target).candidates(task))[:2])
    assert [it.tolist() for it in trial._inputs if it.dtype == np.int32] == [[[9, 9]]]
    assert trial.agrees == [True, True]


def test_the_rarer_forms_of_attention(cpu):
    graph = GroupedAttention(tokens=3, past=9, total=12, batch=1)
    graph.layer(4, 2, 32, pairs=8, rotary_interleaved=1, softcap=1.5, scale=0.3, has_bias=True)
    graph.layer(2, 1, 8, smooth_softmax=1, causal=0)
    graph.check(graph.call(3, 9, [12]), context=cpu)


def with_inputs(more, batch=1, **attributes):
    graph = GroupedAttention(tokens=3, past=12, total=12, batch=batch)
    return graph.layer(2, 1, 16, pairs=8, more=more, **attributes)


def theirs_for(graph, arrays):
    session = oracle(graph.build())
    return session.run(None, {it.name: x for it, x in zip(session.get_inputs(), arrays, strict=True)})


def test_attention_with_positions_of_its_own(cpu):
    graph = with_inputs({9: np.int64([[4, 0, 7]])})
    graph.check(graph.call(3, 12, [12]), context=cpu)


def test_attention_to_padded_chunks(cpu):
    """ONNX Runtime leaves the padding's rows unspecified."""
    counts, lengths = [3, 2, 0], [12, 9, 4]
    graph = with_inputs({16: np.int32(counts)}, batch=3)
    arrays = graph.call(3, 12, lengths)
    (y, keys, _), (their_y, their_keys, _) = (
        clb.load(graph.build(), context=cpu)(*arrays),
        theirs_for(graph, arrays),
    )
    for entry, (count, length) in enumerate(zip(counts, lengths, strict=True)):
        assert_matches(y[entry, :count], their_y[entry, :count])
        assert_matches(keys[entry, :, :length], their_keys[entry, :, :length])


def test_attention_with_norms_is_attention_to_normalized_heads(cpu):
    """ONNX Runtime has these norms only for GPUs."""
    weights = np.linspace(0.5, 2, 16, dtype="f"), np.linspace(2, 1, 16, dtype="f")
    graph = with_inputs(dict(enumerate(weights, 14)), qk_norm_epsilon=0.3)
    arrays = graph.call(3, 12, [12])
    ours = clb.load(graph.build(), context=cpu)(*arrays)[0]
    for position, weight in enumerate(weights, 1):
        heads = arrays[position].reshape(1, 3, -1, 16)
        normal = heads * weight / np.sqrt((heads**2).mean(3, keepdims=True) + 0.3)
        arrays[position] = normal.reshape(1, 3, -1)
    assert_matches(ours, theirs_for(with_inputs({}), arrays)[0])


def test_a_sliding_cache_evicts_as_onnx_runtimes_does(cpu):
    graph = GroupedAttention(batch=1).layer(2, 1, 16, pairs=8, local_window_size=4, sliding_window_cache=1)
    model, session = clb.load(graph.build(), context=cpu), oracle(graph.build())
    ours, theirs, total = *([np.zeros((1, 1, 6, 16), np.float32) for _ in "kv"] for _ in range(2)), 0
    names = [it.name for it in session.get_inputs()]
    for tokens in (3, 1, 1, 1, 1, 1, 9, 1, 2, 1):
        total += tokens
        given = graph.call(tokens, 6, [total])[:-2]
        result, *ours = model(*given, *ours)
        expected, *theirs = session.run(None, dict(zip(names, given + theirs, strict=True)))
        assert_matches(result, expected, f"after {total} tokens")
        assert_matches(ours[0][:, :, : min(total, 4)], theirs[0][:, :, : min(total, 4)])


def test_rotations_norms_and_quantized_tables(cpu):
    graph = OnnxGraph()
    x, by_head, positions = graph.input([2, 3, 32]), graph.input([2, 2, 3, 16]), graph.input([2, 3], np.int64)
    tables = graph.weights(9, 8), graph.weights(9, 8)
    for given, attributes in (
        ((x, positions, *tables), {}),
        ((by_head, [4], *tables), {"interleaved": 1}),
        (
            (x, positions, graph.weights(9, 2), graph.weights(9, 2)),
            {"num_heads": 2, "rotary_embedding_dim": 4},
        ),
    ):
        graph.output(graph("RotaryEmbedding", *given, domain=_DOMAIN, **attributes))
    normal = graph("SimplifiedLayerNormalization", x, graph.weights(32), epsilon=0.1)
    operands = x, normal, graph.weights(32), graph.weights(32)
    graph.output(*graph("SkipSimplifiedLayerNormalization", *operands, outputs=4, domain=_DOMAIN))
    indices, rng = graph("Sub", positions, 3), graph.rng
    for stored, scales, zeros, attributes in (
        (random_array(rng, (7, 24), np.uint8), (7, 3), "", {}),
        (random_array(rng, (7, 24), np.uint8), (7, 3), random_array(rng, (7, 2), np.uint8), {}),
        (random_array(rng, (7, 40), np.uint8), (7, 3), "", {"bits": 8}),
        (rng.integers(-8, 8, (32, 7)).astype(ml_dtypes.int4), (2, 7), "", {"quantize_axis": 0}),
    ):
        operands = stored, indices, graph.weights(*scales), zeros
        graph.output(graph("GatherBlockQuantized", *operands, domain=_DOMAIN, block_size=16, **attributes))
    graph.check([(2, 3, 32), (2, 2, 3, 16), [[0, 8, 2], [5, 1, 7]]], context=cpu)
