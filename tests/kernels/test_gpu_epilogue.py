"""The GPUs' shorter forms of requantization, at the sums where a result steps."""

from dataclasses import replace

import numpy as np
import pytest

from clbackend import Quant
from clbackend.fixedpoint import multiply_by_quantized_multiplier, quantize_multipliers, round_half_away
from clbackend.ir.values import INT8, INT16, INT32, UINT8, TensorType, Value
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import Result, primitive, primitives_of
from clbackend.kernels.gpu.epilogue import for_gpu
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Selector
from clbackend.ops.elementwise.scaling import converted, scaled_on_host
from clbackend.ops.helpers.accumulation import rescale_as_double
from clbackend.ops.helpers.requantize import requantize, rescale, saturate
from tests.conftest import context_for
from tests.drivers import filters
from tests.drivers.filters import layer
from tests.support.tasks import run_tasks


def functions_in(expression):
    return {it.function for it in primitives_of(for_gpu(expression, Target("mali")))}


@pytest.mark.parametrize(
    ("shifts", "function", "after_relu"),
    [
        (range(11), "round_product", "fused"),
        (range(-8, 13, 2), "round_product", "round_product"),
        (range(13, 31), "scale_down", "scale_down"),
        ([31], "multiply", "multiply"),
    ],
)
def test_every_step_is_where_the_reference_has_it(shifts, function, after_relu):
    fractions = np.random.default_rng(0).uniform(0.5, 1, (len(shifts), 32))
    fractions[:, :3] = 0.5, 0.75, 1 - 2**-31  # The first two make ties.
    reals = np.ldexp(fractions, -np.array(shifts)[:, None]).ravel()
    multipliers, exponents = quantize_multipliers(reals)
    levels = np.arange(-256, 256)[:, None, None] + 0.5
    around = np.rint(levels / reals) + np.arange(-2, 3)[:, None]
    sums = np.concatenate([around.reshape(-1, reals.size), np.outer([-1, 0, 1], [2**30] * reals.size)])
    sums = sums.clip(-(2**30), 2**30).astype(INT32)
    scaled = multiply_by_quantized_multiplier(sums, multipliers, exponents).astype(np.int64)

    x, kinds = Value(TensorType(sums.shape, INT32)), [(INT8, -128), (INT8, 127), (UINT8, 0), (UINT8, 131)]
    outputs = [Value(TensorType(sums.shape, dtype, Quant(1.0, zero))) for dtype, zero in kinds]
    tasks = [Map(y, requantize(x, reals, y.type, bound=2**30)) for y in outputs]
    for task, wanted in zip(tasks, (after_relu, function) * 2, strict=True):
        assert f"fixedpoint.{wanted}" in functions_in(task.expression)
    for (dtype, zero), ours in zip(kinds, run_tasks(context_for("mali"), tasks, {x: sums}), strict=True):
        np.testing.assert_array_equal(ours, (scaled + zero).clip(np.iinfo(dtype).min, np.iinfo(dtype).max))


def test_a_relu_with_one_factor_or_an_odd_zero_point_is_fitted_too():
    rng, tasks, expected = np.random.default_rng(0), [], []
    sums = np.concatenate([np.arange(-4, 2**17), [-(2**30), 2**30]]).astype(INT32).reshape(-1, 2)
    x = Value(TensorType(sums.shape, INT32))
    for reals in (*2 ** rng.uniform(-9, -1, (6, 1)), *2 ** rng.uniform(-9, -1, (4, 2)), [0.25], [0.5, 0.375]):
        y = Value(TensorType(sums.shape, INT8, Quant(0.05, zero := int(rng.integers(-128, 100)))))
        tasks.append(Map(y, requantize(x, reals, y.type, "relu6", bound=2**30)))
        scaled = multiply_by_quantized_multiplier(sums, *quantize_multipliers(np.array(reals)))
        expected.append((scaled.clip(0, 120) + zero).clip(None, 127))
    assert all("fixedpoint.fused" in functions_in(it.expression) for it in tasks)
    np.testing.assert_array_equal(run_tasks(context_for("mali"), tasks, {x: sums}), expected)


