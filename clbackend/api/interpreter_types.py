"""How LiteRT's protocol spells the types that NumPy lacks.

bfloat16 is itself. 8-bit floats are their bits in int8, and 2- and 4-bit integers their values in 8 bits.
"""

from __future__ import annotations

from clbackend.errors import ShapeError
from clbackend.ir.dtypes import integer_range, is_narrow, kind_of
from clbackend.ir.values import BFLOAT16, INT8, UINT8, Array, DType


def protocol_dtype(dtype: DType) -> DType:
    if not is_narrow(dtype) or dtype == BFLOAT16:
        return dtype
    return UINT8 if kind_of(dtype) == "u" else INT8


def to_protocol(array: Array) -> Array:
    return _respelled(array, array.dtype, protocol_dtype(array.dtype))


def from_protocol(array: Array, dtype: DType | None) -> Array:
    return array if dtype is None else _respelled(array, dtype, dtype)


def accepted(owner: str, given: Array, dtype: DType) -> Array | None:
    """`given` in the protocol's spelling of `dtype`; None if it is of another type."""
    found, spelled = given.dtype.newbyteorder("="), protocol_dtype(dtype)
    if found == dtype:
        return to_protocol(given)
    if spelled != dtype and kind_of(dtype) == "f":
        return given.view(spelled) if found in (INT8, UINT8) else None
    if found != spelled:
        return None
    least, greatest = integer_range(dtype)
    if ((given < least) | (given > greatest)).any():
        raise ShapeError(f"{owner}: values of {dtype} must be from {least} to {greatest}")
    return given


def _respelled(array: Array, dtype: DType, wanted: DType) -> Array:
    if array.dtype == wanted or not is_narrow(dtype):
        return array
    return array.view(wanted) if kind_of(dtype) == "f" else array.astype(wanted)
