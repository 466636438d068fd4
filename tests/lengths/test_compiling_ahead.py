"""What loading has compiled serves the calls that people then make."""

import numpy as np
import pytest

import clbackend as clb
from clbackend.compiler.graphs import Graphs
from clbackend.importers.reader import import_module, read_model
from tests.support.builds import no_compilations
from tests.support.onnx_decoders import OnnxDecoder
from tests.support.onnx_models import OnnxGraph, growing_caches


def check_without_compiling(graph, *calls, **options):
    model = clb.load(graph.build(), **options)
    with no_compilations():
        graph.check(*calls, model=model)


def likely_shapes(graph):
    return Graphs(import_module(read_model(graph.build()))).outline.interfaces[0].typical_shapes


def test_a_cache_may_start_empty(context):
    calls = [[(2, 1, 8), (2, past, 8), (2, past, 8)] for past in (0, 1, 0, 5)]
    check_without_compiling(growing_caches(2), *calls, context=context)


def test_a_decoders_prompt_and_steps():
    decoder = OnnxDecoder()
    check_without_compiling(decoder, decoder.call(5, 0), decoder.call(1, 5), decoder.call(2, 1))


def test_two_inputs_that_are_joined_may_both_be_empty():
    graph = OnnxGraph()
    graph.output(graph("Concat", graph.input(["a", 2]), graph.input(["b", 2]), axis=0))
    graph.check([(0, 2), (0, 2)], [(0, 2), (3, 2)])


def test_a_vision_transformer_with_every_length_free():
    graph = OnnxGraph()
    x = graph.input(["batch", "channels", "height", "width"])
    patches = graph("Conv", x, graph.weights(4, 3, 2, 2), strides=[2, 2])
    side = graph("Cast", graph("Pow", np.float32([9]), np.float32(0.5)), to=7)
    grid = graph("Reshape", graph.weights(4, 9), graph("Concat", [1, 4], side, side, axis=0))
    sizes = graph("Concat", [1], graph("Shape", patches, start=1), axis=0)
    graph.output(graph("Add", patches, graph("Resize", grid, "", "", sizes, mode="cubic")))
    check_without_compiling(graph, [(1, 3, 8, 8)], [(2, 3, 10, 4)])


@pytest.mark.parametrize(
    ("channels", "patch", "positions", "expected"),
    [(3, 16, 196, (1, 3, 224, 224)), (1, 4, 49, (1, 1, 28, 28)), (3, 100, 1, (1, 3, 128, 128))],
)
def test_placeholders_give_way_to_lengths_that_the_operators_take(channels, patch, positions, expected):
    graph = OnnxGraph()
    x = graph.input(["batch", "channels", "height", "width"])
    x = graph("Conv", x, graph.weights(2, channels, patch, patch), strides=[patch] * 2)
    graph.output(graph("Add", graph("Reshape", x, [0, 2, -1]), graph.weights(2, positions)))
    assert likely_shapes(graph) == (expected,)


def test_a_model_that_no_likely_length_suits_still_loads():
    graph = OnnxGraph()
    graph.output(graph("MatMul", graph.input([1, "depth"]), graph.weights(1500, 2)))
    assert likely_shapes(graph) == ((1, 64),)
    graph.check([(1, 1500)])


def test_a_length_that_the_data_decides_is_spread_out():
    graph = OnnxGraph()
    frames = graph("Expand", graph.input([1, 2, 1]), graph("ArgMax", graph.input([9])))
    graph.output(graph("ConvTranspose", frames, graph.weights(2, 1, 3), strides=[2], group=2))
    check_without_compiling(graph, *([(1, 2, 1), np.eye(9, dtype=np.float32)[it]] for it in (5, 1)))


def test_a_mask_may_select_nothing():
    """`x[x > 0] = -x[x > 0]`, as PyTorch exports it."""
    graph = OnnxGraph()
    x = graph.input(["length"])
    mask = graph("Greater", x, np.float32(0))
    selected = graph("Neg", graph("GatherND", x, graph("Transpose", graph("NonZero", mask))))
    graph.output(graph("ScatterND", x, graph("Transpose", graph("NonZero", mask)), selected))
    check_without_compiling(graph, *([np.float32(it)] for it in ([-1, -2], [1, -2, 3], [-4, -5, 6], [-7])))
