"""Plain data comes back as it went, and the bytes can name nothing that is not marked."""

import json
import operator
from functools import partial

import ml_dtypes
import numpy as np
import pytest

from clbackend import Quant
from clbackend.ir.dimensions import Dimensions
from clbackend.ir.values import TensorType
from clbackend.ops.nn.resize_axis import ResizeAxis
from clbackend.storable import NotStorableError, decode, encode


def test_values_keep_their_types():
    described = TensorType((2, 3), np.dtype(ml_dtypes.int4), Quant([0.5, 0.1], 0, axis=0))
    data = [None, True, 2**70, -0.0, float("inf"), "\ud800é", b"\0", (1, [2]), {(1,): frozenset([2])}]
    data += [np.float32(0.1), np.int64(3), np.dtype(ml_dtypes.bfloat16), described]
    again = decode(encode(data))
    assert again == data and repr(again) == repr(data)


def test_arrays_of_any_type_and_order_come_back():
    arrays = [np.arange(6, dtype="u1").reshape(2, 3).T, np.zeros((0, 2)), np.array(1.5, ml_dtypes.bfloat16)]
    for again, array in zip(decode(encode(arrays)), arrays, strict=True):
        np.testing.assert_array_equal(again, array, strict=True)


def test_marked_functions_and_methods_come_back():
    add, side = decode(
        encode([partial(operator.add, 2), partial(ResizeAxis("nearest", scale=2).side, is_upper=False)])
    )
    assert add(3) == 5 and side(2, 4).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("data", [lambda: 0, print, object(), [Dimensions().free(3, 3, 1)], np.array([None])])
def test_anything_else_is_refused(data):
    with pytest.raises(NotStorableError):
        encode(data)


@pytest.mark.parametrize(
    "forged",
    [
        {"function": ["os:getcwd"]},
        {"function": ["clbackend.atomic_files:write_atomically"]},
        {"function": ["clbackend.__main__:main"]},
        {"record": ["pathlib:Path", "."]},
        {"method": ["text", "format"]},
    ],
)
def test_bytes_name_only_what_is_marked(forged):
    text = json.dumps(forged).encode()
    with pytest.raises(KeyError):
        decode(len(text).to_bytes(8, "little") + text)
