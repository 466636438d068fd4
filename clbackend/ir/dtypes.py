"""What NumPy cannot tell of the types that `ml_dtypes` adds to it.

bfloat16, the 8-bit floats and the 2- and 4-bit integers mostly have the kind "V". Those integers take a byte
each, in its low bits; the other bits mean nothing, and are written as zeros. Only files pack them.
"""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from clbackend.errors import UnsupportedError
from clbackend.ir.sizes import AnyLength

_NARROW: dict[Any, tuple[str, int]] = {
    ml_dtypes.bfloat16: ("f", 16),
    ml_dtypes.float8_e4m3fn: ("f", 8),
    ml_dtypes.float8_e5m2: ("f", 8),
    ml_dtypes.int4: ("i", 4),
    ml_dtypes.uint4: ("u", 4),
    ml_dtypes.int2: ("i", 2),
}
_C_TYPES = {
    "b1": "uchar",
    "c8": "ulong",
    "f2": "half",
    "f4": "float",
    "f8": "ulong",
    "i1": "char",
    "i2": "short",
    "i4": "int",
    "i8": "long",
    "u1": "uchar",
    "u2": "ushort",
    "u4": "uint",
    "u8": "ulong",
}


def is_narrow(dtype: np.dtype[Any]) -> bool:
    return dtype.type in _NARROW


def ctype(dtype: np.dtype[Any]) -> str:
    """An element's C type in memory."""
    if is_narrow(dtype):
        return "ushort" if dtype.itemsize == 2 else "uchar"
    try:
        return _C_TYPES[dtype.str[1:]]
    except KeyError:
        raise UnsupportedError(f"kernels cannot compute with {dtype}") from None


def kind_of(dtype: np.dtype[Any]) -> str:
    """`dtype.kind`, but "f", "i" or "u" for the narrow types too."""
    return _NARROW[dtype.type][0] if is_narrow(dtype) else dtype.kind


def bits_of(dtype: np.dtype[Any]) -> int:
    return _NARROW[dtype.type][1] if is_narrow(dtype) else 8 * dtype.itemsize


def integer_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    """The least and the greatest value."""
    count = 1 << bits_of(dtype)
    return (-count // 2, count // 2 - 1) if kind_of(dtype) == "i" else (0, count - 1)


def widened(array: NDArray[Any]) -> NDArray[Any]:
    """A narrow type's values, exactly, in float32, int8 or uint8. Other arrays are returned as they are."""
    if not is_narrow(array.dtype):
        return array
    return array.astype({"f": np.float32, "i": np.int8, "u": np.uint8}[kind_of(array.dtype)])


def packed_size(count: AnyLength, dtype: np.dtype[Any]) -> AnyLength:
    """The bytes that `count` elements take in a file."""
    return (count * bits_of(dtype) + 7) // 8


def unpacked(stored: NDArray[np.uint8], dtype: np.dtype[Any]) -> NDArray[Any]:
    """The elements that these bytes of a file hold, lowest bits first, with those that fill the last byte."""
    bits = bits_of(dtype)
    if bits >= 8:
        return stored.view(dtype)
    fields = np.empty((stored.size, 8 // bits), np.uint8)
    for position, field in enumerate(fields.T):
        np.right_shift(stored, position * bits, out=field)
    fields &= (1 << bits) - 1
    return fields.reshape(-1).view(dtype)


def packed(array: NDArray[Any]) -> NDArray[np.uint8]:
    """The bytes that a file holds for an array."""
    bits, stored = bits_of(array.dtype), np.frombuffer(array.tobytes(), np.uint8)
    if bits >= 8:
        return stored
    fields = np.unpackbits(stored[:, None], axis=1, count=bits, bitorder="little")
    return np.packbits(fields, bitorder="little")
