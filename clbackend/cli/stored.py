"""Between real numbers and the values that a model's tensors store."""

from __future__ import annotations

import numpy as np

from clbackend.cli.common import CommandError
from clbackend.cli.output import note
from clbackend.fixedpoint import round_half_away
from clbackend.importers.model_file import FileTensor
from clbackend.ir.dtypes import integer_range, is_narrow, kind_of, widened
from clbackend.ir.quant import Quant, scales_of, zero_points_of
from clbackend.ir.values import Array, DType
from clbackend.text import printable


def dtype_of(tensor: FileTensor) -> DType:
    if tensor.dtype is None:
        raise CommandError(f"inputs of type {tensor.type_name} are not supported")
    return tensor.dtype


def real_values(stored: Array, quant: Quant | None) -> Array:
    stored = widened(stored)
    if quant is None:
        return stored
    scales, zero_points = _broadcast(quant, stored.ndim)
    return np.asarray((stored - zero_points) * scales, np.float32)


def from_array(array: Array, tensor: FileTensor) -> Array:
    dtype = dtype_of(tensor)
    if tensor.has_rank and array.ndim == len(tensor.shape) - 1 and tensor.shape[0] == 1:
        array = array[None]
    if array.dtype.newbyteorder("=") == dtype:
        return array.astype(dtype, copy=False)
    if is_narrow(dtype) and array.dtype == np.dtype((np.void, dtype.itemsize)):
        return array.view(dtype)  # All that np.save keeps of a narrow type is its size.
    if array.dtype.kind not in "biuf":
        raise CommandError(f"it holds {array.dtype}")
    if array.dtype.kind == "f" and tensor.quant is not None:
        return quantized(array, tensor)
    return converted(array, dtype)


def converted(array: Array, dtype: DType) -> Array:
    """Floats may round, but no other value may change."""
    with np.errstate(invalid="ignore", over="ignore"):
        result = array.astype(dtype)
    if kind_of(dtype) in "fc":
        fits = np.array_equal(np.isfinite(widened(result)), np.isfinite(array))
    else:
        fits = np.array_equal(widened(result), array)
    if not fits:
        raise CommandError(f"its {array.dtype} values do not all fit")
    return result


def quantized(real: Array, tensor: FileTensor) -> Array:
    if not np.isfinite(real).all():
        raise CommandError("NaN and infinity cannot be quantized")
    dtype = dtype_of(tensor)
    scales, zero_points = _broadcast(tensor.quant or Quant(1), real.ndim)
    stored = round_half_away(real / scales.astype(np.float32)) + zero_points
    least, greatest = integer_range(dtype)
    # A step beyond is usual: 1.0 is 128 steps of 1/128.
    if count := np.count_nonzero((stored < least - 1) | (stored > greatest + 1)):
        note(f"clipped {count} of {real.size} values to the range of '{printable(tensor.name)}'")
    return np.asarray(np.clip(stored, least, greatest), dtype)


def _broadcast(quant: Quant, rank: int) -> tuple[Array, Array]:
    shape = [-1 if axis == quant.axis else 1 for axis in range(rank)]
    return scales_of(quant).reshape(shape), zero_points_of(quant).reshape(shape)
