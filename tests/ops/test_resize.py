import numpy as np
import pytest

import clbackend as clb
from tests.conftest import context_for
from tests.support.cases import Cases

MODES = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
SIZES = [
    ((4, 5), (4, 5)),
    ((20, 20), (120, 120)),
    ((5, 3), (65, 33)),
    ((1, 1), (4, 7)),
    ((13, 17), (5, 1)),
    ((6, 7), (12, 14)),
]


def add_resize(cases, name, dtype, shape, size, **mode):
    quant = None if dtype == np.float32 else clb.Quant(0.1, 0)
    cases.add(name, [cases.random(shape, dtype, quant), cases.constant(size)], dtype, quant, **mode)


def test_every_method_on_every_target(context):
    cases = Cases()
    add_resize(cases, "RESIZE_BILINEAR", np.uint8, (2, 5, 3, 21), (65, 33), align_corners=True)
    add_resize(cases, "RESIZE_BILINEAR", np.uint8, (1, 20, 20, 3), (120, 120), half_pixel_centers=True)
    add_resize(cases, "RESIZE_BILINEAR", np.int8, (2, 6, 7, 32), (12, 14), half_pixel_centers=True)
    add_resize(cases, "RESIZE_BILINEAR", np.int16, (1, 6, 7, 9), (11, 5))
    add_resize(cases, "RESIZE_BILINEAR", np.float32, (1, 4, 5, 21), (9, 23), align_corners=True)
    add_resize(cases, "RESIZE_NEAREST_NEIGHBOR", np.int8, (2, 4, 5, 30), (9, 13))
    cases.check(context)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int8, np.int16])
def test_coordinates_in_every_mode(dtype):
    cases = Cases()
    for size, wanted in SIZES:
        for mode in MODES:
            add_resize(cases, "RESIZE_BILINEAR", dtype, (1, *size, 8), wanted, **mode)
        for mode in (*MODES, MODES[1] | MODES[2]):
            add_resize(cases, "RESIZE_NEAREST_NEIGHBOR", dtype, (1, *size, 8), wanted, **mode)
    cases.check(context_for("cpu"))


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int8, np.int16])
def test_one_or_two_channels_in_vectors_along_rows(dtype):
    cases = Cases()
    for shape, wanted in [((3, 5, 7, 1), (13, 37)), ((2, 4, 4, 2), (16, 8)), ((2, 31, 50, 2), (5, 19))]:
        for mode in MODES:
            add_resize(cases, "RESIZE_BILINEAR", dtype, shape, wanted, **mode)
        add_resize(cases, "RESIZE_NEAREST_NEIGHBOR", dtype, shape, wanted)
    cases.check(context_for("cpu"))
    assert "resize.rows" not in str(clb.load(cases.build(), context=context_for("cpu")).plan())


def test_a_long_fixed_point_row_ends_on_the_last_input():
    # The step of 2/1365 rounds up to 2/1024, so positions pass the end of the row.
    x = clb.tensor(np.int8([10, 20, 90, 90]).reshape(1, 2, 2, 1), context=context_for("cpu"))
    row = clb.resize_bilinear(x, (2, 1365)).numpy()[0, 0, :, 0]
    assert (row[0], set(row[512:])) == (10, {20})


def test_eager_resizes_take_nchw():
    x = clb.tensor(np.float32([[[[0, 4]], [[2, 0]]]]), layout="NCHW", context=context_for("cpu"))
    assert clb.resize_bilinear(x, (1, 3), align_corners=True).numpy().tolist() == [[[[0, 2, 4]], [[2, 1, 0]]]]
    assert clb.resize_nearest_neighbor(x, (1, 4)).numpy().tolist() == [[[[0, 0, 4, 4]], [[2, 2, 0, 0]]]]


@pytest.mark.parametrize(
    ("shape", "size", "mode", "message"),
    [
        ((1, 2, 2, 1), (0, 2), {}, r"size \(0, 2\)"),
        ((1, 2, 2, 1), (1, 2**30), {}, "from 1 to 1,048,576"),
        ((1, 2, 2, 1), 2**20, {}, "32-bit indices"),
        ((1, 0, 2, 1), 2, {}, "no pixel"),
        ((2, 2, 1), 2, {}, "rank 4"),
        ((1, 2, 2, 1), 3, MODES[1] | MODES[2], "exclude each other"),
    ],
)
def test_refusals(shape, size, mode, message):
    with pytest.raises(clb.ShapeError, match=f"resize_bilinear: .*{message}"):
        clb.resize_bilinear(np.zeros(shape, np.float32), size, **mode)
