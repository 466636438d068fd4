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


@pytest.mark.parametrize(
    ("length", "dtype", "share"), [(513, np.int8, 0), (1001, np.int8, 0), (8192, np.int16, 8)]
)
def test_many_equal_logits_where_the_reference_aborts(length, dtype, share):
    x = clb.tensor(np.zeros(length, np.int8), clb.Quant(0.1, 0), context=context_for("cpu"))
    y = clb.softmax(x, dtype=dtype)
    assert y.quant == RESULTS[np.int8, dtype]
    assert set(y.numpy().tolist()) == {np.iinfo(dtype).min + share}


@pytest.mark.parametrize(("beta", "row"), [(1, [-np.inf, 1e4, 0, 1e4]), (-1, [1e4, -1e4, 0, -1e4])])
def test_extreme_floats_do_not_overflow(beta, row):
    x = clb.tensor(np.float32(row), context=context_for("cpu"))
    assert clb.softmax(x, beta=beta).numpy().tolist() == [0, 0.5, 0, 0.5]


def test_a_file_must_declare_the_fixed_scale():
    cases = Cases()
    cases.add(
        "SOFTMAX", [cases.random((1, 4), np.int8, clb.Quant(0.1, 0))], np.int8, clb.Quant(0.1, 0), beta=1.0
    )
    with pytest.raises(clb.Error, match="the result must have"):
        clb.load(cases.build())
