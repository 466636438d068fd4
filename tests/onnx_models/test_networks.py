"""Whole graphs against ONNX Runtime: layouts, free lengths and control flow."""

from functools import partial

import numpy as np
import pytest
from onnx import TensorProto, helper

import clbackend as clb
from clbackend.api.model import latest_calls
from tests.conftest import context_for
from tests.support.builds import new_programs, no_compilations
from tests.support.onnx_models import OnnxGraph, picture_network


@pytest.fixture
def cpu():
    return context_for("cpu")


def test_an_nchw_network_transposes_only_at_its_ends_and_takes_any_size(context):
    graph = picture_network(["batch", 3, "height", "width"])
    model = graph.check([(1, 3, 32, 40)], context=context)
    with new_programs(context) as built:
        graph.check([(2, 3, 16, 24)], [(1, 3, 64, 8)], model=model)
    assert not built
    moves = [step for step in model.plan() if step.kernel.startswith("copy")]
    assert [step.operators[0].split()[-1] for step in moves if "Concat" not in step.operators[-1]] == [
        "Conv",
        "Sigmoid",
    ]


def test_shapes_as_exporters_compute_them_stay_free(cpu):
    graph = OnnxGraph()
    ids = graph.input(["batch", "length"], np.int64)
    shape = graph("Shape", ids)
    batch, length = (graph("Unsqueeze", graph("Gather", shape, it), [0]) for it in (0, -1))
    places = graph("Slice", np.arange(200)[None], [0], length, [1])
    x = graph(
        "Add", graph("Gather", graph.weights(50, 8), ids), graph("Gather", graph.weights(200, 8), places)
    )
    heads = graph(
        "Transpose", graph("Reshape", x, graph("Concat", batch, length, [2, -1], axis=0)), perm=[0, 2, 1, 3]
    )
    wanted = graph("Concat", [-1, 1], length, length, axis=0)
    wanted = graph("Where", graph("Equal", wanted, -1), np.ones(4, np.int64), wanted)
    mask = graph("Trilu", graph("Expand", np.float32(-1e9), wanted), 1)
    scores = graph("Add", graph("MatMul", heads, graph("Transpose", heads, perm=[0, 1, 3, 2])), mask)
    mixed = graph("MatMul", graph("Softmax", scores), heads)
    graph.output(graph("LayerNormalization", mixed, graph.weights(4)))
    model = graph.check(context=cpu)
    with new_programs(cpu) as built:
        graph.check(*([graph.rng.integers(-50, 50, it)] for it in ((1, 9), (3, 70), (1, 1))), model=model)
    assert not built
    assert any(step.kernel.startswith("attention") for step in model.plan())


def compilations_of(model):
    return [it for function in model._compiled._functions.values() for it in function.executables]


def test_a_bias_that_is_expanded_to_the_batch_leaves_it_free(cpu):
    graph = OnnxGraph()
    x = graph.input(["batch", 5])
    graph.output(graph("Add", x, graph("Expand", graph.weights(1, 5), graph("Shape", x))))
    model = graph.check([(1, 5)], [(3, 5)], context=cpu)
    assert len(compilations_of(model)) == 1


def test_a_length_stays_free_past_a_size_that_the_data_decides(cpu):
    graph = OnnxGraph()
    x = graph("Relu", graph.input([1, 4, "length"]))
    places = graph("Cast", graph("NonZero", x), to=TensorProto.FLOAT)
    graph.output(places, graph("Conv", x, graph.weights(6, 4, 3), pads=[1, 1]))
    model = graph.check(context=cpu)
    loaded = [it.executable for it in latest_calls(model)]
    graph.check([(1, 4, 41)], [(1, 4, 90)], model=model)
    assert [it.executable for it in latest_calls(model)] == loaded


