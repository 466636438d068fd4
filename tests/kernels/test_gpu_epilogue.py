"""The GPUs' shorter forms of requantization, at the sums where a result steps."""

from dataclasses import replace

import numpy as np
import pytest

from clbackend import Quant
from clbackend.fixedpoint import multiply_by_quantized_multiplier, quantize_multipliers, round_half_away
from clbackend.ir.values import INT8, INT32, UINT8, TensorType, Value
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import Result, primitive, primitives_of
from clbackend.kernels.gpu.epilogue import for_gpu
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Selector
from clbackend.ops.elementwise.scaling import converted, scaled_on_host
from clbackend.ops.helpers.accumulation import rescale_as_double
from clbackend.ops.helpers.requantize import requantize, saturate
from tests.conftest import context_for
from tests.drivers import filters
from tests.drivers.filters import layer
from tests.support.tasks import run_tasks


def functions_in(expression):
    return {it.function for it in primitives_of(for_gpu(expression, Target("mali")))}


@pytest.mark.parametrize(
    ("shifts", "function"),
    [
        (range(1, 13), "round_product"),
        (range(-8, 13, 2), "round_product"),
        (range(13, 31), "scale_down"),
        ([31], "multiply"),
    ],
)
def test_every_step_is_where_the_reference_has_it(shifts, function):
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
    assert all(f"fixedpoint.{function}" in functions_in(it.expression) for it in tasks)
    for (dtype, zero), ours in zip(kinds, run_tasks(context_for("mali"), tasks, {x: sums}), strict=True):
        np.testing.assert_array_equal(ours, (scaled + zero).clip(np.iinfo(dtype).min, np.iinfo(dtype).max))


@pytest.mark.parametrize(
    ("bias", "zero", "is_short"), [(0, 5, True), (-(2**25), -128, True), (-(2**25), 5, False)]
)
def test_a_tiny_factor_takes_the_short_form_if_its_sums_stay_small(bias, zero, is_short):
    plain = layer(filters.INT8, filters.POINT, filters.POINT, 4, 16, batch=500)
    reals, biases = np.array([0.003, 1e-4, 2e-5, 3e-6]), np.array([0, 0, 0, bias], INT32)
    y = Value(TensorType(plain.expected.shape, INT8, Quant(1.0, zero)))
    total = primitive("basic.add", INT32, Result(INT32), Value.constant(biases))
    task = replace(plain.task, y=y, epilogue=requantize(total, reals, y.type, bound=2**30))
    (launch,) = Selector(Target("mali")).carry_out(task)
    assert (
        any("round_product" in line.function for line in dict(launch.kernel.constants)["formula"]) == is_short
    )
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
    assert sum("basic.convert" in functions_in(it.expression) for it in tasks) > 5
    np.testing.assert_array_equal(run_tasks(context_for("mali"), tasks, {x: values}), expected)
