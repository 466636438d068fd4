"""The blockwise family: rows of floats times 4-bit weights that have a scale for each block."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clbackend.ir.constants import Constant
from clbackend.ir.quant import Quant
from clbackend.ir.values import FLOAT32, INT8, INT16, INT32, UINT8, Array, DType, TensorType, Value, ceil_div
from clbackend.kernels.convolution import Convolution, gpu
from clbackend.kernels.expression import Expression, Result, primitive, results_of, substitute
from clbackend.kernels.filtering import padded
from clbackend.kernels.gpu.grid import bounded_launches
from clbackend.kernels.hybrid import QuantizeRows
from clbackend.kernels.products import Layer, stacked
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant, on_cpu, register
from clbackend.kernels.window import Window
from clbackend.kernels.work import Work, launch

_TILE = 16  # Filters whose words are adjacent.
_WORD = 8  # Weights in a word.
_ROWS_PER_ITEM = 32  # On a CPU.
_ELEMENTS_AT_ONCE = 2**21  # That the host packs, which bounds its temporary arrays.


@dataclass(frozen=True, eq=False, kw_only=True)
class BlockwiseProduct(Layer):
    """`weights` are [filters, depth]. Each row of `x` is multiplied as it is, or as its 8-bit codes."""

    family = "blockwise"
    quantizes_rows: bool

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
    def signature(self) -> str:
        return f"{self.rows}x{self.weights.type} block={self.block_size}" + " floats" * (
            not self.quantizes_rows
        )

    @property
    def multiply_adds(self) -> int:
        return self.rows * self.weights.size

    @property
    def kind(self) -> tuple[object, ...]:
        return *super().kind, self.block_size, self.quantizes_rows

    def with_filters_of(self, layers: Sequence[Layer], run: int = 0) -> BlockwiseProduct:
        weights = stacked([it.weights for it in layers], run)
        scales = stacked([Value.constant(it.weights.quant.scale) for it in layers if it.weights.quant], run)
        weights.type = replace(weights.type, quant=Quant(scales.data, block_size=self.block_size))
        return replace(self, weights=weights, filters=weights.shape[0])

    def as_convolution(self) -> list[Work]:
        if not self.is_layer or self.block_size % _WORD:
            return []
        quantizing = self._quantizing(INT8)
        signed = self.weights.derived(
            TensorType(self.weights.shape, INT8), "bytes", lambda it: [it.astype(INT8)]
        )
        scales = Constant(lambda: [self.quant.scale.astype(FLOAT32)], ("blockwise scales", self.quant))
        convolution = Convolution(
            self.y,
            self._scaled_epilogue(quantizing),
            x=quantizing.codes if quantizing else self.x,
            weights=signed,
            filters=self.filters,
            accumulator=FLOAT32,
            has_nibbles=True,
            is_paired=self.is_paired,
            block_scales=Value(TensorType(self.quant.scale.shape, FLOAT32), scales),
            batch=self.rows,
            rows=Window(1, 1),
            columns=Window(1, 1),
            depth=self.depth,
        )
        return [quantizing, convolution] if quantizing else [convolution]

    def arguments(self) -> Generator[Work, None, dict[str, Any]]:
        """Those of this family's own kernels. Weights that are not constant are packed first."""
        filters, depth, size = self.filters, self.depth, self.block_size
        counts = {"filters": filters, "blocks": depth // size}
        layout = {"block_size": size, "words_per_block": ceil_div(size, _WORD), "tile": _TILE}
        described = TensorType((ceil_div(filters, _TILE), depth // size, ceil_div(size, _WORD), _TILE), INT32)
        if quantizing := self._quantizing(INT16):
            yield quantizing
        if self.weights.is_constant:
            words = self._words(described)
        else:
            words, given = Value(described), {"weights": self.weights}
            yield launch(
                "blockwise/pack",
                words.size,
                reads=given,
                writes={"words": words},
                scalars=counts,
                group=None,
                **layout,
            )
        formula = replace(self, epilogue=self._scaled_epilogue(quantizing)).formula()
        codes = quantizing.codes if quantizing else self.x
        return {
            "reads": {"codes": codes, "words": words, "scales": self._scales(), **formula.reads},
            "writes": {"y": self.y},
            "scalars": {**counts, "rows": self.rows, "depth": depth, **formula.scalars},
            "formula": formula.lines,
            **layout,
        }

    def _quantizing(self, dtype: DType) -> QuantizeRows | None:
        return (
            QuantizeRows.of(self.x, (self.rows, 1), dtype, asymmetric=True) if self.quantizes_rows else None
        )

    def _scaled_epilogue(self, quantizing: QuantizeRows | None) -> Expression:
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

    def _words(self, described: TensorType) -> Value:
        """[tiles, blocks, words of a block, filters of a tile], each as `lib/nibbles.cl.mako` has it."""
        (filters, depth), size, shape = self.weights.shape, self.block_size, described.shape
        step = _TILE * max(_ELEMENTS_AT_ONCE // (_TILE * depth), 1)

        def pieces(data: Array) -> Iterator[Array]:
            for start in range(0, filters, step):
                blocks = data[start : start + step].view(UINT8).reshape(-1, depth // size, size) & 15
                eights = padded(padded(blocks, 0, _TILE), 2, _WORD).reshape(-1, _WORD)
                words = np.ascontiguousarray(eights[:, [0, 4, 1, 5]] | eights[:, [2, 6, 3, 7]] << 4).view(
                    INT32
                )
                yield np.ascontiguousarray(
                    words.reshape(-1, _TILE, shape[1] * shape[2]).swapaxes(1, 2)
                ).ravel()

        return self.weights.derived(described, ("blockwise words", size), pieces)

    def _scales(self) -> Value:
        """[tiles, blocks, filters of a tile]."""
        quant = self.quant
        filters, blocks = quant.scale.shape

        def pieces() -> Iterator[Array]:
            tiles = padded(quant.scale, 0, _TILE).reshape(-1, _TILE, blocks)
            yield np.ascontiguousarray(tiles.swapaxes(1, 2), FLOAT32)

        described = TensorType((ceil_div(filters, _TILE), blocks, _TILE), FLOAT32)
        return Value(described, Constant(pieces, ("blockwise tiles of scales", quant)))


def _cpu(task: BlockwiseProduct, target: Target) -> Iterator[Work]:
    arguments = yield from task.arguments()
    items = ceil_div(task.weights.shape[0], _TILE) * ceil_div(task.rows, _ROWS_PER_ITEM)
    yield launch("blockwise/cpu", items, **arguments, rows_per_item=_ROWS_PER_ITEM, tail=task.filters % _TILE)


def _cpu_settings(task: BlockwiseProduct, target: Target) -> list[Settings]:
    return [] if task.block_size % _WORD else [{}]


def _portable(task: BlockwiseProduct, target: Target) -> Iterator[Work]:
    arguments = yield from task.arguments()
    yield from bounded_launches("blockwise/portable", task.y.size, task.weights.shape[1], target, **arguments)


_ON_GPU, _PREFERENCES = gpu.borrowed(BlockwiseProduct.as_convolution)
register(
    BlockwiseProduct,
    Variant("cpu", _cpu, _cpu_settings, on_cpu),
    *_ON_GPU,
    Variant("portable", _portable),
    preferences=_PREFERENCES,
)
