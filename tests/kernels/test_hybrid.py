"""Grids follow from two divisions of doubles, which the kernels do in integers."""

import numpy as np
import pytest

from clbackend.ir.values import FLOAT32, INT8, INT16, TensorType, Value
from clbackend.kernels.epilogue import division_by
from clbackend.kernels.hybrid import QuantizeRows
from tests.support.tasks import run_tasks


def rounded(x):
    return np.trunc(x + np.copysign(0.5, x.astype(np.float64)))


@pytest.mark.parametrize("dtype", [INT8, INT16])
def test_grids_and_codes_are_those_of_doubles(context, dtype):
    rng, count = np.random.default_rng(0), 5001
    x = (rng.uniform(-1, 1, (count, 19)) * 2 ** rng.uniform(-90, 90, (count, 1))).astype(FLOAT32)
    # With equal extremes the zero point is a tie, which the quotients' last bits decide.
    x[::2, :2] = np.abs(x[::2]).max(1, keepdims=True) * [1, -1]
    x[1::8] = np.abs(x[1::8])
    source, codes = Value(TensorType(x.shape, FLOAT32)), Value(TensorType(x.shape, dtype))
    task = QuantizeRows(source, codes, *(Value(TensorType((count, 1), FLOAT32)) for _ in range(2)), True)

    low, high = (it(1, initial=0, keepdims=True) for it in (x.min, x.max))
    step = (high - low).astype(np.float64) / 255  # LiteRT subtracts as floats.
    zeros = rounded(np.where(128 - low / step < 127 + high / step, -128 - low / step, 127 - high / step))
    assert set(zeros[::2, 0]) == {-1, 0}
    expected = np.clip(rounded(x * (1 / step.astype(FLOAT32))) + zeros, -128, 127) - zeros * (dtype == INT16)
    for ours, theirs in zip(
        run_tasks(context, [task], {source: x}), (expected, step.astype(FLOAT32), zeros), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)


def test_an_epilogue_finds_its_row_in_the_largest_tensors():
    rng = np.random.default_rng(0)
    for run in [1, 2, 3, 2**30, 2**30 + 1, 2**31 - 1, *(int(2**it) for it in rng.uniform(1, 31, 500))]:
        factor, shift = division_by(run)
        last = (2**31 - 1) // run * run
        for index in (0, run - 1, run, last - 1, last, 2**31 - 1):
            assert 2 * index * int(np.int32(factor).view(np.uint32)) >> 32 + shift == index // run
