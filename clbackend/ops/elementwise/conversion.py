"""Conversions between element types. Integers wrap; floats truncate and saturate."""

from __future__ import annotations

import numpy as np

from clbackend.ir.dtypes import integer_range, kind_of, widened
from clbackend.ir.values import BOOL, COMPLEX64, FLOAT32, FLOAT64, UINT64, Array, DType
from clbackend.kernels.expression import Expression, primitive
from clbackend.ops.elementwise.small_floats import SMALL_FLOATS
from clbackend.storable import storable


def as_type(x: Expression, dtype: DType) -> Expression:
    """As in the reference, small floats and complex64 are reached and left through float32."""
    if x.dtype == dtype:
        return x
    if x.dtype in SMALL_FLOATS:
        return as_type(primitive("encoded.from_small", FLOAT32, x, form=SMALL_FLOATS[x.dtype]), dtype)
    if x.dtype == COMPLEX64:
        return as_type(complex_parts(x)[0], dtype)
    if dtype in SMALL_FLOATS:
        return primitive("encoded.to_small", dtype, as_type(x, FLOAT32), form=SMALL_FLOATS[dtype])
    if dtype == COMPLEX64:
        return primitive("encoded.to_complex", COMPLEX64, as_type(x, FLOAT32), 0.0)
    if dtype == FLOAT64:
        return primitive("encoded.to_double", FLOAT64, x, element=x.dtype)
    if x.dtype == FLOAT64 or (x.dtype, dtype) == (FLOAT32, UINT64):
        return primitive("encoded.from_double", dtype, as_type(x, FLOAT64), element=dtype)
    if dtype == BOOL:
        return primitive("logic.is_nonzero", BOOL, x)
    if (x.dtype, dtype) == (UINT64, FLOAT32):
        return primitive("floats.of_unsigned", FLOAT32, x)
    if dtype == FLOAT32:
        return primitive("basic.convert", FLOAT32, x, to="float")
    return primitive("floats.truncate" if x.dtype == FLOAT32 else "integer.narrow", dtype, x, element=dtype)


@storable
def cast_on_host(dtype: DType, x: Array) -> Array:
    """`as_type`, but for a last `astype`."""
    if x.dtype == dtype:
        return x
    stored = widened(x).real
    if stored.dtype.kind != "f" or kind_of(dtype) not in "iu":
        return stored.astype(FLOAT32) if dtype in SMALL_FLOATS else stored
    reals, (least, greatest) = stored.astype(np.float64), integer_range(dtype)
    fits = reals < greatest
    whole = np.maximum(np.where(fits, reals, 0), least).astype(f"{kind_of(dtype)}8")
    return np.where(fits, whole, greatest)


def complex_parts(x: Expression) -> list[Expression]:
    """The real and the imaginary part."""
    return [primitive("encoded.complex_part", FLOAT32, x, bit=bit) for bit in (0, 32)]
