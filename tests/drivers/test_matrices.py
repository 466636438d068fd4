"""The kernels for NVIDIA's matrix instruction, on Intel's runtime, where shuffles imitate it.

As a program, this file checks them on the device that CLBACKEND_DEVICE names.
"""

import re
from dataclasses import replace

import numpy as np
import pytest

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.kernels.variants import Selector, tuning_key
from clbackend.runtime.opencl.self_test import failed_check
from tests.drivers.children import run_module
from tests.drivers.clang import rewrite_sources
from tests.drivers.filters import INT8, POINT, SAME, STRIDED, layer
from tests.drivers.test_other_drivers import INTEL, on_x86
from tests.support.tasks import run_selected

# The layout is that of mma.m16n8k32 in the PTX manual.
IMITATION = """
const uint lane = get_sub_group_local_id();
#define WORD(word, group) convert_int4(as_char4(intel_sub_group_shuffle(word, (group) * 4 + quarter)))
#define DOT(row, word, side) WORD(row, lane / 4) * WORD(word, lane % 4 * 2 + side)
int4 by_byte[4] = {0, 0, 0, 0};
for (uint quarter = 0; quarter < 4; quarter++) for (uint side = 0; side < 2; side++) {
    by_byte[side] += DOT(rows.s0, column.s0, side) + DOT(rows.s2, column.s1, side);
    by_byte[2 + side] += DOT(rows.s1, column.s0, side) + DOT(rows.s3, column.s1, side);
}
#define TOTAL(it) (by_byte[it].s0 + by_byte[it].s1 + by_byte[it].s2 + by_byte[it].s3)
a += TOTAL(0), b += TOTAL(1), c += TOTAL(2), d += TOTAL(3);
"""


@pytest.mark.drivers
@on_x86
def test_matrix_tiles_are_exact():
    run_module("drivers.test_matrices", **INTEL)


def imitated(source):
    source, count = re.subn(r'(?s)__asm__ volatile\(\s+"mma.*?\)\);', IMITATION, source)
    width = "__attribute__((intel_reqd_sub_group_size(32))) __kernel"
    return source.replace("__kernel", width) if count else source


if __name__ == "__main__":
    rewrite_sources(pytest.MonkeyPatch(), imitated)
    context = clb.Context(target="gpu")
    engine = engine_of(context)
    target = replace(engine.target, multiplies_matrices=True, dot_product="intel", sub_group=1, shuffle=None)
    assert not failed_check(context.device, engine.context, target, again=True)
    layers = [layer(INT8, POINT, POINT, 150, 208, batch=70), layer(INT8, SAME, STRIDED, 70, 48)]
    for it in layers:
        choices = [
            choice for choice in Selector(target).candidates(it.task) if choice.variant == "matrix_tiles"
        ]
        assert choices
        for choice in choices:
            selector = Selector(target, tuned={tuning_key(it.task): choice})
            (actual,) = run_selected(context, [it.task], it.inputs, selector)
            np.testing.assert_array_equal(actual, it.expected, str(choice))
