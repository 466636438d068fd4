import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

import clbackend as clb
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.elements import (
    ELEMENT_TYPES,
    assert_same_bits,
    element_types,
    poisoned_like,
    random_elements,
)


def check(context, shape, perm, dtype):
    x = random_elements(shape, dtype)
    expected = x.transpose(perm)
    out = poisoned_like(expected, context)
    assert clb.transpose(clb.tensor(x, context=context), perm, out=out) is out
    assert_same_bits(out, expected)


@pytest.mark.parametrize("target", ["cpu", "gpu"])
@settings(max_examples=25)
@given(data=st.data(), shape=array_shapes(min_dims=0, max_dims=8, max_side=4), dtype=element_types)
def test_any_permutation(target, data, shape, dtype):
    check(context_for(target), shape, data.draw(st.permutations(range(len(shape)))), dtype)


@pytest.mark.parametrize("dtype", ELEMENT_TYPES, ids=str)
def test_every_element_size(dtype):
    check(context_for("cpu"), (2, 37, 67), (0, 2, 1), dtype)


@pytest.mark.parametrize(
    ("shape", "perm"),
    [
        ((2, 2, 1, 1), (0, 2, 3, 1)),  # XNNPACK once lost values here.
        ((2, 3, 2, 3, 2, 3, 2, 3), None),
        ((2, 3, 4), (-1, 0, -2)),
        ((3, 0, 2), (2, 0, 1)),
        ((2, 33, 35, 3), (0, 3, 1, 2)),
        ((2, 3, 33, 35), (0, 2, 3, 1)),
    ],
)
def test_notable_shapes(context, shape, perm):
    check(context, shape, perm, np.int8)


def test_against_the_reference():
    cases = Cases()
    for dtype, quant in [(np.float32, None), (np.uint8, clb.Quant(0.5, 3)), (np.int64, None)]:
        for perm in ([0, 3, 1, 2], [-1, 2, 0, 1]):
            cases.add(
                "TRANSPOSE", [cases.random((2, 5, 7, 3), dtype, quant), cases.constant(perm)], dtype, quant
            )
    cases.check(context_for("cpu"))


def test_layouts_and_quantized_axes_follow_the_data():
    array = random_elements((2, 4, 5, 3), np.int8)
    x = clb.tensor(array, clb.Quant([1, 2, 3], axis=-1), context=context_for("generic"))
    planar = clb.to_layout(x, "NCHW")
    assert (planar.layout, planar.quant) == ("NCHW", clb.Quant([1, 2, 3], axis=1))
    assert_same_bits(planar, array.transpose(0, 3, 1, 2))
    assert_same_bits(clb.to_layout(planar, "NCHW"), array.transpose(0, 3, 1, 2))
    back = clb.to_layout(planar, "NHWC")
    assert (back.layout, back.quant) == ("NHWC", x.quant)
    assert_same_bits(back, array)
    assert clb.transpose(planar).layout is None


@pytest.mark.parametrize("perm", [(0, 1), (0, 1, 1), (0, 1, 3), (0, 1, -4), (0, 1, 2, 3), (0, 1, 2.0), "abc"])
def test_a_wrong_perm_is_refused(perm):
    with pytest.raises(clb.ShapeError, match="transpose: perm"):
        clb.transpose(np.zeros((2, 3, 4)), perm)


@pytest.mark.parametrize(
    ("rank", "layout", "message"), [(4, "CHWN", "'CHWN'"), (4, None, "None"), (3, "NCHW", "rank 4")]
)
def test_a_wrong_layout_is_refused(rank, layout, message):
    with pytest.raises(clb.ShapeError, match=message):
        clb.to_layout(np.zeros((2,) * rank), layout)
