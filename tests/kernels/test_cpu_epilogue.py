"""The CPUs' shorter forms of requantization, at the sums where a result steps."""

import numpy as np
import pytest

from clbackend import Quant
from clbackend.fixedpoint import multiply_by_quantized_multiplier, quantize_multipliers
from clbackend.ir.values import INT8, INT32, UINT8, TensorType, Value
from clbackend.kernels.cpu.epilogue import for_cpu
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import Result, primitive, substitute
from clbackend.ops.helpers.requantize import integer_bounds, requantize
from tests.conftest import context_for
from tests.support.tasks import run_tasks

# A type, a zero point, an activation, and whether that keeps negative results.
OUTPUTS = [
    (INT8, -128, None, False),
    (UINT8, 9, "relu6", False),
    (INT8, 5, None, True),
    (UINT8, 131, None, True),
]


@pytest.mark.parametrize("vector_lanes", [8, 16])
@pytest.mark.parametrize(
    ("shifts", "bound", "after_relu"),
    [(range(1, 31), 2**30, "sum_to_byte"), (range(-30, 34), 2**31 - 1, "product_to_byte")],
)
def test_every_step_is_where_the_reference_has_it(shifts, bound, after_relu, vector_lanes):
    rng = np.random.default_rng(0)
    fractions = rng.uniform(0.5, 1, (len(shifts), 7))
    fractions[:, :3] = 0.5, 0.75, 1 - 2**-31  # The first two make ties.
    reals = rng.permutation(np.ldexp(fractions, -np.array(shifts)[:, None]).ravel())
    around = np.rint((np.arange(-256, 256)[:, None, None] + 0.5) / reals) + np.arange(-2, 3)[:, None]
    totals = np.concatenate([around.reshape(-1, reals.size), np.outer([-1, 1], [bound] * reals.size)])
    totals, bias = totals.clip(-bound, bound).astype(INT32), rng.integers(-(2**29), 2**29, reals.size, INT32)
    scaled = multiply_by_quantized_multiplier(totals, *quantize_multipliers(reals)).astype(np.int64)

    x, result, tasks, expected = Value(TensorType(totals.shape, INT32)), Result(INT32), [], []
    total = primitive("basic.add", INT32, result, Value.constant(bias))
    for dtype, zero, activation, is_signed in OUTPUTS:
        y = Value(TensorType(totals.shape, dtype, Quant(0.05, zero)))
        form = for_cpu(requantize(total, reals, y.type, activation, bound=bound))
        assert form.function == f"fixedpoint.{'to_byte' if is_signed else after_relu}"
        tasks.append(Map(y, substitute(form, {result: x})))
        expected.append((scaled + zero).clip(*integer_bounds(y.type, activation)))
    ours = run_tasks(context_for("cpu"), tasks, {x: totals - bias}, vector_lanes=vector_lanes)
    np.testing.assert_array_equal(ours, expected)
