"""Filters whose scale is zero, tiny or infinite."""

import numpy as np
import pytest

import clbackend as clb
from clbackend import Quant
from tests.conftest import context_for
from tests.support.weighted import KINDS, WeightedCases, window

SCALES = np.array([2e-3, 0, 1e-30, 1e-42, np.inf, 4e-10, np.inf, np.inf, 0, 1e-3], np.float32)
BIASES = np.array([100, 2**30, -(2**30), 7, 0, -521663123, 5000, -5000, 0, -7])
LAYERS = {
    "CONV_2D": ((10, 2, 2, 10), 0, window(dilation=(1, 1))),
    "DEPTHWISE_CONV_2D": ((1, 2, 2, 10), 3, window(dilation=(1, 1)) | {"depth_multiplier": 1}),
    "TRANSPOSE_CONV": ((10, 2, 2, 10), 0, window()),
    "FULLY_CONNECTED": ((10, 10), 0, {}),
}


@pytest.mark.parametrize("kind", ["int8", "int16", "hybrid"])
def test_pruned_filters_give_the_reference_s_results(kind):
    cases = WeightedCases()
    x_type, _, bias_type = KINDS[kind]
    x_quant = cases.quant(x_type, 1)
    x = cases.random((1, 3, 3, 10), x_type, x_quant)
    for name, (shape, axis, options) in LAYERS.items():
        array = cases.rng.integers(-127, 128, shape, np.int8)
        np.moveaxis(array, axis, 0)[[1, 4, 6, 7] if kind == "hybrid" else [1, 4, 7]] = 0
        # There the reference converts infinity to an integer.
        scales = np.nan_to_num(SCALES, posinf=0) if name == "FULLY_CONNECTED" and x_quant else SCALES
        weights = cases.constant(array, Quant(scales, 0, axis))
        bias = cases.constant(BIASES.astype(bias_type), x_quant and Quant(scales * x_quant.scale, 0, 0))
        inputs = [cases.constant([1, 3, 3, 10]), weights, x] if name == "TRANSPOSE_CONV" else [x, weights]
        cases.add(name, [*inputs, bias], x_type, cases.quant(x_type, 2), **options)
    cases.check(context_for("cpu"))


def test_an_infinite_scale_saturates_a_fully_connected_layer():
    context = context_for("cpu")
    x = clb.tensor(np.int8([[1]]), Quant(0.5), context=context)
    weights = clb.tensor(np.int8([[0], [1], [-1]]), Quant([np.inf] * 3, 0, 0), context=context)
    assert clb.fully_connected(x, weights, out_quant=Quant(1.0, 5)).numpy().tolist() == [[5, 127, -128]]