@pytest.mark.parametrize(("shift", "is_short"), [(-1, True), (4, True), (5, False)])
def test_every_step_of_16_bits_is_where_the_reference_has_it(shift, is_short):
    reals = np.ldexp([0.5, 0.75, 0.6180339, 1 - 2**-20], -shift)
    around = np.rint((np.arange(-(2**16), 2**16)[:, None, None] + 0.5) / reals) + np.arange(-1, 2)[:, None]
    sums = around.reshape(-1, 4).astype(INT32)
    scaled = multiply_by_quantized_multiplier(sums, *quantize_multipliers(reals))
    x, zeros = Value(TensorType(sums.shape, INT32)), (0, -32768, 32767)
    outputs = [Value(TensorType(sums.shape, INT16, Quant(1.0, zero))) for zero in zeros]
    tasks = [Map(y, requantize(x, reals, y.type, bound=2**30)) for y in outputs]
    assert ("fixedpoint.round_product" in functions_in(tasks[0].expression)) == is_short
    for zero, ours in zip(zeros, run_tasks(context_for("mali"), tasks, {x: sums}), strict=True):
        np.testing.assert_array_equal(ours, (scaled + zero).clip(-32768, 32767))


@pytest.mark.parametrize(
    ("bias", "zero", "function"),
    [(0, 5, "round_product"), (-(2**25), -128, "fused"), (-(2**25), 5, "scale_down")],
)
def test_a_tiny_factor_takes_a_short_form_if_its_sums_stay_small(bias, zero, function):
    plain = layer(filters.INT8, filters.POINT, filters.POINT, 4, 16, batch=500)
    reals, biases = np.array([0.003, 1e-4, 2e-5, 3e-6]), np.array([0, 0, 0, bias], INT32)
    y = Value(TensorType(plain.expected.shape, INT8, Quant(1.0, zero)))
    total = primitive("basic.add", INT32, Result(INT32), Value.constant(biases))
    task = replace(plain.task, y=y, epilogue=requantize(total, reals, y.type, bound=2**30))
    (launch,) = Selector(Target("mali")).carry_out(task)
    assert any(function in line.function for line in dict(launch.kernel.constants)["formula"])
    sums = plain.expected - plain.task.epilogue.operands[1].data + biases
    expected = multiply_by_quantized_multiplier(sums, *quantize_multipliers(reals)) + zero
    (ours,) = run_tasks(context_for("mali"), [task], plain.inputs)
    np.testing.assert_array_equal(ours, expected.clip(-128, 127))


@pytest.mark.parametrize(("hardest", "is_short"), [(0.1, True), (0.1 - 2**-50, False), (2**-17, False)])
def test_a_fully_connected_layer_rounds_as_a_double_does(hardest, is_short):
    reals = 2 ** np.random.default_rng(0).uniform(-16, 2, 64)
    reals[:6] = hardest, 2**-9, 0.5, 1 / 1024 / 3, 1 / 6, 2**-16
    around = np.rint((np.arange(-256, 256)[:, None, None] + 0.5) / reals) + np.arange(-1, 2)[:, None]
    sums = np.concatenate([around.reshape(-1, 64), np.outer([-1, 0, 1], [2**31 - 1] * 64)]).astype(INT32)
    x = Value(TensorType(sums.shape, INT32))
    outputs = [Value(TensorType(sums.shape, INT8, Quant(1.0, zero))) for zero in (-128, 127)]
    tasks = [Map(y, saturate(rescale_as_double(x, reals), y.type)) for y in outputs]
    assert ("fixedpoint.round_finely" in functions_in(tasks[0].expression)) == is_short
    for target in ("mali", "cpu"):
        for y, ours in zip(outputs, run_tasks(context_for(target), tasks, {x: sums}), strict=True):
            expected = round_half_away(sums * reals) + y.quant.zero_point
            np.testing.assert_array_equal(ours, expected.clip(-128, 127))


