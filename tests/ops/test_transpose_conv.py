import struct
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import clbackend as clb
from tests.conftest import context_for
from tests.support.reference import assert_matches, run_reference
from tests.support.weighted import KINDS, WeightedCases, window

NAME = "TRANSPOSE_CONV"


def scattered(x, weights, stride, before, size):
    """The definition: input i and tap j add into position i * stride - before + j."""
    y = np.zeros((len(x), *size, len(weights)), x.dtype)
    for i, j in product(np.ndindex(x.shape[1:3]), np.ndindex(weights.shape[1:3])):
        row, column = (i[axis] * stride[axis] - before[axis] + j[axis] for axis in range(2))
        if 0 <= row < size[0] and 0 <= column < size[1]:
            y[:, row, column] += x[:, i[0], i[1]] @ weights[:, j[0], j[1]].T
    return y


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize(
    ("length", "taps", "stride", "padding", "expected"),
    [
        (3, 3, 2, "same", [1, 10, 102, 20, 203, 30]),
        (3, 3, 2, "same", [10, 102, 20, 203, 30]),
        (3, 4, 2, "same", [10, 102, 1020, 203, 2030, 300]),
        (3, 3, 2, "valid", [1, 10, 102, 20, 203, 30, 300, 0]),
        (2, 2, 3, "valid", [1, 10, 0, 2, 20, 0, 0]),
        (3, 1, 2, "same", [1, 0, 2, 0, 3, 0]),
    ],
)
def test_worked_examples_along_both_axes(layout, length, taps, stride, padding, expected):
    for axis in range(2):

        def along(number, axis=axis):
            return (number, 1) if axis == 0 else (1, number)

        shape = clb.shapes.convert_coordinates((1, *along(length), 1), "NHWC", layout)
        x = np.arange(1, length + 1, dtype="f").reshape(shape)
        x = clb.tensor(x, layout=layout, context=context_for("generic"))
        weights = (10 ** np.arange(taps)).astype("f").reshape(1, *along(taps), 1)
        y = clb.transpose_conv(
            x, weights, stride=along(stride), padding=padding, output_shape=along(len(expected))
        )
        assert y.numpy().ravel().tolist() == expected


@pytest.mark.parametrize("kind", KINDS)
def test_matches_the_reference(kind):
    cases = WeightedCases()
    cases.layer(
        NAME, kind, (2, 4, 3, 5), (6, 3, 2, 5), first=[2, 7, 6, 6], **window((2, 2), activation="RELU")
    )
    cases.layer(NAME, kind, (1, 3, 4, 8), (17, 2, 3, 8), first=[1, 10, 6, 17], **window((3, 1), "VALID"))
    cases.layer(NAME, kind, (1, 8, 8, 4), (9, 4, 4, 4), first=[1, 16, 16, 9], bias=False, **window((2, 2)))
    cases.layer(NAME, kind, (1, 2, 1, 3), (2, 7, 5, 3), first=[1, 4, 2, 2], constant=False, **window((2, 2)))
    cases.check(context_for("generic"))


def test_every_target_takes_every_type(context):
    cases = WeightedCases()
    for kind in ("float32", "int8", "uint8", "int16"):
        cases.layer(NAME, kind, (2, 5, 6, 8), (20, 3, 4, 8), first=[2, 9, 18, 20], **window((2, 3)))
    cases.check(context)


def test_stated_bias_type_decides_the_rounding_without_a_bias():
    cases = WeightedCases()
    for bias_type in (np.int32, np.int64):
        options = window((2, 2)) | {"quantized_bias_type": bias_type, "first": [1, 24, 24, 9], "bias": False}
        cases.layer(NAME, "int16", (1, 12, 12, 4), (9, 2, 2, 4), **options)
    cases.check(context_for("generic"))


def test_every_kernel_size_to_ten():
    cases = WeightedCases()
    for taps in product(range(1, 11), repeat=2):
        cases.layer(NAME, "float32", (1, 3, 4, 2), (3, *taps, 2), first=[1, 6, 8, 3], **window((2, 2)))
    cases.check(context_for("generic"))


