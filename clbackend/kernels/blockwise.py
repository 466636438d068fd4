"""The blockwise family: rows of codes times constant 4-bit weights that have a scale for each block."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clbackend.ir.constants import Constant
from clbackend.ir.values import FLOAT32, INT32, UINT8, Array, TensorType, Value, ceil_div
from clbackend.kernels.filtering import padded
from clbackend.kernels.gpu.grid import bounded_launches
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Task, Variant, register
from clbackend.kernels.work import Work, launch

_TILE = 16  # Filters whose words are adjacent.
_WORD = 8  # Weights in a word.
_ROWS_PER_ITEM = 32
_ELEMENTS_AT_ONCE = 2**21  # That the host packs, which bounds its temporary arrays.


@dataclass(frozen=True, eq=False)
class BlockwiseProduct(Task):
    """`y = clamp(codes @ weights.T * row_scales + bias, *bounds)`. The codes are int16, within 255 of 0."""

    family = "blockwise"
    y: Value
    codes: Value
    row_scales: Value
    weights: Value
    bias: Value | None
    bounds: tuple[float, float]

    @property
    def reads(self) -> Sequence[Value]:
        return [self.codes, self.row_scales, self.weights, *filter(None, [self.bias])]

    @property
    def writes(self) -> Sequence[Value]:
        return [self.y]

    @property
    def block_size(self) -> int:
        assert self.weights.quant and self.weights.quant.block_size
        return self.weights.quant.block_size

    @property
    def signature(self) -> str:
        return f"{self.row_scales.size}x{self.weights.type} block={self.block_size}"

    @property
    def multiply_adds(self) -> int:
        return self.row_scales.size * self.weights.size

    def arguments(self) -> dict[str, Any]:
        """Those that both kernels take."""
        (filters, depth), size = self.weights.shape, self.block_size
        reads = {
            "codes": self.codes,
            "row_scales": self.row_scales,
            "words": self._words(),
            "scales": self._scales(),
        }
        sizes = {"rows": self.row_scales.size, "filters": filters, "depth": depth, "blocks": depth // size}
        return {
            "reads": reads | ({"bias": self.bias} if self.bias else {}),
            "writes": {"y": self.y},
            "scalars": {**sizes, "low": self.bounds[0], "high": self.bounds[1]},
            "block_size": size,
            "tile": _TILE,
        }

    def _words(self) -> Value:
        """[tiles, blocks, words of a block, filters of a tile].

        A word's low half holds weights 0, 2, 4 and 6 of its eight, so that equal shifts of both give a pair.
        """
        (filters, depth), size = self.weights.shape, self.block_size
        shape = ceil_div(filters, _TILE), depth // size, ceil_div(size, _WORD), _TILE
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

        return self.weights.derived(TensorType(shape, INT32), ("blockwise words", size), pieces)

    def _scales(self) -> Value:
        """[tiles, blocks, filters of a tile]."""
        quant = self.weights.quant
        assert quant
        filters, blocks = quant.scale.shape

        def pieces() -> Iterator[Array]:
            tiles = padded(quant.scale, 0, _TILE).reshape(-1, _TILE, blocks)
            yield np.ascontiguousarray(tiles.swapaxes(1, 2), FLOAT32)

        described = TensorType((ceil_div(filters, _TILE), blocks, _TILE), FLOAT32)
        return Value(described, Constant(pieces, ("blockwise scales", quant)))


def _cpu(task: BlockwiseProduct, target: Target) -> Iterator[Work]:
    items = ceil_div(task.weights.shape[0], _TILE) * ceil_div(task.row_scales.size, _ROWS_PER_ITEM)
    yield launch("blockwise/cpu", items, **task.arguments(), rows_per_item=_ROWS_PER_ITEM)


def _whole_words(task: BlockwiseProduct, target: Target) -> list[Settings]:
    return [] if task.block_size % _WORD else [{}]


def _portable(task: BlockwiseProduct, target: Target) -> Iterator[Work]:
    return bounded_launches(
        "blockwise/portable", task.y.size, task.weights.shape[1], target, **task.arguments()
    )


register(BlockwiseProduct, Variant("cpu", _cpu, _whole_words, ("cpu",)), Variant("portable", _portable))
