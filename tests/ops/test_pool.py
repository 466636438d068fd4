import numpy as np
import pytest

import clbackend as clb
from tests.conftest import context_for
from tests.support.cases import Cases

QUANTS = {
    np.float32: None,
    np.uint8: clb.Quant(0.05, 100),
    np.int8: clb.Quant(0.05, -20),
    np.int16: clb.Quant(0.001, 0),
}


def add_pool(cases, name, dtype, shape, window, stride, padding, activation="NONE"):
    options = {"filter_height": window[0], "filter_width": window[1], "padding": padding}
    options |= {"stride_h": stride[0], "stride_w": stride[1], "fused_activation_function": activation}
    cases.add(name, [cases.random(shape, dtype, QUANTS[dtype])], dtype, QUANTS[dtype], **options)


def test_pools_match_the_reference(context):
    cases = Cases()
    add_pool(cases, "MAX_POOL_2D", np.float32, (2, 40, 31, 24), (2, 2), (2, 2), "SAME")
    add_pool(cases, "MAX_POOL_2D", np.int8, (1, 9, 8, 21), (3, 3), (2, 1), "SAME", "RELU6")
    add_pool(cases, "MAX_POOL_2D", np.uint8, (1, 9, 8, 3), (5, 4), (1, 3), "VALID")
    add_pool(cases, "AVERAGE_POOL_2D", np.int8, (2, 7, 9, 19), (3, 4), (2, 3), "SAME")
    add_pool(cases, "AVERAGE_POOL_2D", np.uint8, (1, 8, 8, 32), (2, 3), (2, 1), "VALID", "RELU")
    add_pool(cases, "L2_POOL_2D", np.float32, (1, 6, 5, 5), (3, 2), (1, 1), "SAME", "RELU_N1_TO_1")
    add_pool(cases, "AVERAGE_POOL_2D", np.int8, (2, 8, 6, 70), (8, 6), (1, 1), "VALID")
    cases.check(context)


@pytest.mark.parametrize("dtype", QUANTS)
def test_windows_at_and_beyond_the_size_of_the_image(dtype):
    cases = Cases()
    for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
        add_pool(cases, name, dtype, (2, 7, 6, 16), (7, 6), (7, 6), "SAME")
        add_pool(cases, name, dtype, (1, 7, 6, 16), (6, 6), (4, 4), "VALID")
        add_pool(cases, name, dtype, (1, 4, 5, 16), (9, 12), (1, 2), "SAME")
    cases.check(context_for("cpu"))
