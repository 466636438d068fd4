"""The fused activations that are no clamps."""

import numpy as np
import pytest

import clbackend as clb
from tests.conftest import context_for
from tests.support.cases import Cases


def test_hybrid_fully_connected_applies_them():
    cases = Cases()
    x, bias = cases.random((3, 9), np.float32), cases.random((19,), np.float32)
    weights = cases.constant(cases.rng.integers(-127, 128, (19, 9), np.int8), clb.Quant(0.003))
    for activation in ("TANH", "SIGN_BIT"):
        cases.add("FULLY_CONNECTED", [x, weights, bias], np.float32, fused_activation_function=activation)
    cases.check(context_for("cpu"))


def test_float_fully_connected_refuses_them():
    x = clb.tensor(np.ones((2, 2), np.float32), context=context_for("cpu"))
    with pytest.raises(clb.UnsupportedError, match="activation 'tanh'"):
        clb.fully_connected(x, x, activation="tanh")
