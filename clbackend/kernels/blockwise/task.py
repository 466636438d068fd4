"""The blockwise family's task."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clbackend.ir.constants import Constant
from clbackend.ir.dtypes import bits_of
from clbackend.ir.quant import Quant
from clbackend.ir.sizes import Length
from clbackend.ir.values import FLOAT32, INT8, INT32, Array, DType, TensorType, Value
from clbackend.kernels.block_codes import QuantizeBlocks
from clbackend.kernels.convolution import Convolution
from clbackend.kernels.expression import Expression, Result, primitive, results_of, substitute
from clbackend.kernels.hybrid import QuantizeRows
from clbackend.kernels.products import Layer, stacked
from clbackend.kernels.window import Window
from clbackend.kernels.work import Work


@dataclass(frozen=True, eq=False, kw_only=True)
class BlockwiseProduct(Layer):
    """`weights` are [filters, depth]. `x` is taken as it is, or as 8-bit codes of its rows or blocks."""

    family = "blockwise"
    quantizes_rows: bool
    quantizes_blocks: bool = False
    codes: QuantizeBlocks | None = None  # Of those blocks, if earlier work has made them.

    @property
    def sources(self) -> Sequence[Value]:
        return [*super().sources, *(self.codes.writes if self.codes else ())]

    @property
    def is_layer(self) -> bool:
        return self.weights.is_constant

    @property
    def quant(self) -> Quant:
        assert self.weights.quant
        return self.weights.quant

    @property
    def block_size(self) -> int:
        assert self.quant.block_size
        return self.quant.block_size

    @property
    def bits(self) -> int:
        return bits_of(self.weights.dtype)

    @property
    def signature(self) -> str:
        how = "" if self.quantizes_rows else " codes of blocks" if self.quantizes_blocks else " floats"
        return f"{self.rows}x{self.weights.type} block={self.block_size}{how}"

    @property
    def multiply_adds(self) -> Length:
        return self.rows * self.weights.size

    @property
    def kind(self) -> tuple[object, ...]:
        return *super().kind, self.block_size, self.quantizes_rows, self.quantizes_blocks

    def with_filters_of(self, layers: Sequence[Layer], run: int = 0) -> BlockwiseProduct:
        weights = stacked([it.weights for it in layers], run)
        scales = stacked([Value.constant(it.weights.quant.scale) for it in layers if it.weights.quant], run)
        weights.type = replace(weights.type, quant=Quant(scales.data, block_size=self.block_size))
        return replace(self, weights=weights, filters=weights.shape[0])

    def as_convolution(self) -> list[Work]:
        if not self.is_layer or self.block_size % 8:
            return []
        by_row = self.quantizing_rows(INT8)
        by_block = self.quantizing_blocks() if self.quantizes_blocks else None
        quantizing = by_row or by_block
        signed = self.weights.derived(
            TensorType(self.weights.shape, INT8), "bytes", lambda it: [it.astype(INT8)]
        )
        scales = Constant(lambda: [self.quant.scale.astype(FLOAT32)], ("blockwise scales", self.quant))
        convolution = Convolution(
            self.y,
            self.scaled_epilogue(by_row),
            x=quantizing.codes if quantizing else self.x,
            weights=signed,
            filters=int(self.filters),
            accumulator=FLOAT32,
            has_nibbles=self.bits == 4,
            is_paired=self.is_paired,
            joins=self.joins,
            block_scales=Value(TensorType(self.quant.scale.shape, FLOAT32), scales),
            row_scales=by_block.scales if by_block else None,
            batch=self.rows,
            rows=Window(1, 1),
            columns=Window(1, 1),
            depth=int(self.depth),
        )
        return [quantizing, convolution] if quantizing and not self.codes else [convolution]

    def quantizing_blocks(self) -> QuantizeBlocks:
        """Its sums take out what weights that are stored without a sign exceed their values by."""
        return self.codes or QuantizeBlocks.of(self.x, self.depth, self.block_size, -(2.0 ** (self.bits - 1)))

    def quantizing_rows(self, dtype: DType) -> QuantizeRows | None:
        return (
            QuantizeRows.of(self.x, (self.rows, 1), dtype, asymmetric=True) if self.quantizes_rows else None
        )

    def scaled_epilogue(self, quantizing: QuantizeRows | None) -> Expression:
        """For sums of codes. Those that are bytes still hold their row's zero point."""
        if quantizing is None:
            return self.epilogue
        reals: dict[Expression, Expression] = {}
        for result in results_of(self.epilogue):
            centered: Expression = result
            if quantizing.codes.dtype == INT8:
                excess = primitive("basic.multiply", FLOAT32, quantizing.zeros, self._totals(result))
                centered = primitive("basic.subtract", FLOAT32, result, excess)
            reals[result] = primitive("basic.multiply", FLOAT32, centered, quantizing.scales)
        return substitute(self.epilogue, reals)

    def _totals(self, result: Result) -> Value:
        """The sum of the real weights, for each filter that gives this result."""

        def pieces(weights: Array) -> list[Array]:
            blocks = weights.astype(INT8).reshape(self.filters, -1, self.block_size).sum(2, INT32)
            totals = (blocks * self.quant.scale.astype(np.float64)).sum(1).astype(FLOAT32)
            return [totals.reshape(-1, 2, 2)[:, result.position].ravel() if self.is_paired else totals]

        how = "totals", self.quant, self.is_paired, result.position
        return self.weights.derived(TensorType((self.channels,), FLOAT32), how, pieces)
