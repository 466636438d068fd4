"""What every eager call promises, shown on one or two operators."""

import numpy as np
import pytest

import clbackend as clb
from clbackend.execution import operators
from clbackend.kernels.target import Target
from tests.conftest import context_for
from tests.support.elements import assert_same_bits

SQUARE = np.arange(16, dtype=np.float32).reshape(4, 4)


def on_device(array=SQUARE, **options):
    return clb.tensor(array, context=context_for("generic"), **options)


def test_arrays_go_where_the_tensors_are():
    assert clb.transpose(SQUARE).context is clb.default_context()
    assert clb.mul(SQUARE, on_device()).context is context_for("generic")


def test_elementwise_operators_work_in_place():
    x = on_device()
    assert_same_bits(clb.mul(x, x, out=x), SQUARE * SQUARE)


def test_out_takes_the_result_s_quantization():
    x = on_device(SQUARE.astype(np.int8), quant=clb.Quant(0.5))
    assert clb.transpose(x, out=on_device(SQUARE.astype(np.int8))).quant == x.quant
    with pytest.raises(clb.QuantizationError, match="out= has"):
        clb.transpose(x, out=on_device(SQUARE.astype(np.int8), quant=clb.Quant(2)))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: clb.transpose(x, out=x), "overlaps"),
        (lambda x: clb.transpose(x, out=clb.tensor(x)), "overlaps"),
        (
            lambda x: clb.transpose(SQUARE[:2], out=x),
            r"out= is float32\[4, 4\], but the result is float32\[4, 2\]",
        ),
        (lambda x: clb.transpose(SQUARE.astype(np.int32), out=x), "the result is int32"),
        (lambda x: clb.transpose(x, out=SQUARE), "takes a clb.Tensor"),
        (lambda x: clb.transpose(None, out=x), "input 0 must be a tensor"),
        (lambda x: clb.split(np.tile(SQUARE, 2), 2, axis=1, out=[x]), "1 tensors, for 2 outputs"),
        (lambda x: clb.split(np.tile(SQUARE, 2), 2, axis=1, out=[x, x]), "overlaps"),
        (lambda x: clb.mul(x, SQUARE.astype(np.int32), out=x), "one type"),
        (
            lambda x: clb.transpose(clb.tensor(SQUARE, context=context_for("cpu")), out=x),
            "different contexts",
        ),
    ],
)
def test_bad_calls_are_refused_before_anything_is_written(function, message):
    x = on_device()
    with pytest.raises(clb.Error, match=message):
        function(x)
    assert_same_bits(x, SQUARE)


def test_the_device_s_limit_is_named():
    with clb.Context(target=Target(max_allocation=1024)) as context:
        with pytest.raises(clb.DeviceError, match=r"2,048 bytes .* limit of 1,024"):
            clb.tensor(np.zeros(2048, np.int8), context=context)
        with pytest.raises(clb.DeviceError, match=r"6,400 bytes .* limit of 1,024"):
            clb.tile(clb.tensor(SQUARE, context=context), (10, 10))


def test_plans_are_kept_and_bounded(monkeypatch):
    monkeypatch.setattr(operators, "CALLS_KEPT", 3)
    with clb.Context(target="generic") as context:
        for rows, kept in [(2, 1), (2, 1), (3, 2), (4, 3), (5, 3), (2, 3)]:
            array = np.arange(rows * 4, dtype=np.float32).reshape(rows, 4)
            assert_same_bits(clb.transpose(clb.tensor(array, context=context)), array.T)
            assert len(context._operators.calls) == kept


def test_a_repeated_call_is_checked_like_the_first():
    x, out = on_device(), on_device()
    for _ in range(3):
        np.testing.assert_array_equal(clb.transpose(x, out=out).numpy(), SQUARE.T)
    with pytest.raises(clb.ShapeError, match="overlaps"):
        clb.transpose(out, out=out)
    with pytest.raises(clb.ShapeError, match="overlaps"):
        clb.transpose(clb.tensor(out.to_pyopencl()), out=out)
