"""FULLY_CONNECTED with 4- or 8-bit weights that have a scale for each block."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from clbackend.errors import UnsupportedError
from clbackend.ir.values import FLOAT32, INT4, INT8, TensorType, Value
from clbackend.kernels.block_codes import QuantizeBlocks
from clbackend.kernels.blockwise import BlockwiseProduct
from clbackend.kernels.expression import Result
from clbackend.kernels.work import Work
from clbackend.ops.helpers.accumulation import add_bias
from clbackend.ops.helpers.checks import require_dtype
from clbackend.ops.helpers.requantize import activate
from clbackend.ops.nn.fully_connected import FullyConnected
from clbackend.ops.operator import Operator

LARGEST_BLOCK = 2**20  # Whose sum still fits an int32.


@dataclass(frozen=True)
class BlockwiseFullyConnected(Operator):
    """With `quantizes_input`, each row of the input is quantized with a zero point, as in LiteRT.

    With `quantizes_blocks` instead, each of its blocks is quantized without one, as in ONNX Runtime.
    """

    name = "fully_connected"
    takes_blocks = True
    first_parameter = 1
    keep_num_dims: bool = False
    activation: str | None = None
    quantizes_input: bool = True
    quantizes_blocks: bool = False

    def configure(self, x: TensorType, weights: TensorType, bias: TensorType | None = None) -> TensorType:
        require_dtype(self.name, "with blockwise weights, the input", x, [FLOAT32])
        require_dtype(
            self.name,
            "the type of blockwise weights",
            weights,
            [INT4] if self.quantizes_input else [INT4, INT8],
        )
        assert weights.quant and weights.quant.block_size
        if weights.quant.block_size > LARGEST_BLOCK:
            raise UnsupportedError(f"{self.name}: a block may hold at most {LARGEST_BLOCK:,} weights")
        plain = FullyConnected(self.keep_num_dims, activation=self.activation)
        return plain.configure(x, TensorType(weights.shape, FLOAT32), bias)

    def lower(self, y: Value, x: Value, weights: Value, bias: Value | None = None) -> Iterator[Work]:
        filters, depth = weights.shape
        epilogue = activate(add_bias(Result(FLOAT32), bias), y.type, self.activation)
        yield BlockwiseProduct(
            y,
            epilogue,
            x=x,
            weights=weights,
            filters=filters,
            accumulator=FLOAT32,
            rows=x.size // depth,
            depth=depth,
            quantizes_rows=self.quantizes_input,
            quantizes_blocks=self.quantizes_blocks,
        )


@dataclass(frozen=True)
class QuantizedBlockSums(Operator):
    """The sum of each block of the last axis, as a product that `quantizes_blocks` sees it."""

    name = "block_sums"
    block_size: int

    def configure(self, x: TensorType) -> TensorType:
        return TensorType((*x.shape[:-1], x.shape[-1] // self.block_size), FLOAT32)

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        yield replace(QuantizeBlocks.of(x, x.shape[-1], self.block_size), sums=y)