def test_signals_and_volumes(cpu):
    graph = OnnxGraph()
    signal, volume = graph.input([1, 4, "length"]), graph.input([1, 4, 3, 4, 5])
    y = graph("Conv", signal, graph.weights(6, 2, 3), group=2, dilations=[2], pads=[2, 1])
    y = graph("ConvTranspose", graph("LeakyRelu", y), graph.weights(6, 5, 4), strides=[2], pads=[1, 1])
    y = graph("ConvTranspose", y, graph.weights(5, 1, 3), strides=[3], group=5, output_padding=[2])
    z = graph("Conv", volume, graph.weights(6, 2, 2, 3, 1), group=2, pads=[1, 0, 0, 0, 2, 1])
    graph.output(
        graph("AveragePool", y, kernel_shape=[3], strides=[2], pads=[1, 1], ceil_mode=1, count_include_pad=1),
        z,
    )
    graph.check([(1, 4, 17), (1, 4, 3, 4, 5)], [(1, 4, 6), (1, 4, 3, 4, 5)], context=cpu)


def test_the_operators_that_onnx_runtimes_optimizer_makes(cpu):
    graph = OnnxGraph()
    x, own = graph.input([2, 3, 8]), partial(graph, domain="com.microsoft")
    y = own("QuickGelu", own("FastGelu", own("BiasGelu", own("Gelu", x), graph.weights(8)), graph.weights(8)))
    y = own("SkipLayerNormalization", y, x, *(graph.weights(8) for _ in range(3)), epsilon=1e-5)
    graph.output(own("FusedMatMul", y, x, transB=1, alpha=0.5)).check([(2, 3, 8)], context=cpu)


def test_a_range_of_floats_leaves_its_length_free(cpu):
    graph = OnnxGraph()
    length = graph("Cast", graph("Size", graph.input([1, "length"])), to=TensorProto.FLOAT)
    model = graph.output(graph("Range", np.float32(2), length, np.float32(3))).check([(1, 9)], context=cpu)
    with new_programs(cpu) as built:
        graph.check([(1, 5)], [(1, 6)], [(1, 300)], model=model)
    assert not built and len(compilations_of(model)) == 1


def test_infinities_stay(cpu):
    graph = OnnxGraph()
    x = graph.input([2, 2])
    graph.output(graph("Add", x, x), graph("ReduceMax", x, [1]), graph("MatMul", x, np.float32([[2], [2]])))
    graph.check([np.float32([[-np.inf, -np.inf], [3e38, 3e38]])], context=cpu)


def recurrent_layer(name, has_lengths, **attributes):
    graph, gates = OnnxGraph(), {"RNN": 1, "GRU": 3, "LSTM": 4}[name]
    operands = [graph.input(["steps", "batch", 6]), *(graph.weights(2, gates * 5, it) for it in (6, 5))]
    operands += [graph.weights(2, gates * 10), *([graph.input(["batch"], np.int32)] if has_lengths else [])]
    outputs = 3 if name == "LSTM" else 2
    return graph.output(
        *graph(name, *operands, outputs=outputs, direction="bidirectional", hidden_size=5, **attributes)
    )


