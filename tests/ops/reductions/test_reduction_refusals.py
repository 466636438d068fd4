import numpy as np
import pytest

import clbackend as clb
from tests.support.cases import Cases

FLOATS = np.zeros((2, 3), np.float32)
QUANT = clb.Quant(0.1, 1)


def quantized(dtype, quant=QUANT, shape=(2, 3)):
    return clb.tensor(np.zeros(shape, dtype), quant)


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda: clb.sum(FLOATS, axis=2), clb.ShapeError, "sum: axis 2 is out of range"),
        (lambda: clb.sum(FLOATS, axis=0.5), clb.ShapeError, "sum: axis must be"),
        (lambda: clb.sum(FLOATS, out_quant=QUANT), clb.QuantizationError, "not quantized"),
        (lambda: clb.mean(FLOATS > 0), clb.UnsupportedError, "mean: the input is bool"),
        (lambda: clb.mean(quantized(np.int8)), clb.QuantizationError, "requires out_quant"),
        (lambda: clb.mean(quantized(np.int16), out_quant=QUANT), clb.QuantizationError, "must be 0"),
        (
            lambda: clb.reduce_max(quantized(np.int8, clb.Quant([1, 2], [0, 0], axis=0))),
            clb.QuantizationError,
            "one scale",
        ),
        (
            lambda: clb.reduce_prod(quantized(np.int8), axis=0, out_quant=clb.Quant(1e-9, 0)),
            clb.QuantizationError,
            "below 128",
        ),
        (lambda: clb.reduce_any(FLOATS), clb.UnsupportedError, "reduce_any: the input is float32"),
        (lambda: clb.arg_max(FLOATS[:, :0]), clb.ShapeError, "no element"),
        (lambda: clb.arg_max(FLOATS, dtype=np.int8), clb.UnsupportedError, "the result is int8"),
        (lambda: clb.arg_min(FLOATS, dtype="index"), clb.UnsupportedError, "names no type"),
        (lambda: clb.softmax(np.float32(1)), clb.ShapeError, "must have an axis"),
        (lambda: clb.softmax(FLOATS, beta="1"), clb.ShapeError, "beta must be"),
        (lambda: clb.softmax(FLOATS, dtype=np.int16), clb.UnsupportedError, "the result is int16"),
        (lambda: clb.softmax(quantized(np.int8, None)), clb.QuantizationError, "needs a scale"),
        (lambda: clb.softmax(quantized(np.int8), beta=-1), clb.QuantizationError, "not negative"),
        (lambda: clb.l2_normalization(quantized(np.int8, shape=40000)), clb.ShapeError, "limit is 33,025"),
        (
            lambda: clb.local_response_normalization(FLOATS[None, None], radius=-1),
            clb.ShapeError,
            "radius -1",
        ),
        (lambda: clb.instance_norm(FLOATS, 1.0), clb.ShapeError, "rank 3 or 4"),
        (lambda: clb.rms_norm(FLOATS, [1.0, 2.0]), clb.ShapeError, "1 or 3 elements"),
    ],
)
def test_eager_refusals(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt()


@pytest.mark.parametrize(
    ("name", "axes", "result", "options", "message"),
    [
        ("ARG_MAX", [[0, 1]], (np.int32,), {}, "one integer"),
        ("REDUCE_MAX", [[0]], (np.int8, clb.Quant(0.2, 1)), {}, "must keep the input's"),
        ("L2_NORMALIZATION", [], (np.int8, QUANT), {}, "the result must have"),
        ("L2_NORMALIZATION", [], (np.int8, QUANT), {"fused_activation_function": "RELU"}, "no activation"),
    ],
)
def test_model_refusals(name, axes, result, options, message):
    cases = Cases()
    cases.add(name, [cases.random((2, 3), np.int8, QUANT), *map(cases.constant, axes)], *result, **options)
    with pytest.raises(clb.Error, match=message):
        clb.load(cases.build())
