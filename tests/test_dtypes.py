import ml_dtypes
import numpy as np
import pytest

import clbackend as clb
from clbackend.ir.dtypes import integer_range, packed, packed_size, unpacked, widened
from clbackend.ir.values import INT2, INT4, INT8, UINT4, UINT64
from tests.support.elements import NARROW_TYPES, PACKED_INTEGERS


@pytest.mark.parametrize("dtype", [*PACKED_INTEGERS, INT8, UINT64], ids=str)
def test_integer_range(dtype):
    assert integer_range(dtype) == (ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max)


@pytest.mark.parametrize(
    ("dtype", "numbers", "stored"),
    [(INT4, [1, -2, -8], [0xE1, 0x08]), (UINT4, [15, 2], [0x2F]), (INT2, [1, -2, 0, -1, -1], [0xC9, 0x03])],
)
def test_the_first_element_is_packed_lowest(dtype, numbers, stored):
    assert packed(np.array(numbers, dtype)).tolist() == stored
    assert packed_size(len(numbers), dtype) == len(stored)
    assert widened(unpacked(np.uint8(stored), dtype))[: len(numbers)].tolist() == numbers


@pytest.mark.parametrize("dtype", NARROW_TYPES, ids=str)
def test_a_tensor_keeps_its_type(dtype):
    array = np.array([[1, 0, 1]], dtype)
    tensor = clb.tensor(array)
    for again in (tensor.numpy(), clb.tensor(tensor.to_pyopencl()).numpy()):
        assert again.dtype == dtype and again.tobytes() == array.tobytes()


@pytest.mark.parametrize("dtype", PACKED_INTEGERS, ids=str)
def test_a_zero_point_must_be_in_range(dtype):
    least, greatest = integer_range(dtype)
    assert clb.tensor(np.zeros(2, dtype), clb.Quant([1, 1], [least, greatest], 0)).quant.axis == 0
    for beyond in (least - 1, greatest + 1):
        with pytest.raises(clb.QuantizationError, match=f"outside {dtype}'s range"):
            clb.tensor(np.zeros(2, dtype), clb.Quant(1, beyond))
