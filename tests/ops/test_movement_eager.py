"""The eager forms of the operators that only move data, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

import clbackend as clb
from clbackend.ir.values import Value
from clbackend.ops.movement.slice import StridedSlice
from clbackend.ops.operator import Node
from tests.conftest import context_for
from tests.support.reference import assert_matches

X = np.arange(-12, 12, dtype=np.int16).reshape(2, 3, 4)
PADS = [(1, 0), (2, 1), (0, 3)]


def on_device(array=X, quant=None, layout=None):
    return clb.tensor(array, quant, layout, context_for("generic"))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: clb.reshape(x, (-1, 8)), X.reshape(3, 8)),
        (lambda x: clb.squeeze(clb.expand_dims(x, axis=1)), X),
        (lambda x: clb.shape(x, dtype=np.int64), np.array([2, 3, 4], np.int64)),
        (lambda x: clb.pad(x, PADS), np.pad(X, PADS)),
        (lambda x: clb.padv2(x, PADS, -5), np.pad(X, PADS, constant_values=-5)),
        (lambda x: clb.mirror_pad(x, PADS), np.pad(X, PADS, "reflect")),
        (lambda x: clb.concatenation([x, X], axis=1, activation="relu"), np.hstack([X, X]).clip(0)),
        (lambda x: clb.pack([x, -X], axis=-1), np.stack([X, -X], -1)),
        (lambda x: clb.split(x, 2, axis=2)[1], X[..., 2:]),
        (lambda x: clb.split_v(x, [1, 0, -1], axis=1)[2], X[:, 1:]),
        (lambda x: clb.unpack(x, axis=1)[2], X[:, 2]),
        (lambda x: clb.slice(x, [1, 0, 1], [1, -1, 2]), X[1:, :, 1:3]),
        (lambda x: clb.strided_slice(x, [1, 2], [2, 0], strides=[1, -1]), X[1:2, 2:0:-1]),
        (lambda x: clb.reverse_v2(x, axis=(0, 2)), X[::-1, :, ::-1]),
        (lambda x: clb.tile(x, [2, 1, 3]), np.tile(X, [2, 1, 3])),
        (lambda x: clb.tile(x, [2, 0, 3]), np.tile(X, [2, 0, 3])),
        (lambda x: clb.broadcast_to(x, (2, 2, 3, 4)), np.stack([X, X])),
        (lambda x: clb.fill((2, 2), clb.slice(x, [0, 0, 0], [1, 1, 1])), np.full((2, 2), -12, np.int16)),
        (lambda x: clb.pad(clb.slice(x, [0] * 3, [0, 3, 4]), PADS), np.pad(X[:0], PADS)),
    ],
)
def test_against_numpy(function, expected):
    assert_matches(function(on_device()), expected)


def test_mirror_pad_of_many_axes():
    x, paddings = np.arange(72, dtype=np.int16).reshape(2, 3, 2, 3, 2), [(1, 2)] * 5
    assert_matches(clb.mirror_pad(on_device(x), paddings, mode="symmetric"), np.pad(x, paddings, "symmetric"))


def test_depth_moves_follow_the_layout():
    x = np.arange(96, dtype=np.int16).reshape(2, 2, 3, 8)
    spread = clb.depth_to_space(on_device(x.transpose(0, 3, 1, 2), layout="NCHW"), 2)
    assert spread.layout == "NCHW"
    assert_matches(spread, clb.depth_to_space(on_device(x), 2).numpy().transpose(0, 3, 1, 2))
    assert_matches(clb.space_to_depth(spread, 2), x.transpose(0, 3, 1, 2))


def test_padding_is_the_zero_point():
    padded = clb.pad(on_device(X, clb.Quant(0.5, 3)), PADS)
    assert padded.quant == clb.Quant(0.5, 3)
    assert_matches(padded, np.pad(X, PADS, constant_values=3))


@given(st.data())
def test_strided_slice_is_basic_indexing(data):
    index = np.index_exp[data.draw(basic_indices(X.shape, allow_newaxis=True))]
    slices = [it if isinstance(it, slice) else slice(it if isinstance(it, int) else 0, 0) for it in index]

    def mask(flags):
        return sum(flag << bit for bit, flag in enumerate(flags))

    operator = StridedSlice(
        tuple(it.start or 0 for it in slices),
        tuple(it.stop or 0 for it in slices),
        tuple(it.step or 1 for it in slices),
        begin_mask=mask(it.start is None for it in slices),
        end_mask=mask(it.stop is None for it in slices),
        ellipsis_mask=mask(it is ... for it in index),
        new_axis_mask=mask(it is None for it in index),
        shrink_axis_mask=mask(isinstance(it, int) for it in index),
    )
    assert_matches(Node.apply(operator, [Value.constant(X)]).fold()[0], X[index])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: clb.reshape(x, (5, -1)), "24 elements"),
        (lambda x: clb.reshape(x, (-1, -1)), "one -1"),
        (lambda x: clb.reshape(x, (0, -1)), "24 elements"),
        (lambda x: clb.squeeze(x, axis=1), "must have length 1"),
        (lambda x: clb.expand_dims(x, axis=4), "axis 4 is out of range"),
        (lambda x: clb.shape(x, dtype=np.float32), "float32"),
        (lambda x: clb.pad(x, PADS[:2]), "one per axis"),
        (lambda x: clb.pad(x, [(0, -1)] * 3), "negative"),
        (lambda x: clb.padv2(x, PADS, 10**6), "does not fit int16"),
        (lambda x: clb.padv2(x, PADS, X), "one element"),
        (lambda x: clb.padv2(x, PADS, np.float32(1)), "one type"),
        (lambda x: clb.mirror_pad(x, [(2, 0)] * 3), "exceed the 1 elements"),
        (lambda x: clb.mirror_pad(x, PADS, mode="wrap"), "'wrap'"),
        (lambda x: clb.concatenation([]), "at least one"),
        (lambda x: clb.concatenation(x), "list or tuple"),
        (lambda x: clb.concatenation([x, X[:, :2]]), "only in axis 0"),
        (lambda x: clb.concatenation([x, X[0]], axis=2), "only in axis 2"),
        (lambda x: clb.concatenation([clb.tensor(x, clb.Quant(it)) for it in (1, 2)]), "quantized alike"),
        (lambda x: clb.pack([x, X[:1]]), "one shape"),
        (lambda x: clb.split(x, 2, axis=1), "2 equal parts"),
        (lambda x: clb.split(x, 0), "0 equal parts"),
        (lambda x: clb.split_v(x, [3, -1]), "add up to 2"),
        (lambda x: clb.slice(x, [0, 0, 3], [1, 1, 2]), "leave shape"),
        (lambda x: clb.slice(x, [3, 0, 0], [-1, 1, 1]), "leave shape"),
        (lambda x: clb.strided_slice(x, [0], [1], strides=[0]), "must not hold 0"),
        (lambda x: clb.strided_slice(x, [0] * 4, [1] * 4), "4 axes are indexed"),
        (lambda x: clb.strided_slice(x, [2], [3], shrink_axis_mask=1), "index 2 is out of range"),
        (lambda x: clb.strided_slice(x, [0, 0], [1, 1], ellipsis_mask=3), "only one"),
        (lambda x: clb.reverse_v2(x, axis=(2, -1)), "twice"),
        (lambda x: clb.depth_to_space(x, 2), "rank 4"),
        (lambda x: clb.depth_to_space(X[None], 3), "divisible"),
        (lambda x: clb.space_to_depth(X[None], 0), "at least 1"),
        (lambda x: clb.tile(x, [1, 1, -1]), "negative"),
        (lambda x: clb.broadcast_to(x, (2, 6, 4)), "does not broadcast"),
        (lambda x: clb.fill((2**20, 2**20), 1), "32-bit"),
        (lambda x: clb.reshape(clb.tensor(x, clb.Quant([1, 2], axis=0)), -1), "one scale"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(clb.Error, match=message):
        function(on_device())
