import itertools

import numpy as np
import pytest

from clbackend.errors import ShapeError
from clbackend.shapes import (
    PadStrideInfo,
    convert_coordinates,
    transpose_shape,
    transposeconv_output_dimensions,
)


@pytest.mark.parametrize(
    ("length", "kernel", "stride", "before", "after", "invalid", "expected"),
    [
        (3, 3, 2, 0, 1, 0, 6),
        (3, 3, 2, 1, 1, 0, 5),
        (3, 4, 2, 1, 1, 0, 6),
        (3, 3, 2, 0, 0, 1, 8),
        (2, 2, 3, 0, 0, 2, 7),
        (3, 1, 2, 0, 0, 1, 6),
    ],
)
def test_transposed_lengths_on_each_axis(length, kernel, stride, before, after, invalid, expected):
    across = PadStrideInfo(stride_x=stride, pad_left=before, pad_right=after)
    down = PadStrideInfo(stride_y=stride, pad_top=before, pad_bottom=after)
    assert transposeconv_output_dimensions(length, 1, kernel, 1, across, invalid_right=invalid) == (
        expected,
        1,
    )
    assert transposeconv_output_dimensions(1, length, 1, kernel, down, invalid_bottom=invalid) == (
        1,
        expected,
    )


def test_a_convolution_undoes_the_transposed_length():
    for length, kernel, stride in itertools.product(range(1, 5), repeat=3):
        for padding, invalid in itertools.product(range(kernel), range(stride)):
            info = PadStrideInfo(stride_x=stride, pad_right=padding)
            width, _ = transposeconv_output_dimensions(length, 1, kernel, 1, info, invalid)
            assert divmod(width + padding - kernel, stride) == (length - 1, invalid)


@pytest.mark.parametrize("rank", range(5))
def test_transpose_shape_agrees_with_numpy(rank):
    array = np.empty(range(2, 2 + rank))
    assert transpose_shape(array.shape) == array.T.shape
    for perm in itertools.permutations(range(rank)):
        expected = array.transpose(perm).shape
        assert transpose_shape(array.shape, perm) == expected
        assert transpose_shape(array.shape, [axis - rank for axis in perm]) == expected


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("NHWC", "NCHW", (0, 3, 1, 2)),
        ("NCHW", "NHWC", (0, 2, 3, 1)),
        ("NCHW", "NCHW", (0, 1, 2, 3)),
        (None, "NCHW", (0, 3, 1, 2)),
    ],
)
def test_convert_coordinates(source, target, expected):
    assert convert_coordinates((0, 1, 2, 3), source, target) == expected


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (PadStrideInfo, (0,), "stride_x is 0"),
        (PadStrideInfo, (1, 1, -1), "pad_left is -1"),
        (PadStrideInfo, (1.5,), "integer"),
        (transposeconv_output_dimensions, (0, 1, 1, 1, PadStrideInfo()), "input width 0"),
        (transposeconv_output_dimensions, (3, 3, 3, 3, PadStrideInfo(pad_top=1, pad_bottom=2)), "padding 3"),
        (transposeconv_output_dimensions, (1, 1, 1, 1, PadStrideInfo(), -1), "invalid width -1"),
        (transpose_shape, ((2, 3), (0, 0)), "exactly once"),
        (transpose_shape, ((2, 3), (0, -3)), "exactly once"),
        (transpose_shape, ((2, 3), (0,)), "exactly once"),
        (convert_coordinates, ((1, 2, 3), "NHWC", "NCHW"), "4 axes"),
        (convert_coordinates, ((1, 2, 3, 4), "NHWC", "CHWN"), "CHWN"),
    ],
)
def test_refusals(function, arguments, message):
    with pytest.raises(ShapeError, match=message):
        function(*arguments)
