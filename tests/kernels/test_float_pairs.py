"""precision="bf16". Where the CPU lacks the instruction, its portable body runs."""

from dataclasses import replace
from functools import cache

import ml_dtypes
import numpy as np
import pytest

import clbackend as clb
from clbackend.api.context import engine_of
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.devices import new_context
from tests.support.reference import assert_matches, run_reference
from tests.support.weighted import layers_of_whole_numbers


@cache
def context_with(float_pairs):
    return new_context(replace(engine_of(context_for("cpu")).target, float_pairs=float_pairs))


def test_whole_numbers_give_the_reference_s_results():
    cases = layers_of_whole_numbers()
    model = clb.load(content := cases.build(), context=context_with("bfloat16"), precision="bf16")
    assert str(model.plan()).count("convolution.float_pairs") == len(cases.arrays)
    for actual, expected in zip(model(*cases.arrays), run_reference(content, cases.arrays), strict=True):
        assert_matches(actual, expected)


def test_both_factors_are_rounded_to_the_nearest_and_only_when_asked():
    cases = Cases()
    x, weights = cases.rng.standard_normal((2, 21, 1), np.float32)
    x[:3, 0] = 1 + 2**-8, 1 + 3 * 2**-8, np.uint32(2**31 - 1).view(np.float32)  # Two ties, and a NaN.
    cases.add("FULLY_CONNECTED", [cases.given(x), cases.constant(weights)], np.float32)
    for precision, dtype in (("bf16", ml_dtypes.bfloat16), ("fp32", np.float32)):
        (y,) = clb.load(cases.build(), context=context_with("bfloat16"), precision=precision)(x)
        left, right = (it.astype(dtype).astype(np.float32) for it in (x, weights))
        np.testing.assert_array_equal(y, left * right.T)


def test_a_cpu_without_the_instruction_says_so():
    with pytest.raises(clb.UnsupportedError, match="AVX512_BF16"):
        clb.load(layers_of_whole_numbers().build(), context=context_with(None), precision="bf16")
