"""The GPU kernels in real half precision, which of the drivers here only Intel's runtime has.

As a program, this file checks them on the device that CLBACKEND_DEVICE names.
"""

import pytest

import clbackend as clb
from clbackend.tolerance import relative_error
from tests.drivers.children import run_module
from tests.drivers.filters import FLOAT, POINT, SAME, STRIDED, UPSCALED, layer
from tests.drivers.test_other_drivers import INTEL, on_x86
from tests.support.tasks import run_tasks


@pytest.mark.drivers
@on_x86
def test_half_kernels_come_close_to_float32():
    run_module("drivers.test_real_halves", **INTEL)


def check(context, variant):
    """With 32 filters or more, the input is converted beforehand."""
    layers = [
        layer(FLOAT, POINT, POINT, 36, 48, batch=70),
        layer(FLOAT, SAME, STRIDED, 32, 3),
        layer(FLOAT, UPSCALED, UPSCALED, 33, 14, transposed=True),
        layer(FLOAT, SAME, SAME, 17, 16),
        layer(FLOAT, SAME, STRIDED, 12),
    ]
    inputs = {value: array for it in layers for value, array in it.inputs.items()}
    results = run_tasks(context, [it.task for it in layers], inputs, variant, use_fp16=True)
    for it, actual in zip(layers, results, strict=True):
        error = relative_error(actual, it.expected)
        assert 2**-15 < error < 2**-8, (it.task.signature, error)


if __name__ == "__main__":
    for name in ("register_tiles", "local_tiles"):
        check(clb.Context(target="gpu"), name)
