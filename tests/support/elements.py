"""Arrays of every element size, for operators that only move data."""

import math

import numpy as np
from hypothesis import strategies as st

import clbackend as clb
from clbackend.ir.values import BFLOAT16, FLOAT8_E4M3FN, FLOAT8_E5M2, INT2, INT4, UINT4

NARROW_FLOATS = (BFLOAT16, FLOAT8_E4M3FN, FLOAT8_E5M2)
PACKED_INTEGERS = (INT4, UINT4, INT2)
NARROW_TYPES = (*NARROW_FLOATS, *PACKED_INTEGERS)

# One type for each size from 1 to 8 bytes.
ELEMENT_TYPES = [np.dtype(it) for it in ("i1", "f2", "V3", "f4", "S5", "V6", "V7", "f8")]
element_types = st.sampled_from(ELEMENT_TYPES)


def random_elements(shape, dtype):
    """Random bits, so floats include NaNs with payloads."""
    content = np.random.default_rng(math.prod(shape)).bytes(math.prod(shape) * np.dtype(dtype).itemsize)
    return np.frombuffer(content, dtype).reshape(shape)


def poisoned_like(expected, context):
    """A tensor that differs from `expected` in every bit."""
    inverse = ~np.frombuffer(expected.tobytes(), np.uint8)
    return clb.tensor(
        np.frombuffer(inverse.tobytes(), expected.dtype).reshape(expected.shape), context=context
    )


def assert_same_bits(tensor, expected):
    __tracebackhide__ = True
    actual = tensor.numpy()
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(*(np.frombuffer(it.tobytes(), np.uint8) for it in (actual, expected)))
