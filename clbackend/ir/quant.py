"""Affine quantization parameters: real = scale * (stored - zero_point)."""

from __future__ import annotations

import hashlib
import operator
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clbackend.errors import QuantizationError
from clbackend.ir.dtypes import integer_range, kind_of
from clbackend.ir.sizes import Length
from clbackend.storable import storable


@storable
@dataclass(frozen=True, init=False, repr=False)
class Quant:
    """A scale and zero point for a whole tensor, or one of each for every index along `axis`.

    Scales are rounded to float32, as model files store them; multipliers derive from the rounded values.
    `scale` and `zero_point` are numbers when `axis` is None, and tuples otherwise.

    With `block_size`, there is a scale for each run of so many elements along the last axis. `scale` is then
    an array in the tensor's shape, but for a last axis that counts blocks, and the zero point is 0.
    """

    scale: Any = field(compare=False)
    zero_point: Any
    axis: int | None
    block_size: int | None
    _scale_key: Hashable  # Stands in for `scale`, since arrays do not compare.

    def __init__(
        self,
        scale: ArrayLike,
        zero_point: ArrayLike = 0,
        axis: int | None = None,
        *,
        block_size: int | None = None,
    ) -> None:
        if block_size is not None:
            self.__dict__.update(_of_blocks(scale, zero_point, axis, block_size))
            return
        scales, zero_points = _checked_scales(scale, axis is not None), _checked_zero_points(zero_point)
        if zero_points.size not in (1, scales.size):
            raise QuantizationError(f"Quant: {scales.size} scales, but {zero_points.size} zero points")
        given: tuple[Any, Any, int | None]
        if axis is None:
            if scales.size != 1:
                raise QuantizationError(f"Quant: {scales.size} scales need axis=, the axis they run along")
            given = (scales.item(), zero_points.item(), None)
        else:
            zero_points = np.broadcast_to(zero_points, scales.size)
            given = (tuple(scales.tolist()), tuple(zero_points.tolist()), _checked_axis(axis))
        self.__dict__.update(zip(("scale", "zero_point", "axis"), given, strict=True))
        self.__dict__.update(block_size=None, _scale_key=given[0])

    def __repr__(self) -> str:
        if self.block_size:
            return f"Quant(scale={self.scale.dtype}{list(self.scale.shape)}, block_size={self.block_size})"
        if self.axis is None:
            return f"Quant(scale={np.float32(self.scale)!s}, zero_point={self.zero_point})"
        scale, zero_point = (
            np.array2string(values, separator=", ", threshold=6, edgeitems=2, max_line_width=200)
            for values in (scales_of(self).astype(np.float32), zero_points_of(self))
        )
        return f"Quant(scale={scale}, zero_point={zero_point}, axis={self.axis})"


def scales_of(quant: Quant) -> NDArray[np.float64]:
    """The scales as a vector; of length 1 for a whole tensor."""
    return np.array(quant.scale, np.float64, ndmin=1)


def zero_points_of(quant: Quant) -> NDArray[np.int64]:
    """The zero points as a vector; of length 1 for a whole tensor."""
    return np.array(quant.zero_point, np.int64, ndmin=1)


def along_axis(quant: Quant, axis: int) -> Quant:
    """The same per-axis parameters, after their axis has moved."""
    return Quant(quant.scale, quant.zero_point, axis)


def fitted(quant: Quant, shape: Sequence[Length], dtype: np.dtype[Any], owner: str) -> Quant:
    """Check `quant` against the tensor that it describes, and make its axis non-negative."""
    if not isinstance(quant, Quant):
        raise QuantizationError(f"{owner}: quantization must be a clb.Quant, not {quant!r}")
    if kind_of(dtype) not in "iu":
        raise QuantizationError(f"{owner}: only integer tensors are quantized, and this one is {dtype}")
    if quant.block_size:
        if shape != (*quant.scale.shape[:-1], quant.scale.shape[-1] * quant.block_size):
            raise QuantizationError(f"{owner}: {quant} does not cover shape {shape}")
        return quant
    least, greatest = integer_range(dtype)
    zero_points = (quant.zero_point,) if quant.axis is None else quant.zero_point
    for zero_point in sorted(set(zero_points)):
        if not least <= zero_point <= greatest:
            raise QuantizationError(
                f"{owner}: zero point {zero_point} is outside {dtype}'s range [{least}, {greatest}]"
            )
    if quant.axis is None:
        return quant
    if not -len(shape) <= quant.axis < len(shape):
        raise QuantizationError(f"{owner}: quantized axis {quant.axis} does not exist in shape {shape}")
    if len(zero_points) != shape[quant.axis]:
        raise QuantizationError(
            f"{owner}: {len(zero_points)} scales for axis {quant.axis}, whose length is {shape[quant.axis]}"
        )
    return quant if quant.axis >= 0 else along_axis(quant, quant.axis + len(shape))


def _of_blocks(scale: ArrayLike, zero_point: ArrayLike, axis: int | None, block_size: int) -> dict[str, Any]:
    """The fields. Files hold these scales as float16, which is kept, and they may have either sign."""
    if not isinstance(block_size, int | np.integer) or block_size < 1:
        raise QuantizationError(f"Quant: block_size {block_size!r} must be a positive integer")
    if not isinstance(scale, np.ndarray) or scale.dtype.kind != "f" or not scale.ndim:
        raise QuantizationError("Quant: the scales of blocks must be an array of floats, with axes")
    if np.any(zero_point) or axis not in (None, -1, scale.ndim - 1):
        raise QuantizationError("Quant: blocks run along the last axis, and their zero point is 0")
    scales = np.array(scale, np.float16 if scale.dtype == np.float16 else np.float32, order="C")
    scales.flags.writeable = False
    key = scales.shape, hashlib.sha256(scales.tobytes()).digest()
    return {
        "scale": scales,
        "zero_point": 0,
        "axis": scales.ndim - 1,
        "block_size": int(block_size),
        "_scale_key": key,
    }


def _vector(name: str, given: ArrayLike) -> NDArray[Any]:
    try:
        values = np.array(given, ndmin=1)
    except ValueError:
        values = np.array([None])
    if values.dtype.kind not in "iuf" or values.ndim != 1 or not values.size:
        raise QuantizationError(f"Quant: {name} must be a number or a sequence of numbers, not {given!r}")
    return values


def _checked_scales(given: ArrayLike, is_per_axis: bool) -> NDArray[np.float32]:
    values = _vector("scale", given)
    with np.errstate(over="ignore", under="ignore"):
        scales = values.astype(np.float32)
    illegal = ~(np.isfinite(scales) & (scales > 0))
    if is_per_axis and scales.size > 1:
        illegal &= ~(scales >= 0)  # Converters give a pruned channel the scale 0, or infinity.
    if illegal.any():
        raise QuantizationError(f"Quant: scale {values[illegal][0]} must be positive and finite in float32")
    return scales


def _checked_zero_points(given: ArrayLike) -> NDArray[np.int64]:
    values = _vector("zero point", given)
    with np.errstate(invalid="ignore"):
        zero_points = values.astype(np.int64)
    if (zero_points != values).any():
        raise QuantizationError(f"Quant: zero point {values[zero_points != values][0]} is not an integer")
    return zero_points


def _checked_axis(axis: int) -> int:
    try:
        return operator.index(axis)
    except TypeError:
        raise QuantizationError(f"Quant: axis {axis!r} is not an integer") from None