@st.composite
def axes(draw):
    """Length, taps, stride, padding before and after, and the invalid length."""
    length, taps, stride = (draw(st.integers(1, most)) for most in (5, 6, 4))
    before = draw(st.integers(0, taps - 1))
    return (
        length,
        taps,
        stride,
        before,
        draw(st.integers(0, taps - 1 - before)),
        draw(st.integers(0, stride - 1)),
    )


@settings(max_examples=4)
@given(axes(), axes(), st.integers(1, 20), st.integers(1, 20), st.sampled_from(["NHWC", "NCHW"]))
def test_explicit_padding_matches_numpy(context, vertical, horizontal, channels, filters, layout):
    size, taps, stride, before, after, invalid = map(np.array, zip(vertical, horizontal, strict=True))
    wanted = stride * (size - 1) + taps - before - after + invalid
    rng = np.random.default_rng(0)
    x, weights, bias = (
        rng.standard_normal(shape, "f")
        for shape in ((2, *size, channels), (filters, *taps, channels), filters)
    )
    perm = (0, 3, 1, 2) if layout == "NCHW" else (0, 1, 2, 3)
    expected = np.clip(scattered(x, weights, stride, before, wanted) + bias, 0, 6).transpose(perm)
    y = clb.transpose_conv(
        clb.tensor(x.transpose(perm), layout=layout, context=context),
        weights,
        bias,
        stride=stride,
        padding=np.stack([before, after], 1),
        output_shape=expected.shape,
        activation="relu6",
    )
    assert y.layout == layout
    assert_matches(y.numpy(), expected)


def test_default_sizes():
    x = clb.tensor(np.ones((1, 3, 2, 1), "f"), context=context_for("generic"))
    for padding, size in (("same", (6, 4)), ("valid", (7, 5)), (((1, 0), (1, 1)), (6, 3))):
        assert clb.transpose_conv(x, np.ones((1, 3, 3, 1), "f"), stride=2, padding=padding).shape[1:3] == size


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output_shape": (4, 6)}, "height 4 must be from 5 to 6"),
        ({"output_shape": (6, 7)}, "width 7 must be from 5 to 6"),
        ({"output_shape": (6, 7), "padding": "valid"}, "height 6 must be from 7 to 8"),
        ({"output_shape": (7, 10), "padding": "valid"}, "width 10 must be from 7 to 8"),
        ({"output_shape": (7, 5), "padding": ((1, 1), (1, 1))}, "height 7 must be from 5 to 6"),
        ({"padding": ((2, 1), (0, 0))}, "total padding 3"),
        ({"output_shape": (2, 6, 6, 1)}, "a batch of 1"),
        ({"output_shape": (6,)}, "or the whole shape"),
        ({"output_shape": ()}, "or the whole shape"),
        ({"stride": 0}, "stride"),
        ({"stride": 32767}, "32-bit indices"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(clb.ShapeError, match=f"transpose_conv: .*{message}"):
        clb.transpose_conv(np.ones((1, 3, 3, 1), "f"), np.ones((1, 3, 3, 1), "f"), **{"stride": 2} | options)


@pytest.mark.parametrize(("padding", "size"), [("SAME", 4), ("SAME", 7), ("VALID", 6), ("VALID", 9)])
def test_files_are_refused_where_the_reference_refuses_them(padding, size):
    cases = WeightedCases()
    cases.layer(
        NAME, "float32", (1, 3, 3, 1), (1, 3, 3, 1), first=[1, size, size, 1], **window((2, 2), padding)
    )
    with pytest.raises(RuntimeError):
        run_reference(cases.build(), cases.arrays)
    with pytest.raises(clb.Error, match=f"height {size}"):
        clb.load(cases.build())


def test_mediapipe_operator():
    cases = WeightedCases()
    x, weights, bias = (cases.rng.standard_normal(it, "f") for it in ((1, 3, 4, 2), (3, 2, 3, 2), 3))
    inputs = [cases.given(x), cases.constant(weights), cases.constant(bias)]
    for padding in (1, 2):
        cases.add(
            "Convolution2DTransposeBias", inputs, np.float32, custom_options=struct.pack("<3i", padding, 1, 2)
        )
    expected = [scattered(x, weights, (2, 1), *it) + bias for it in (((0, 1), (6, 4)), ((0, 0), (6, 6)))]
    cases.check(context_for("generic"), expected)
