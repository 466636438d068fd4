import numpy as np

import clbackend as clb
from clbackend.ir.values import INT8, TensorType, Value
from clbackend.kernels.expression import Primitive, walk
from clbackend.ops.elementwise.add import Add
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.quantized import EIGHT_BIT, QUANTIZED, every_pair, random_quant


def is_linear(qa, qb, qy):
    y, a, b = (TensorType((1,), INT8, quant) for quant in (qy, qa, qb))
    nodes = walk(Add(qy).expression(y, Value(a), Value(b)))
    return any(isinstance(node, Primitive) and node.function == "integer.linear" for node in nodes)


def test_every_pair_matches_the_reference(context):
    cases = Cases()
    for dtype in QUANTIZED:
        for name, activation in (("ADD", "NONE"), ("SUB", "RELU")):
            quant = random_quant(cases.rng, dtype, 2)
            cases.add(name, every_pair(cases, dtype), dtype, quant, fused_activation_function=activation)
    cases.add("SQUARED_DIFFERENCE", every_pair(cases, np.int8), np.int8, random_quant(cases.rng, np.int8, 10))
    cases.check(context)


def test_many_scales_in_both_forms():
    cases = Cases(seed=1)
    for dtype in EIGHT_BIT:
        for spread in np.geomspace(0.01, 100, 25):
            quants = random_quant(cases.rng, dtype), random_quant(cases.rng, dtype, spread)
            quant = random_quant(cases.rng, dtype, 10 ** cases.rng.uniform(-1.5, 2))
            cases.add("ADD", every_pair(cases, dtype, quants), dtype, quant)
        for scales in ((1, 1, 1), (1, 1, 2), (1, 0.25, 2), (1, 1e-12, 1)):
            *quants, quant = (clb.Quant(scale, 100) for scale in scales)
            cases.add("ADD", every_pair(cases, dtype, quants), dtype, quant)
    cases.check(context_for("cpu"))


def test_most_sums_take_the_linear_form_but_not_all():
    rng = np.random.default_rng(0)
    assert sum(is_linear(*(random_quant(rng, np.int8, it) for it in (1, 1, 1.5))) for _ in range(40)) >= 32
    assert not is_linear(*(clb.Quant(scale, 100) for scale in (1, 0.25, 2)))


def test_int16_scales_that_are_powers_of_two():
    cases = Cases()
    for name in ("ADD", "SUB"):
        for exponents in ((-10, -12), (-13, -10)):
            for shifts in (True, False):
                inputs = every_pair(cases, np.int16, [clb.Quant(2.0**it) for it in exponents])
                cases.add(name, inputs, np.int16, clb.Quant(2**-10), pot_scale_int16=shifts)
    cases.check(context_for("cpu"))


def test_plain_types():
    cases = Cases()
    for name, dtypes in (
        ("ADD", (np.float32, np.int16, np.int32, np.int64)),
        ("SUB", (np.float32, np.int32, np.int64)),
        ("SQUARED_DIFFERENCE", (np.float32, np.int32)),
    ):
        for dtype in dtypes:
            cases.add(name, [cases.random((2, 3, 19), dtype), cases.random((3, 1), dtype)], dtype)
    cases.check(context_for("cpu"))


def test_floats_stay_finite():
    cases = Cases()
    a, b = cases.given(np.float32([np.inf, -np.inf, 3e38, 1])), cases.given(np.float32([1, 1, 3e38, 0]))
    for name in ("ADD", "SUB", "MUL", "DIV"):
        cases.add(name, [a, b], np.float32)
    cases.check(context_for("cpu"))


def test_saturates_where_the_reference_aborts():
    x = clb.tensor(np.int8([-1, 0, 1]), clb.Quant(1), context=context_for("cpu"))
    assert clb.add(x, x, out_quant=clb.Quant(1e-9, 5)).numpy().tolist() == [-128, 5, 127]
