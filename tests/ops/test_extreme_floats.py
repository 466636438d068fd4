"""Infinities, masks, "no data" pixels and nearly vanished values."""

import numpy as np
import pytest

import clbackend as clb
from clbackend.tolerance import Tolerance
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.reference import assert_matches
from tests.support.weighted import window

LARGEST = np.finfo(np.float32).max
EDGES = np.float32([0, 1, -2, 1e-30, 1e9, LARGEST, -LARGEST, np.inf, -np.inf, np.nan])


def patched(cases, *values):
    """An image with a patch, and a whole channel, whose rows take these values in turn."""
    image = cases.rng.standard_normal((1, 6, 7, 4), "f")
    image[0, :4, :4, :2], image[0, ..., 3] = np.resize(values, (4, 1, 1)), np.resize(values, (6, 1))
    return cases.given(image)


@pytest.mark.parametrize("target", ["cpu", "mali"])
def test_pools_extremes_and_resizes(target):
    cases = Cases()
    for values in ([-np.inf], [np.inf], [np.inf, -np.inf], [-LARGEST], [LARGEST, -LARGEST], [-1e9]):
        x = patched(cases, *values)
        for name in ("REDUCE_MAX", "REDUCE_MIN"):
            for axes in ([1, 2], [3]):
                cases.add(name, [x, cases.constant(axes)], np.float32)
        for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D"):
            # A long sum of both signs overflows in one order and not in another.
            for height, width in ((2, 2), (6, 7))[: 1 if LARGEST in values else 2]:
                window = {"filter_height": height, "filter_width": width, "stride_h": 1, "stride_w": 1}
                cases.add(name, [x], np.float32, padding="VALID", **window)
        for mode in ("align_corners", "half_pixel_centers")[: 1 if -LARGEST in values else 2]:
            cases.add("RESIZE_BILINEAR", [x, cases.constant([12, 17])], np.float32, **{mode: True})
    cases.check(context_for(target))


def test_a_sum_of_products_that_overflows_is_clamped_where_the_reference_clamps_it():
    cases, same = Cases(), window(dilation=(1, 1))
    x, rows = (cases.given(np.full(shape, -3e38, np.float32)) for shape in ((1, 4, 4, 8), (2, 8)))
    for dtype, quant in ((np.float32, None), (np.int8, clb.Quant([1] * 8, axis=0))):
        filters, matrix = (cases.constant(np.ones(it, dtype), quant) for it in ((8, 3, 3, 8), (8, 8)))
        bias = cases.constant(np.zeros(8, np.float32))
        cases.add("CONV_2D", [x, filters, bias], np.float32, **same)
        cases.add("FULLY_CONNECTED", [rows, matrix, bias], np.float32)
    taps, matrix = (cases.constant(np.ones(it, np.float32)) for it in ((1, 3, 3, 8), (8, 8)))
    cases.add("DEPTHWISE_CONV_2D", [x, taps, bias], np.float32, depth_multiplier=1, **same)
    cases.add("TRANSPOSE_CONV", [cases.constant([1, 4, 4, 1]), taps, x], np.float32, **window())
    cases.add("BATCH_MATMUL", [rows, matrix], np.float32)
    cases.check(context_for("cpu"))


def test_no_data_pixels_stay_finite_at_the_edge_of_a_resize():
    x = clb.tensor(np.full((1, 6, 7, 4), -LARGEST), context=context_for("cpu"))
    y = clb.resize_bilinear(x, (113, 171), half_pixel_centers=True).numpy()
    assert_matches(y, np.full(y.shape, -LARGEST))


def test_a_nan_is_no_extreme_wherever_it_stands():
    x = clb.tensor(np.float32([[np.nan, 2, 1], [2, 1, np.nan]]), context=context_for("cpu"))
    assert clb.arg_max(x, axis=1).numpy().tolist() == [1, 0]
    assert clb.reduce_min(x).numpy() == 1


@pytest.mark.parametrize("target", ["cpu", "generic"])
def test_an_infinite_complex_product_stays_infinite(target):
    cases = Cases()
    numbers = np.stack(np.meshgrid(EDGES, EDGES), -1).view(np.complex64).ravel()
    cases.add("MUL", [cases.given(numbers), cases.given(numbers[:, None])], np.complex64)
    cases.check(context_for(target))


@pytest.mark.parametrize("asymmetric", [False, True])
@pytest.mark.parametrize("reach", [2.0**-125, 2.0**-121, 2.0**-119.5, 2.0**-118.5, 2.0**-117, 3e38])
def test_hybrid_rows_of_any_size_keep_their_values(reach, asymmetric):
    rows = (np.linspace([-1, 0, -1, -0.1], [1, 1, 0, 1], 16, axis=1) * reach).astype(np.float32)
    identity = clb.tensor(np.eye(16, dtype=np.int8), clb.Quant(1), context=context_for("cpu"))
    y = clb.fully_connected(rows, identity, asymmetric_quantize_inputs=asymmetric)
    assert_matches(y.numpy(), rows, tolerance=Tolerance(0, max(reach / 127, 2.0**-126) * 0.501))
