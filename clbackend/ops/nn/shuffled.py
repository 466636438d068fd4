"""FULLY_CONNECTED with the shuffled weights that TensorFlow's first converter wrote for LSTM cells."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clbackend.errors import QuantizationError, ShapeError
from clbackend.ir.quant import Quant
from clbackend.ir.values import INT16, UINT8, TensorType, Value
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import primitive
from clbackend.kernels.work import Work
from clbackend.ops.helpers import checks
from clbackend.ops.helpers.operands import as_int8, made_dense
from clbackend.ops.nn.fully_connected import FullyConnected, matrix_product
from clbackend.ops.operator import Operator

_TILE_FILTERS, _TILE_DEPTH = 4, 16
_MIDDLE = 128


@dataclass(frozen=True)
class ShuffledFullyConnected(Operator):
    """uint8 to int16. The weights come in tiles of 4 by 16, with their sign bits flipped.

    The second output is the reference's workspace: the input, likewise flipped, in tiles of all its rows.
    """

    name = "fully_connected"
    product: FullyConnected

    def configure(
        self, x: TensorType, weights: TensorType, bias: TensorType | None = None
    ) -> tuple[TensorType, TensorType]:
        checks.require_dtype(self.name, "with shuffled weights, the input", x, (UINT8,))
        y = self.product.configure(x, weights, bias)
        checks.require_dtype(self.name, "with shuffled weights, the result", y, (INT16,))
        for role, tensor, zero_point in (
            ("input", x, _MIDDLE),
            ("weights", weights, _MIDDLE),
            ("result", y, 0),
        ):
            if (given := checks.per_tensor(self.name, role, tensor.quant).zero_point) != zero_point:
                raise QuantizationError(
                    f"{self.name}: with shuffled weights, the zero point of the {role} "
                    f"must be {zero_point}, not {given}"
                )
        if weights.shape[0] % _TILE_FILTERS or weights.shape[1] % _TILE_DEPTH:
            raise ShapeError(
                f"{self.name}: shuffled weights of shape {weights.shape} "
                f"must divide into tiles of {_TILE_FILTERS} by {_TILE_DEPTH}"
            )
        return y, TensorType(x.shape, UINT8)

    def lower(
        self, outputs: tuple[Value, Value], x: Value, weights: Value, bias: Value | None = None
    ) -> Iterator[Work]:
        assert weights.quant
        y, workspace = outputs
        filters, depth = weights.shape
        rows, across = x.size // depth, depth // _TILE_DEPTH
        if y.size:
            signed = yield from as_int8(weights, Quant(weights.quant.scale))
            tiles = View.of(signed).reshape((filters // _TILE_FILTERS, across, _TILE_FILTERS, _TILE_DEPTH))
            ordered = yield from made_dense(tiles.transpose((0, 2, 1, 3)), weights.shape)
            yield from self.product.multiply(matrix_product(rows, filters, depth), y, x, ordered, bias)
        flipped = Value(TensorType((rows, across, _TILE_DEPTH), UINT8))
        flip = primitive("integer.wrapping", UINT8, x, np.uint8(_MIDDLE), operation="add", element=UINT8)
        yield Map(flipped, flip)
        yield Copy(
            View.of(flipped).transpose((1, 0, 2)), View.of(workspace).reshape((across, rows, _TILE_DEPTH))
        )
