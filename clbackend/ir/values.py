"""Tensor types, and the values that operators, graphs and kernels refer to."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from clbackend.ir.constants import Constant
from clbackend.ir.quant import Quant
from clbackend.ir.sizes import AnyLength, Length, volume
from clbackend.storable import storable
from clbackend.threads import cached_property

Array = NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[Length, ...]
StaticShape = tuple[int, ...]

BOOL: DType = np.dtype(np.bool_)
INT8: DType = np.dtype(np.int8)
UINT8: DType = np.dtype(np.uint8)
INT16: DType = np.dtype(np.int16)
UINT16: DType = np.dtype(np.uint16)
INT32: DType = np.dtype(np.int32)
UINT32: DType = np.dtype(np.uint32)
INT64: DType = np.dtype(np.int64)
UINT64: DType = np.dtype(np.uint64)
FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
COMPLEX64: DType = np.dtype(np.complex64)
COMPLEX128: DType = np.dtype(np.complex128)
# The narrow types. NumPy knows neither their kind nor their range; clbackend.ir.dtypes does.
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT8_E4M3FN: DType = np.dtype(ml_dtypes.float8_e4m3fn)
FLOAT8_E5M2: DType = np.dtype(ml_dtypes.float8_e5m2)
INT4: DType = np.dtype(ml_dtypes.int4)
UINT4: DType = np.dtype(ml_dtypes.uint4)
INT2: DType = np.dtype(ml_dtypes.int2)

MAX_RANK = 8
TYPICAL_LENGTH = 64
CACHE_LINE = 64
ALIGNMENT = 16  # Bytes. Every tensor that a kernel sees starts on such a boundary.
# Kernels index with 32-bit integers, and may step a tile past the end before they test.
MAX_TENSOR_BYTES = 2**31 - 2**20
MAX_UNSTORED_BYTES = 2**48  # Of the scores of attention, which no kernel indexes once they are fused.


@storable
@dataclass(frozen=True)
class TensorType:
    """All that is known of a tensor before it has contents. Elements are dense, in row-major order."""

    shape: Shape
    dtype: DType
    quant: Quant | None = None
    layout: str | None = None

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """Kept, since every eager call looks its plan up by types."""
        return hash((self.shape, self.dtype, self.quant, self.layout))

    @cached_property
    def size(self) -> Length:
        return volume(self.shape)

    @cached_property
    def nbytes(self) -> Length:
        return self.size * self.dtype.itemsize

    @cached_property
    def static_nbytes(self) -> int:
        """For a constant, or a tensor of one call."""
        return int(self.size) * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


@dataclass(eq=False)
class Value:
    """One tensor of a graph or a plan. Values compare by identity; `contents` is set for constants."""

    type: TensorType
    contents: Constant | None = field(default=None, repr=False)
    name: str = ""

    @staticmethod
    def constant(data: Array, quant: Quant | None = None, name: str = "") -> Value:
        return Value(TensorType(data.shape, data.dtype, quant), Constant.of(data), name)

    def derived(
        self, described: TensorType, how: Hashable, pieces: Callable[[Array], Iterable[Array]]
    ) -> Value:
        """A constant that follows from this one's data. `how` must name all else that decides its bytes."""
        assert self.contents is not None
        key = self.contents.key, self.dtype, self.shape, described.dtype, how
        return Value(described, Constant(lambda: pieces(self.data), key))

    @property
    def is_constant(self) -> bool:
        return self.contents is not None

    @property
    def data(self) -> Array:
        """A constant's contents. They may be computed at each use."""
        assert self.contents is not None
        return self.contents.array().reshape(self.shape)

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def quant(self) -> Quant | None:
        return self.type.quant

    @property
    def size(self) -> Length:
        return self.type.size


def dense_strides(shape: tuple[AnyLength, ...]) -> tuple[AnyLength, ...]:
    """Row-major strides, in elements."""
    strides: list[AnyLength] = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


def is_batch(shape: Shape, axis: int) -> bool:
    return axis == 0 and len(shape) > 1


def typical_length(shape: Shape, axis: int) -> int:
    """Of a free axis. A batch is likely to stay as it is, and any other length may grow."""
    return max(int(shape[axis]), 1 if is_batch(shape, axis) else TYPICAL_LENGTH)


def ceil_div(numerator: AnyLength, denominator: AnyLength) -> AnyLength:
    return (numerator + denominator - 1) // denominator


def round_up(number: AnyLength, multiple: AnyLength) -> AnyLength:
    return ceil_div(number, multiple) * multiple


def size_class(nbytes: int) -> int:
    """Room that serves `nbytes` for a while as they grow. It wastes under 128 KiB, or under an eighth."""
    power = 1 << (nbytes - 1).bit_length()
    return round_up(nbytes, max(min(power, 128 * 1024), power // 16))
