"""Copies that their neighbours read or write through, and the views of views that this rests on."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clbackend.ir.values import INT32, TensorType, Value
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.copy.composition import composed
from clbackend.kernels.strided_map import StridedMap
from tests.compiler.test_passes import Net


@st.composite
def views(draw, size):
    """Of a tensor with so many elements: reshaped, transposed, and sliced with any steps."""
    shape = []
    while (left := size // math.prod(shape)) > 1 and len(shape) < 3:
        shape.append(draw(st.sampled_from([it for it in range(1, left + 1) if left % it == 0])))
    view = View.of(Value(TensorType((*shape, size // math.prod(shape)), INT32)))
    view = view.transpose(draw(st.permutations(range(len(view.shape)))))
    for axis in draw(st.sets(st.integers(0, len(view.shape) - 1), max_size=2)):
        start = draw(st.integers(0, view.shape[axis] - 1))
        view = view.slice(axis, start, None, draw(st.sampled_from([1, 1, 2, -1])))
    return view


def test_a_view_of_a_view_has_the_same_elements():
    outcomes = []

    @settings(max_examples=400)
    @given(st.data())
    def check(data):
        inner = data.draw(views(72))
        outer, numbers = data.draw(views(inner.size)), np.arange(72, dtype=INT32)
        outcomes.append(found := composed(outer, inner))
        if found:
            expected = outer.within(np.ascontiguousarray(inner.within(numbers)))
            np.testing.assert_array_equal(found[0].within(numbers).reshape(expected.shape), expected)

    check()
    assert len(outcomes) / 2 < sum(map(bool, outcomes)) < len(outcomes)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_a_map_reads_slices_and_writes_into_a_concatenation(context, dtype):
    net = Net(dtype)
    x = net.image(2, 5, 3, 50)
    low, high = (net.then("SLICE", x, [0, 0, 0, start], [2, 5, 3, 16]) for start in (1, 32))
    joined = net.then("CONCATENATION", net.image(2, 5, 4, 16), net.then("MUL", low, high), axis=2)
    work = net.work_for(joined, context=context)
    assert [type(it) for it in work] == [Copy, StridedMap]


def test_a_half_turn_joins_its_rotation(context):
    net = Net("float32")
    x, sines, cosines = net.image(3, 2, 64), net.image(3, 1, 64), net.image(3, 1, 64)
    first, second = (net.then("SLICE", x, [0, 0, start], [3, 2, 32]) for start in (0, 32))
    turned = net.then("CONCATENATION", net.then("NEG", second), first, axis=2)
    rotated = net.then("ADD", net.then("MUL", x, cosines), net.then("MUL", turned, sines))
    assert [type(it) for it in net.work_for(rotated, context=context)] == [StridedMap]


def test_copies_stay_where_a_map_would_be_slow_or_their_result_is_wanted():
    net = Net("float32")
    wanted = net.then("SLICE", net.image(4, 40), [0, 1], [4, 32])
    short = net.then("SLICE", net.image(4, 40), [0, 1], [4, 5])
    across = net.then("TRANSPOSE", net.image(32, 32), [1, 0])
    sums = [
        net.then("ADD", x, net.image(*shape))
        for x, shape in [(wanted, (4, 32)), (short, (4, 5)), (across, (32, 32))]
    ]
    assert sum(isinstance(it, Copy) for it in net.work_for(wanted, *sums)) == 3
