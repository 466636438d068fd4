import numpy as np
import pytest

import clbackend as clb
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.quantized import every_input, every_value, random_quant


@pytest.mark.parametrize("target", ["cpu", "generic"])
def test_roots_and_powers(target):
    cases = Cases()
    for dtype in (np.int8, np.int16) * 4:
        values, quant = every_value(dtype), random_quant(cases.rng, dtype)
        x = cases.given(values[values >= quant.zero_point], quant)
        for name in ("SQRT", "RSQRT"):
            cases.add(name, [x], dtype, random_quant(cases.rng, dtype, 0.4))
    # These scales give another table if the multiplier is derived in float32.
    x = cases.given(every_value(np.int8), clb.Quant(0.019233879, -128))
    cases.add("RSQRT", [x], np.int8, clb.Quant(0.0046278276, -128))
    x = cases.given(np.linspace(0.01, 9, 99, dtype=np.float32))
    cases.add("SQRT", [x], np.float32)
    cases.add("RSQRT", [x], np.float32)
    cases.add("POW", [x, cases.random((99,), np.float32)], np.float32)
    cases.add("POW", [cases.given(np.float32([-2, -1.5, 0, 3])), cases.constant(3.0)], np.float32)
    bases, exponents = np.arange(-9, 10, dtype=np.int32)[:, np.newaxis], np.arange(20, dtype=np.int32) % 10
    cases.add("POW", [cases.given(bases), cases.given(exponents)], np.int32)
    cases.check(context_for(target))


def test_signs_floors_and_squares():
    cases = Cases()
    for name, dtypes in (
        ("NEG", (np.float32, np.int8, np.int16, np.int32, np.int64)),
        ("ABS", (np.float32, np.int16, np.int32)),
        ("FLOOR", (np.float32,)),
        ("SQUARE", (np.float32,)),
    ):
        for dtype in dtypes:
            x = (
                cases.given(every_value(dtype))
                if dtype in (np.int8, np.int16)
                else cases.random((37,), dtype)
            )
            cases.add(name, [x], dtype)
    for dtype in (np.int8, np.int16):
        for spread in (0.5, 3):
            cases.add("ABS", [every_input(cases, dtype)], dtype, random_quant(cases.rng, dtype, spread))
    cases.check(context_for("cpu"))


@pytest.mark.parametrize("function", [clb.sqrt, clb.rsqrt])
def test_a_negative_quantized_value_has_no_root(function):
    x = clb.tensor(np.int8([5, 4, 3]), clb.Quant(1, 4), context=context_for("cpu"))
    with pytest.raises(clb.ShapeError, match="value 3 stands for a negative number"):
        function(x, out_quant=x.quant).numpy()


def test_integer_powers_wrap_and_refuse_negative_exponents():
    base = clb.tensor(np.int32([3, -1]), context=context_for("cpu"))
    exponents = np.int32([40, 2**31 - 1])
    np.testing.assert_array_equal(clb.pow(base, exponents).numpy(), base.numpy() ** exponents)
    with pytest.raises(clb.ShapeError, match="one is -2"):
        clb.pow(base, np.int32([1, -2])).numpy()