@pytest.mark.parametrize("has_lengths", [False, True])
@pytest.mark.parametrize(
    ("name", "attributes"), [("RNN", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("LSTM", {})]
)
def test_recurrent_layers_run_on_their_kernels_at_any_length(name, attributes, has_lengths, cpu):
    graph = recurrent_layer(name, has_lengths, **attributes)
    calls = [
        [(steps, batch, 6), np.int32([steps, 1, steps // 2, 2][:batch])][: 1 + has_lengths]
        for steps, batch in ((4, 4), (9, 1), (70, 3))
    ]
    model = graph.check(calls[0], context=cpu)
    assert sum(step.kernel.startswith("recurrence") for step in model.plan()) == 2
    with no_compilations():
        graph.check(*calls[1:], model=model)


def test_padding_does_not_reach_a_sequences_results(context):
    graph, lengths = recurrent_layer("LSTM", True), np.int32([5, 0, 3, 1])
    x = graph.rng.normal(size=(5, 4, 6)).astype(np.float32)
    x[np.arange(5)[:, None] >= lengths] = np.nan
    model = graph.check([x, lengths], context=context)
    with pytest.raises(clb.ShapeError, match="6"):
        model(x, lengths + 1)


@pytest.mark.parametrize("name", ["GRU", "LSTM"])
def test_a_clipped_recurrent_layer_runs_step_by_step(name, cpu):
    graph = recurrent_layer(name, True, clip=0.5)
    plan = graph.check([(4, 4, 6), np.int32([4, 1, 3, 2])], context=cpu).plan()
    assert not any(step.kernel.startswith("recurrence") for step in plan)


def test_a_loop_that_the_data_ends_stacks_its_turns(cpu):
    graph = OnnxGraph()
    x, factor = graph.input([3]), graph("Abs", graph.input([]))
    body = graph.subgraph()
    turn, _, carried = body.input([], np.int64), body.input([], bool), body.input([3])
    grown = body("Mul", carried, factor)
    goes_on = body("Less", body("ReduceMax", grown, keepdims=0), np.float32(100))
    body.output(goes_on, grown, body("Add", grown, body("Cast", turn, to=TensorProto.FLOAT)))
    graph.output(*graph("Loop", 9, True, x, outputs=2, body=body))
    graph.check(*([np.float32([1, 2, 3]), np.float32(it)] for it in (-3, 1, 200)), context=cpu)


def branching(condition):
    graph = OnnxGraph()
    x, rate, weights = graph.input([2, 4]), graph.input([], np.int64), graph.weights(4, 3)
    then, otherwise = graph.subgraph(), graph.subgraph()
    then.output(then("MatMul", x, weights))
    otherwise.output(otherwise("Neg", x))
    return graph.output(graph("If", condition(graph, x, rate), then_branch=then, else_branch=otherwise))


def test_a_branch_on_the_data(cpu):
    graph = branching(lambda graph, x, _: graph("Less", graph("ReduceSum", x), np.float32(0)))
    graph.check(*([np.full((2, 4), it, np.float32), 0] for it in (1, -1)), context=cpu)


def test_a_branch_on_a_small_input_is_taken_while_compiling(cpu):
    graph = branching(lambda graph, _, rate: graph("Equal", rate, 16000))
    model = graph.check([(2, 4), 8000], [(2, 4), 16000], context=cpu)
    assert [step.operators[-1] for step in model.plan()] == ["1 If > 0 MatMul"]


def test_a_local_function_takes_its_callers_attributes_or_its_own(cpu):
    leaky = helper.make_node("LeakyRelu", ["x"], ["y"])
    leaky.attribute.append(helper.make_attribute_ref("alpha", helper.AttributeProto.FLOAT))
    leaky.attribute[0].ref_attr_name = "slope"
    graph, opsets = OnnxGraph(), [helper.make_opsetid("", 21)]
    default = [helper.make_attribute("slope", 0.5)]
    graph.functions = [
        helper.make_function("own", "Leaky", ["x"], ["y"], [leaky], opsets, attribute_protos=default)
    ]
    x = graph.input([9])
    graph.output(graph("Leaky", graph("Leaky", x, domain="own", slope=0.25), domain="own"))
    (y,) = clb.load(graph.build(), context=cpu)(np.arange(-8, 1, dtype=np.float32))
    np.testing.assert_array_equal(y, np.arange(-8, 1) / 8)


def test_suppression_of_equal_scores_keeps_the_first(cpu):
    graph = OnnxGraph()
    boxes, scores = graph.input([1, 30, 4]), graph.input([1, 2, 30])
    graph.output(graph("NonMaxSuppression", boxes, scores, [20], np.float32([0.3]), np.float32([0.5])))
    graph.check([(1, 30, 4), graph.rng.integers(0, 3, (1, 2, 30)).astype(np.float32)], context=cpu)


def test_suppression_chooses_an_empty_box_once(cpu):
    graph = OnnxGraph()
    boxes, scores = graph.input([1, 2, 4]), graph.input([1, 1, 2])
    graph.output(graph("NonMaxSuppression", boxes, scores, [20], np.float32([0.3]), np.float32([0.5])))
    graph.check([np.float32([[[1, 1, 1, 5], [0, 0, 2, 2]]]), np.float32([[[0.9, 0.8]]])], context=cpu)
