"""Operators on NCHW tensors run on the NHWC kernels."""

import numpy as np

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.compiler.passes import optimize
from clbackend.compiler.schedule import Graph
from clbackend.ir.values import FLOAT32, TensorType, Value
from clbackend.kernels.copy import Copy
from clbackend.kernels.variants import Selector
from clbackend.ops.movement.pad import Pad
from clbackend.ops.nn.convolution import Conv2D
from clbackend.ops.operator import Node
from tests.conftest import context_for
from tests.support.planning import run_schedule
from tests.support.reference import assert_matches


def test_a_chain_of_convolutions_is_transposed_only_at_its_ends():
    rng, context = np.random.default_rng(0), context_for("cpu")
    image, weights = rng.standard_normal((1, 8, 9, 10), FLOAT32), rng.standard_normal((8, 3, 3, 8), FLOAT32)
    x = Value(TensorType(image.shape, FLOAT32, layout="NCHW"))
    nodes = [Node.apply(Pad(((0, 0), (0, 0), (2, 1), (0, 0))), [x, None])]
    expected = np.pad(image.transpose(0, 2, 3, 1), ((0, 0), (2, 1), (0, 0), (0, 0)))
    for _ in range(3):
        nodes.append(Node.apply(Conv2D(padding="VALID"), [nodes[-1].result, Value.constant(weights), None]))
        expected = clb.conv_2d(expected, weights, padding="VALID").numpy()
    schedule, engine = optimize(Graph(nodes, [x], nodes[-1].outputs)), engine_of(context)
    assert [isinstance(it.work, Copy) for it in schedule.jobs] == [True, False, False, False, True]
    (actual,) = run_schedule(engine, schedule, Selector(engine.target), [image])
    assert_matches(actual, expected.transpose(0, 3, 1, 2))