def test_a_cpus_doubles_take_scales_of_any_magnitude():
    reals = np.array([0, 1e-300, 2**-46, 2**-45, 2**-32, 2**-31, 0.49999999999999994, 1e30])
    sums = np.outer([-(2**31), -1, 0, 1, 2**30, 2**31 - 1], np.ones(8)).astype(INT32)
    x, y = Value(TensorType(sums.shape, INT32)), Value(TensorType(sums.shape, INT8, Quant(1.0)))
    (ours,) = run_tasks(
        context_for("cpu"), [Map(y, saturate(rescale_as_double(x, reals), y.type))], {x: sums}
    )
    np.testing.assert_array_equal(ours, round_half_away(sums * reals).clip(-128, 127))


def test_a_byte_changes_its_scale_as_in_the_reference():
    rng, tasks, expected = np.random.default_rng(0), [], []
    values = np.arange(-128, 128).astype(INT8)
    x = Value(TensorType(values.shape, INT8, Quant(1.0, 9)))
    for scale in (2.0, 4.0, 0.5, 2 / 3, 0.03, *rng.uniform(0.3, 5, 20)):
        y = Value(TensorType(values.shape, INT8, Quant(scale, int(rng.integers(-128, 128)))))
        tasks.append(Map(y, converted(x, y.type)))
        exact = scaled_on_host(values.astype(INT32) - 9, 1 / float(y.quant.scale)) + y.quant.zero_point
        expected.append(exact.clip(-128, 127))
    assert sum("fixedpoint.fused" in functions_in(it.expression) for it in tasks) > 10
    np.testing.assert_array_equal(run_tasks(context_for("mali"), tasks, {x: values}), expected)


def test_every_sum_of_two_bytes_is_that_of_the_integers():
    rng, tasks, expected = np.random.default_rng(0), [], []
    first, second = np.mgrid[-128:128, 0:256]
    a, b = Value(TensorType(first.shape, INT8)), Value(TensorType(first.shape, UINT8))
    for factors in (*rng.integers(-(2**21), 2**21, (10, 2)).tolist(), [2**19, 2**19], [2**20, -(2**18)]):
        y = Value(TensorType(first.shape, INT8, Quant(1.0, zero := int(rng.integers(-128, 128)))))
        offset = 2**19 - 128 * factors[1]
        line = primitive("integer.linear", INT32, offset, 20, a, factors[0], b, factors[1])
        tasks.append(Map(y, saturate(line, y.type)))
        expected.append((((first * factors[0] + second * factors[1] + offset) >> 20) + zero).clip(-128, 127))
    assert sum("fixedpoint.fused" in functions_in(it.expression) for it in tasks) > 9
    inputs = {a: first.astype(INT8), b: second.astype(UINT8)}
    np.testing.assert_array_equal(run_tasks(context_for("mali"), tasks, inputs), expected)


def test_negative_ties_that_round_up_stay_so():
    sums = np.arange(-64, 64, dtype=INT32)
    x, y = Value(TensorType(sums.shape, INT32)), Value(TensorType(sums.shape, INT16))
    task = Map(y, saturate(rescale(x, 0.25, bound=64, clamps_negatives=True), y.type))
    (ours,) = run_tasks(context_for("mali"), [task], {x: sums})
    np.testing.assert_array_equal(ours, (((sums + 1) >> 1) + 1) >> 1)


def test_a_device_that_emulates_fma_gets_none():
    x, y = Value(TensorType((4,), INT32)), TensorType((4,), INT8, Quant(1.0, -128))
    expression = for_gpu(requantize(x, [0.01, 0.02, 0.03, 0.04], y), Target("gpu", has_fma=False))
    assert "fixedpoint.round_product" in {it.function for it in primitives_of(expression)}
