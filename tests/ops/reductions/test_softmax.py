import numpy as np
import pytest

import clbackend as clb
from tests.conftest import context_for
from tests.support.cases import Cases

RESULTS = {
    (np.float32, np.float32): None,
    (np.uint8, np.uint8): clb.Quant(2**-8, 0),
    (np.int8, np.int8): clb.Quant(2**-8, -128),
    (np.int8, np.int16): clb.Quant(2**-16, -32768),
    (np.uint8, np.int16): clb.Quant(2**-16, -32768),
    (np.int16, np.int16): clb.Quant(2**-15, 0),
}


def add_softmax(cases, types, shape, scale, beta=1.0):
    quant = RESULTS[types] and clb.Quant(scale / 256 if types[0] == np.int16 else scale, 0)
    cases.add("SOFTMAX", [cases.random(shape, types[0], quant)], types[1], RESULTS[types], beta=beta)


def test_rows_on_every_target(context):
    cases = Cases()
    add_softmax(cases, (np.float32, np.float32), (2, 1001), None, beta=3.0)
    add_softmax(cases, (np.uint8, np.uint8), (2, 1001), 0.4)
    add_softmax(cases, (np.int8, np.int8), (3, 400, 3), 0.03)
    add_softmax(cases, (np.int16, np.int16), (5, 32), 0.05)
    cases.check(context)


@pytest.mark.parametrize("types", RESULTS)
def test_scales_and_betas(types):
    cases = Cases()
    for scale in (1e-4, 0.004, 0.0625, 0.11, 0.7, 40.0):
        for beta in (1.0, 0.3):
            add_softmax(cases, types, (300, 10), scale, beta)
    cases.check(context_for("cpu"))
