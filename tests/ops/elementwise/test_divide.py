import numpy as np
import pytest

import clbackend as clb
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.quantized import QUANTIZED, every_value, random_quant

INT32 = np.iinfo(np.int32)


def on_cpu(array, quant=None):
    return clb.tensor(array, quant, context=context_for("cpu"))


@pytest.mark.parametrize("target", ["cpu", "generic"])
def test_matches_the_reference(target):
    cases, divisors = Cases(), np.array([[-100], [-7], [-2], [1], [3], [64]])
    for name, dtypes in (
        ("DIV", (np.float32, np.int32)),
        ("FLOOR_DIV", (np.float32, np.int8, np.int16, np.int32)),
        ("FLOOR_MOD", (np.float32, np.int8, np.int16, np.int32, np.int64)),
    ):
        for dtype in dtypes:
            b = divisors / 10 if dtype == np.float32 else divisors
            a = np.arange(-128, 127) / 2 if dtype == np.float32 else np.arange(-128, 127)
            cases.add(name, [cases.given(a.astype(dtype)), cases.given(b.astype(dtype))], dtype)
    for dtype in QUANTIZED:
        values, qb = every_value(dtype), random_quant(cases.rng, dtype)
        b = values[values != qb.zero_point]
        b = cases.rng.choice(b, values.size) if dtype == np.int16 else b[:, np.newaxis]
        # At this scale the reference never shifts by more than 31 bits, beyond which it goes wrong.
        qa = clb.Quant(qb.scale, qb.zero_point)
        quant = clb.Quant(2.0 ** (-6 - 8 * (dtype == np.int16)) / 2.3, qb.zero_point)
        cases.add("DIV", [cases.given(values, qa), cases.given(b, qb)], dtype, quant)
    cases.check(context_for(target))


def test_tiny_quotients_are_zero_where_the_reference_overshifts():
    a, b = on_cpu(np.int8([-1, 0, 100]), clb.Quant(0.05)), on_cpu(np.int8([-128, -109, 50]), clb.Quant(0.04))
    assert clb.div(a, b, out_quant=clb.Quant(0.06)).numpy().tolist() == [0, 0, 42]


@pytest.mark.parametrize("scale", [1e-4, 0.06, 1, 3.3, 200, 1e6])
def test_every_quantized_quotient_is_the_true_one_rounded(scale):
    a, b = every_value(np.int8), np.delete(every_value(np.int8), 128)[:, None]
    y = clb.div(on_cpu(a, clb.Quant(0.5)), on_cpu(b, clb.Quant(0.25)), out_quant=clb.Quant(scale))
    assert np.abs(y.numpy() - (2.0 * a / b / scale).clip(-128, 127)).max() <= 0.501


@pytest.mark.parametrize(
    ("function", "expected"), [(clb.div, INT32.min), (clb.floor_div, INT32.min), (clb.floor_mod, 0)]
)
def test_the_least_integer_over_minus_one_wraps(function, expected):
    assert function(on_cpu(np.int32([INT32.min])), np.int32([-1])).numpy() == expected


@pytest.mark.parametrize("function", [clb.div, clb.floor_div, clb.floor_mod])
def test_a_zero_divisor_raises_when_the_result_is_read(function):
    b = on_cpu(np.arange(-199, 1, dtype=np.int32))
    y = function(np.int32(7), b, out=b)
    with pytest.raises(clb.ShapeError, match="division by zero"):
        y.numpy()


def test_a_quantized_zero_divisor_is_the_zero_point():
    x = on_cpu(np.uint8([0, 9]), clb.Quant(1, 9))
    with pytest.raises(clb.ShapeError, match="div: division by zero"):
        clb.div(x, x, out_quant=x.quant).numpy()


def test_a_model_reports_a_zero_divisor_and_then_runs_again():
    cases = Cases()
    cases.add("DIV", [cases.constant([6, 8]), cases.given(np.int32([1, 1]))], np.int32)
    model = clb.load(cases.build(), context=context_for("cpu"))
    with pytest.raises(clb.ShapeError, match="division by zero"):
        model(np.int32([2, 0]))
    assert model(np.int32([2, 4]))[0].tolist() == [3, 2]


@pytest.mark.parametrize("is_constant", [False, True])
def test_a_constant_zero_divisor_is_refused_at_load(is_constant):
    cases = Cases()
    a = (cases.constant if is_constant else cases.given)(np.int32([6, 8]))
    cases.add("FLOOR_DIV", [a, cases.constant([1, 0])], np.int32)
    with pytest.raises(clb.Error, match="division by zero"):
        clb.load(cases.build(), context=context_for("cpu"))
