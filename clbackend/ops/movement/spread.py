"""Operators that lay elements over a background: ZEROS_LIKE, DILATE, MATRIX_DIAG and MATRIX_SET_DIAG."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from clbackend.errors import ShapeError
from clbackend.ir.sizes import smaller
from clbackend.ir.values import Shape, TensorType, Value, dense_strides
from clbackend.kernels.copy import Copy, View, fill
from clbackend.kernels.work import Work
from clbackend.ops.helpers.checks import require_same_dtype
from clbackend.ops.helpers.moving import (
    copy_into,
    rearranged,
    require_one_per_axis,
    require_same_quant,
    require_single,
)
from clbackend.ops.helpers.spreading import Spread, spread_into, spread_shape
from clbackend.ops.operator import Operator


class ZerosLike(Operator):
    name = "zeros_like"
    only_moves = True

    def configure(self, x: TensorType) -> TensorType:
        return TensorType(x.shape, x.dtype, None, x.layout)

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        yield fill(View.of(y), 0)


@dataclass(frozen=True)
class Dilate(Operator):
    name = "dilate"
    dilations: Shape

    def configure(self, x: TensorType, padding: TensorType) -> TensorType:
        require_one_per_axis(self.name, "dilations", self.dilations, x)
        require_single(self.name, "the padding value", padding)
        require_same_dtype(self.name, x, padding)
        require_same_quant(self.name, x, padding)
        if any(it < 1 for it in self.dilations):
            raise ShapeError(f"{self.name}: dilations {self.dilations} must be positive")
        return rearranged(self.name, x, spread_shape(x.shape, self._spreads), same_axes=True)

    def lower(self, y: Value, x: Value, padding: Value) -> Iterator[Work]:
        return spread_into(y, x, self._spreads, padding)

    @property
    def _spreads(self) -> list[Spread]:
        return [Spread(step=it) for it in self.dilations]


class MatrixDiag(Operator):
    name = "matrix_diag"

    def configure(self, diagonal: TensorType) -> TensorType:
        if not diagonal.shape:
            raise ShapeError(f"{self.name}: the diagonal must have an axis, not shape ()")
        return rearranged(self.name, diagonal, (*diagonal.shape, diagonal.shape[-1]))

    def lower(self, y: Value, diagonal: Value) -> Iterator[Work]:
        yield fill(View.of(y), 0)
        yield _onto_diagonals(y, diagonal)


class MatrixSetDiag(Operator):
    name = "matrix_set_diag"

    def configure(self, x: TensorType, diagonal: TensorType) -> TensorType:
        require_same_dtype(self.name, x, diagonal)
        require_same_quant(self.name, x, diagonal)
        if len(x.shape) < 2:
            raise ShapeError(f"{self.name}: the input must have rank 2 or more, not shape {x.shape}")
        wanted = (*x.shape[:-2], smaller(*x.shape[-2:]))
        if diagonal.size != math.prod(wanted):
            raise ShapeError(f"{self.name}: the diagonal of {x} has shape {wanted}, not {diagonal.shape}")
        return rearranged(self.name, x, x.shape, same_axes=True)

    def lower(self, y: Value, x: Value, diagonal: Value) -> Iterator[Work]:
        yield copy_into(y, View.of(x))
        yield _onto_diagonals(y, diagonal)


def _onto_diagonals(y: Value, diagonal: Value) -> Copy:
    *batch, rows, columns = y.shape
    shape = math.prod(batch), smaller(rows, columns)
    return Copy(View(diagonal, shape, dense_strides(shape)), View(y, shape, (rows * columns, columns + 1)))
