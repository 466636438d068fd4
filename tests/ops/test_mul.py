import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.kernels.variants import Selector
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.planning import selection_of
from tests.support.quantized import EIGHT_BIT, QUANTIZED, every_pair, random_quant
from tests.support.reference import random_array

INT32 = np.iinfo(np.int32)


def on_cpu(array, quant=None, layout=None):
    return clb.tensor(array, quant, layout, context_for("cpu"))


def plain_mul(a, b, quants):
    """The quantized product in plain NumPy."""
    qa, qb, qy = quants
    product = (a.astype(np.int64) - qa.zero_point) * (b.astype(np.int64) - qb.zero_point)
    factor = clb.fixedpoint.quantize_multiplier(qa.scale * qb.scale / qy.scale)
    result = (
        clb.fixedpoint.multiply_by_quantized_multiplier(product, *factor).astype(np.int64) + qy.zero_point
    )
    return np.clip(result, np.iinfo(a.dtype).min, np.iinfo(a.dtype).max).astype(a.dtype)


def test_every_pair_matches_the_reference(context):
    cases = Cases()
    for dtype in QUANTIZED:
        for activation in ("NONE", "RELU6"):
            quant = random_quant(cases.rng, dtype, 3)
            cases.add("MUL", every_pair(cases, dtype), dtype, quant, fused_activation_function=activation)
    cases.check(context)


def test_the_cpus_form_in_16_bit_lanes_on_every_pair():
    cases = Cases()
    for index, multiplier in enumerate(np.geomspace(1 / 900, 0.49, 24)):
        dtype, quants = EIGHT_BIT[index % 2], (clb.Quant(0.5, 127 * (index % 3 > 0)), clb.Quant(0.25, 0))
        cases.add("MUL", every_pair(cases, dtype, quants), dtype, clb.Quant(0.125 / multiplier, 5 * index))
    cases.check(context_for("cpu"))
    selection = selection_of(cases.build(), Selector(engine_of(context_for("cpu")).target))
    assert sum("byte_product" in repr(it.kernel) for it in selection.launches) > 12


def test_multipliers_from_one_half_up():
    cases = Cases()
    for dtype in EIGHT_BIT:
        for multiplier in (0.5, 0.7, 1, 1.3, 40):
            inputs = every_pair(cases, dtype, (clb.Quant(0.5, 100), clb.Quant(0.25, 3)))
            cases.add("MUL", inputs, dtype, clb.Quant(0.125 / multiplier, 9))
    cases.check(context_for("cpu"))


def test_plain_types_wrap_and_clamp():
    cases = Cases()
    for dtype in (np.float32, np.int16, np.int32, np.int64):
        cases.add("MUL", [cases.random((3, 37), dtype), cases.random((3, 37), dtype)], dtype)
    for dtype in (np.float32, np.int32, np.int64):
        x = cases.given(np.arange(-20, 17).astype(dtype))
        cases.add("MUL", [x, cases.constant(dtype(-1))], dtype, fused_activation_function="RELU6")
    cases.check(context_for("cpu"))


@pytest.mark.parametrize(
    ("dtype", "scales", "a", "b", "expected"),
    [
        (np.int8, (0.0471, 0.0456, 0.22), [85], [-97], [-81]),
        (np.int8, (0.0068, 0.0396, 0.087), [49], [-89], [-14]),
        (np.int16, (0.00045, 0.00017, 0.0042), [11631], [-14489], [-3069]),
        (np.int8, (1, 1, 4), [1, -1, 2, -2, 5, -5, 6, -6], [1], [1, 0, 1, -1, 2, -1, 2, -2]),
        (np.int16, (1, 1, 1e-3), [32767, -32768], [32767], [32767, -32768]),
    ],
)
def test_known_products(dtype, scales, a, b, expected):
    qa, qb, qy = map(clb.Quant, scales)
    y = clb.mul(on_cpu(np.array(a, dtype), qa), on_cpu(np.array(b, dtype), qb), out_quant=qy)
    assert (y.numpy().tolist(), y.quant) == (expected, qy)


@pytest.mark.parametrize(("scale", "top"), [(0.8, 8), (2.4, 3)])
def test_activation_bounds_divide_in_float32(scale, top):
    x = on_cpu(np.int8([100]), clb.Quant(1))
    assert clb.mul(x, x, out_quant=clb.Quant(scale), activation="relu6").numpy() == top


@settings(max_examples=12)
@given(
    shapes=mutually_broadcastable_shapes(num_shapes=2, max_dims=6, max_side=5),
    dtype=st.sampled_from(QUANTIZED),
    target=st.sampled_from(["cpu", "mali"]),
    seed=st.integers(0, 2**16),
)
def test_broadcasts_like_numpy_into_a_poisoned_output(shapes, dtype, target, seed):
    rng, context = np.random.default_rng(seed), context_for(target)
    a, b = (random_array(rng, shape, dtype) for shape in shapes.input_shapes)
    quants = [random_quant(rng, dtype, spread) for spread in (1, 1, 4)]
    expected = plain_mul(a, b, quants)
    out = clb.tensor(np.asarray(~expected), context=context)
    inputs = clb.tensor(a, quants[0], context=context), clb.tensor(b, quants[1], context=context)
    assert clb.mul(*inputs, out_quant=quants[2], out=out) is out
    np.testing.assert_array_equal(out.numpy(), expected)


