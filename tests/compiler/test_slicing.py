"""A batch that runs in parts must give what the reference gives for the whole."""

import numpy as np
import pytest

import clbackend as clb
from clbackend.api.model import latest_calls
from clbackend.compiler.passes import optimize, slicing
from tests.compiler.test_passes import Net
from tests.execution.test_executable import context_with
from tests.support.planning import graph_of
from tests.support.reference import random_array, run_reference

BATCH = 6


@pytest.fixture
def small_parts_pay(monkeypatch):
    monkeypatch.setattr(slicing, "_LEAST_TRAFFIC_PER_JOB", 1)
    monkeypatch.setattr(slicing, "_LEAST_TRAFFIC_PER_WEIGHT", 0)


def parts_of(net):
    sliced = slicing.slice_batch(optimize(graph_of(net.build())))
    return sliced.parts if sliced else 1


@pytest.fixture(scope="module")
def net():
    """Every family that can be sliced. A part of the input and of the outputs has an odd number of bytes."""
    net = Net("int8")
    x = net.convolve(net.image(BATCH, 13, 11, 3), (8, 3, 3, 3))
    gate = net.then("MEAN", x, [1, 2], keep_dims=True)
    y = net.then("MUL", net.convolve(x, (1, 3, 3, 8), "DEPTHWISE_CONV_2D"), gate)
    y = net.then("MAX_POOL_2D", y, filter_height=3, filter_width=3, stride_w=1, stride_h=1, padding="VALID")
    y = net.then("PAD", y, [[0, 0], [0, 0], [0, 0], [1, 0]])
    y = net.then("CONCATENATION", y, y, y, axis=3)
    net.output(net.then("RESHAPE", y, [BATCH, -1]), net.then("TRANSPOSE", y, [0, 3, 1, 2]))
    return net


@pytest.mark.parametrize("workers", [1, 2, 4, 7])
def test_parts_give_the_whole_again_and_again(net, workers, small_parts_pay):
    context = context_with(compute_units=workers)
    model, (x,) = clb.load(net.build(), context=context), net.arrays
    assert latest_calls(model)[0].plan.parts == BATCH
    expected = run_reference(net.build(), [x])
    for given in [x, clb.tensor(x, context=context)] * 15:
        model(~x)
        for ours, theirs in zip(model(given), expected, strict=True):
            np.testing.assert_array_equal(np.asarray(ours), theirs)


def test_a_prologue_reads_its_own_part(small_parts_pay):
    net = Net("float32")
    x = net.image(BATCH, 3, 40)
    squares = net.then("SQUARED_DIFFERENCE", x, net.then("MEAN", x, [2], keep_dims=True))
    assert net.work_for(net.then("MEAN", squares, [2]))[-1].prologue
    assert parts_of(net) == BATCH


@pytest.mark.parametrize(
    "mix",
    [
        lambda net, x: net.then("MEAN", x, [0], keep_dims=True),
        lambda net, x: net.then("TRANSPOSE", x, [1, 0, 2, 3]),
        lambda net, x: net.then("REVERSE_V2", x, [0]),
        lambda net, x: net.then("CONCATENATION", x, x, axis=0),
        lambda net, x: net.then("PAD", x, [[BATCH, 0], [0, 0], [0, 0], [0, 0]]),
        lambda net, x: net.then("ADD", x, net.then("SLICE", x, [0, 0, 0, 0], [1, BATCH, 4, 8])),
        lambda net, x: net.then("ADD", x, net.then("MEAN", x, [1])),
        lambda net, x: net.then("ADD", x, net.constant(random_array(net.rng, (BATCH, 1, 1, 8), "f4"))),
        lambda net, x: net.then("BATCH_MATMUL", x, x, adj_y=True),
    ],
)
def test_images_that_mix_stay_together(mix, small_parts_pay):
    net = Net("float32")
    net.output(mix(net, net.image(BATCH, BATCH, 4, 8)))
    assert parts_of(net) == 1


@pytest.mark.parametrize(("size", "filters", "parts"), [(128, 8, 12), (16, 8, 3), (1, 512, 1)])
def test_a_part_is_large_beside_the_weights(size, filters, parts):
    net = Net("float32")
    net.output(net.convolve(net.image(12, size, size, filters), (filters, 1, 1, filters)))
    assert parts_of(net) == parts
