"""The GPUs' shorter forms of requantization, at the sums where a result steps."""

import numpy as np
import pytest

from clbackend import Quant
from clbackend.fixedpoint import multiply_by_quantized_multiplier, quantize_multipliers
from clbackend.ir.values import INT8, INT32, TensorType, Value
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import primitives_of
from clbackend.kernels.gpu.epilogue import for_gpu
from clbackend.ops.helpers.requantize import requantize
from tests.conftest import context_for
from tests.support.tasks import run_tasks


@pytest.mark.parametrize(
    ("shifts", "function"),
    [(range(1, 14), "scale_to_byte"), (range(14, 31), "scale_down"), ([31], "multiply")],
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
    scaled = multiply_by_quantized_multiplier(sums, multipliers, exponents)

    x, zero_points = Value(TensorType(sums.shape, INT32)), (-128, 127)
    outputs = [Value(TensorType(sums.shape, INT8, Quant(1.0, it))) for it in zero_points]
    tasks = [Map(y, requantize(x, reals, y.type, bound=2**30)) for y in outputs]
    steps = [it.function for it in primitives_of(for_gpu(tasks[0].expression))]
    assert f"fixedpoint.{function}" in steps
    for zero_point, ours in zip(zero_points, run_tasks(context_for("mali"), tasks, {x: sums}), strict=True):
        np.testing.assert_array_equal(ours, (scaled + zero_point).clip(-128, 127))