def test_works_in_place_and_keeps_the_layout():
    array = np.arange(120, dtype=np.float32).reshape(1, 4, 5, 6)
    x = on_cpu(array, layout="NCHW")
    y = clb.mul(x, 2, out=x)
    assert y.layout == "NCHW"
    np.testing.assert_array_equal(y.numpy(), array * 2)


def test_empty_tensors():
    assert clb.mul(on_cpu(np.ones((0, 3), np.int32)), np.ones(3, np.int32)).numpy().shape == (0, 3)


def test_fixed_point_multiply_matches_the_host(context):
    rng = np.random.default_rng(0)
    shifts = np.arange(-31, 36)
    multipliers = random_array(rng, shifts.shape, np.int32)
    multipliers[30:33] = INT32.max, INT32.min, 2**30
    x = random_array(rng, (64, len(shifts)), np.int32) >> np.arange(64, dtype=np.int32)[:, np.newaxis] % 32
    x[:2] = [[INT32.min], [INT32.max]]
    y = clb.multiply_by_quantized_multiplier(clb.tensor(x, context=context), multipliers, shifts)
    np.testing.assert_array_equal(
        y.numpy(), clb.fixedpoint.multiply_by_quantized_multiplier(x, multipliers, shifts)
    )


def test_fixed_point_multiply_rounds_twice():
    x = on_cpu(np.int32([1, -1, 2, -2, 5, -5, 6, -6]))
    y = clb.multiply_by_quantized_multiplier(x, *clb.fixedpoint.quantize_multiplier(0.25))
    assert y.numpy().tolist() == [1, 0, 1, -1, 2, -1, 2, -2]


@pytest.mark.parametrize(
    ("dtype", "multiplier", "shift", "error", "words"),
    [
        (np.int8, 1, 0, clb.UnsupportedError, "is int8"),
        (np.int32, 2**31, 0, clb.QuantizationError, "multiplier 2147483648 is outside"),
        (np.int32, 1, -32, clb.QuantizationError, "shift -32 is outside"),
        (np.int32, [1, 2], 0, clb.ShapeError, "multiplier has 2 elements"),
        (np.int32, 0.5, 0, clb.ShapeError, "integers"),
    ],
)
def test_fixed_point_multiply_refusals(dtype, multiplier, shift, error, words):
    with pytest.raises(error, match=words):
        clb.multiply_by_quantized_multiplier(on_cpu(np.ones(3, dtype)), multiplier, shift)


def test_from_int16_to_8_bits():
    cases, fraction = Cases(), clb.Quant(2**-15)
    inputs = every_pair(cases, np.int16, (fraction, fraction))
    cases.add("MUL", inputs, np.int8, clb.Quant(2**-7))
    cases.add("MUL", inputs[:1] * 2, np.uint8, clb.Quant(2**-7, 100))
    cases.add("MUL", inputs, np.uint8, clb.Quant(2**-7, 128), fused_activation_function="RELU")
    # The reference reads no scale but for the activation's bounds.
    cases.add(
        "MUL", every_pair(cases, np.int16), np.int8, clb.Quant(0.1, -3), fused_activation_function="RELU6"
    )
    cases.add("MUL", [cases.random((99,), np.int16) for _ in range(2)], np.int8)
    cases.check(context_for("cpu"))


def test_an_eager_call_from_int16_to_8_bits_broadcasts():
    a = on_cpu(np.int16([[-32768], [8192]]), clb.Quant(2**-14))
    b = on_cpu(np.int16([-32768, 16384]), clb.Quant(2**-15))
    y = clb.mul(a, b, out_quant=clb.Quant(2**-6, 1), dtype=np.int8)
    assert (y.numpy().tolist(), y.dtype) == ([[127, -63], [-31, 17]], np.int8)
    assert clb.mul(a, b, out_quant=a.quant, dtype=np.int16).numpy().tolist() == [
        [32767, -16384],
        [-8192, 4096],
    ]


@pytest.mark.parametrize(
    ("source", "quant", "dtype", "error", "words"),
    [
        (np.int16, clb.Quant(2**-14), np.int8, clb.QuantizationError, "inputs', 0.03125, not 0.0078125"),
        (np.int16, clb.Quant(2**-15, 1), np.int8, clb.QuantizationError, "must be 0, not 1"),
        (np.int16, None, np.uint8, clb.QuantizationError, "zero point for input 0"),
        (np.int16, clb.Quant(2**-15), np.int32, clb.UnsupportedError, "not from int16 to int32"),
        (np.int8, clb.Quant(2**-15), np.uint8, clb.UnsupportedError, "not from int8 to uint8"),
    ],
)
def test_refuses_other_changes_of_type(source, quant, dtype, error, words):
    x = on_cpu(np.ones(3, source), quant)
    with pytest.raises(error, match=words):
        clb.mul(x, x, out_quant=clb.Quant(2**-7), dtype=dtype)
