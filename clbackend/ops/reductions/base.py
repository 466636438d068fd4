"""What the operators that reduce any set of axes have in common."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, ClassVar

import numpy as np

from clbackend import arguments
from clbackend.ir.free_elements import Elements, SizeRule
from clbackend.ir.quant import Quant
from clbackend.ir.sizes import Length, known_equal, larger, smaller, volume
from clbackend.ir.values import BOOL, FLOAT32, INT32, INT64, Array, DType, TensorType, Value
from clbackend.kernels.copy import Copy, View, fill
from clbackend.kernels.expression import Expression
from clbackend.kernels.reducer import Reducer
from clbackend.kernels.reduction import Reduce
from clbackend.kernels.work import Number, Work
from clbackend.ops.helpers.checks import QUANTIZED, per_tensor, require_dtype
from clbackend.ops.operator import Operator

_ON_HOST: dict[str, Callable[..., Any]] = {"sum": np.sum, "product": np.prod, "max": np.max, "min": np.min}
OF_SIZES: dict[str, Callable[[Elements], Length]] = {
    "sum": sum,
    "product": math.prod,
    "max": partial(reduce, larger),
    "min": partial(reduce, smaller),
}


@dataclass(frozen=True)
class Folded:
    """A tensor seen as [outer, length, inner], where the middle axis is the one to reduce."""

    x: Value
    outer: Length
    length: Length
    inner: Length

    @staticmethod
    def of(x: Value, first: int, end: int) -> Folded:
        """For the reduction of axes `first` to `end - 1`."""
        return Folded(x, volume(x.shape[:first]), volume(x.shape[first:end]), volume(x.shape[end:]))

    def reduce(self, y: Value, operation: str, epilogue: Expression, *, wide: bool = False) -> Reduce:
        reducer = Reducer.of(operation, self.x.dtype, self.length, wide=wide)
        return Reduce(y, epilogue, self.x, self.outer, self.length, self.inner, reducer)


@dataclass(frozen=True)
class Reduction(Operator):
    """`axes` may repeat and count from the back. None is every axis."""

    dtypes: ClassVar[tuple[DType, ...]] = (FLOAT32, *QUANTIZED, INT32, INT64, BOOL)
    operation: ClassVar[str]
    axes: tuple[int, ...] | None
    keep_dims: bool = False
    out_quant: Quant | None = None

    @abstractmethod
    def result_quant(self, x: TensorType) -> Quant | None:
        """Check `out_quant` and the input's quantization."""

    @abstractmethod
    def of_nothing(self, y: TensorType) -> Number:
        """The stored result where a reduced axis has length 0."""

    @abstractmethod
    def reduce(self, y: Value, source: Folded) -> Work: ...

    def on_host(self, integers: Array, axes: tuple[int, ...]) -> Array:
        """The reduction of plain integers, for shape arithmetic."""
        return np.asarray(_ON_HOST[self.operation](integers, axes))

    def configure(self, x: TensorType) -> TensorType:
        require_dtype(self.name, "the input", x, self.dtypes)
        if x.quant is not None:
            per_tensor(self.name, "the input", x.quant)
        axes = self._axes(len(x.shape))
        shape = tuple(
            1 if axis in axes else length
            for axis, length in enumerate(x.shape)
            if self.keep_dims or axis not in axes
        )
        return TensorType(shape, x.dtype, self.result_quant(x), x.layout if len(shape) == 4 else None)

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        if not x.size:
            yield fill(View.of(y), self.of_nothing(y.type))
            return
        axes = [axis for axis in self._axes(len(x.shape)) if not known_equal(x.shape[axis], 1)]
        first, end = (axes[0], axes[-1] + 1) if axes else (0, 0)
        between = [axis for axis in range(first, end) if axis not in axes]
        if any(not known_equal(x.shape[axis], 1) for axis in between):
            # Move the kept axes that separate the reduced ones in front of them.
            moved = View.of(x).transpose([*range(first), *between, *axes, *range(end, len(x.shape))])
            x, first = Value(TensorType(moved.shape, x.dtype, x.quant)), first + len(between)
            yield Copy(moved, View.of(x))
        yield self.reduce(y, Folded.of(x, first, end))

    def fold(self, y: Value, x: Value) -> Array | None:
        if not x.is_constant or not x.size or x.dtype not in (INT32, INT64, BOOL):
            return None
        return self.on_host(x.data, self._axes(len(x.shape))).astype(y.dtype).reshape(y.shape)

    def size_rule(self, y: Value, x: Value) -> SizeRule | None:
        if self.operation not in OF_SIZES or x.dtype.kind != "i" or y.size != 1 or not x.size:
            return None
        return lambda sizes: [OF_SIZES[self.operation](sizes)]

    def _axes(self, rank: int) -> tuple[int, ...]:
        # The reference ignores the axes of a scalar.
        if self.axes is None or not rank:
            return tuple(range(rank))
        return tuple(sorted({arguments.axis_index(self.name, axis, rank) for axis in self.axes}))
