"""Once a dimension is free, any length is right, and none compiles."""

import numpy as np
import pytest

import clbackend as clb
from clbackend.kernels.target import TARGET_NAMES
from tests.conftest import context_for
from tests.support.builder import ModelBuilder
from tests.support.builds import new_programs
from tests.support.control_flow import put
from tests.support.elastic_graphs import ElasticGraph
from tests.support.reference import assert_matches, random_array, run_reference
from tests.support.transformers import Encoder

KINDS = ("float32", "int8", "uint8", "int16")
RANDOM = np.random.default_rng(0)


def check(model, content, *inputs):
    for index, pair in enumerate(zip(model(*inputs), run_reference(content, inputs), strict=True)):
        assert_matches(*pair, f"output {index} for {[it.shape for it in inputs]}")


@pytest.mark.parametrize("target", TARGET_NAMES)
@pytest.mark.parametrize("kind", KINDS)
def test_a_random_graph_takes_any_batch_height_and_width(kind, target):
    graph = ElasticGraph(kind, (KINDS.index(kind), TARGET_NAMES.index(target)), growths=6)
    content, depth = graph.build(), graph.arrays[0].shape[3]
    model = clb.load(content, context=context_for(target))
    with new_programs(model.context) as built:
        for lengths in [(1, 1, 1), (1, 16, 16), (2, 1, 17), *graph.rng.integers(1, (4, 14, 14), (4, 3))]:
            check(model, content, random_array(graph.rng, (*lengths, depth), graph.dtype))
    assert not built
    check(model, content, np.zeros((0, 3, 3, depth), graph.dtype))


def test_an_encoder_takes_any_length(context):
    model = clb.load(content := Encoder(24, 3, batch=None).build(), context=context)
    with new_programs(context) as built:
        for shape in [(1, 1), (1, 2), (3, 7), (1, 33), (2, 100)]:
            check(model, content, RANDOM.standard_normal((*shape, 24), np.float32))
    assert not built


def dense_layer():
    model = ModelBuilder()
    weights = RANDOM.standard_normal((5, 8), np.float32)
    x = model.input((1, 4, 8), np.float32)
    model.output(put(model, "TANH", put(model, "FULLY_CONNECTED", x, weights, keep_num_dims=True)))
    return model.build()


def test_a_length_that_the_caller_changes_compiles_once_more(context):
    model = clb.load(content := dense_layer(), context=context)
    check(model, content, np.ones((1, 9, 8), np.float32))
    with new_programs(context) as built:
        for length in (1, 4, 50, 3):
            check(model, content, RANDOM.standard_normal((1, length, 8), np.float32))
    assert not built
    assert model(np.ones((1, 0, 8), np.float32))[0].shape == (1, 0, 5)


def test_eager_calls_whose_sizes_vary_stop_compiling(context):
    def attend(length):
        x = RANDOM.standard_normal((length, 16), np.float32)
        tensor = clb.tensor(x, context=context)
        scores = np.exp(x @ x.T / 16)
        actual = clb.softmax(clb.batch_matmul(tensor, tensor, adj_y=True), beta=1 / 16)
        assert_matches(actual.numpy(), scores / scores.sum(1, keepdims=True))

    attend(5), attend(6)
    with new_programs(context) as built:
        for length in (1, 2, 37, 64, 129):
            attend(length)
    assert not built


def test_an_input_that_decides_a_shape_is_still_data_on_the_device():
    model = ModelBuilder()
    x, shape = model.input((12,), np.float32), model.input((2,), np.int32)
    squares = np.arange(13, dtype=np.float32) ** 2
    halves = put(model, "MUL", put(model, "CAST", shape), np.float32(0.5))
    model.output(put(model, "RESHAPE", x, shape), put(model, "GATHER", squares, shape), halves)
    loaded = clb.load(content := model.build(), context=context_for("cpu"))
    with new_programs(loaded.context) as built:
        for sizes in ([3, 4], [2, 6], [12, 1]):
            check(loaded, content, squares[:12], np.array(sizes, np.int32))
    assert len(built) <= 1
    assert all(name in str(loaded.plan()) for name in ("GATHER", "MUL"))
