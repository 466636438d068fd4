"""The layout of weights that the family's own kernels read, and the arguments of those."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clbackend.ir.constants import Constant
from clbackend.ir.values import FLOAT32, INT16, INT32, UINT8, Array, TensorType, Value, ceil_div
from clbackend.kernels.blockwise.task import BlockwiseProduct
from clbackend.kernels.cpu.narrow_floats import words_of
from clbackend.kernels.filtering import padded
from clbackend.kernels.work import Work, launch

_ELEMENTS_AT_ONCE = 2**21  # That the host packs, which bounds its temporary arrays.


@dataclass(frozen=True)
class Packing:
    """Words are [tiles, blocks, words of a block, filters of a tile], as lib/nibbles.cl.mako has them."""

    bits: int
    block_size: int
    tile: int
    # What a dot product's weights exceed their values by. Nibbles are then stored so: the low ones of a word
    # are its first four weights. The product takes the excess out, by the sums of its codes.
    excess: int = 0
    scale_form: str = "float"  # Of [tiles, blocks, filters of a tile]. A tile is two vectors.

    @property
    def per_word(self) -> int:
        return 32 // self.bits

    @property
    def block_words(self) -> int:
        return ceil_div(self.block_size, self.per_word)

    @property
    def scale_words(self) -> int:
        """For one block of a tile."""
        return self.tile if self.scale_form == "float" else self.tile // 2


def arguments_for(task: BlockwiseProduct, packing: Packing) -> Generator[Work, None, dict[str, Any]]:
    """For `launch`. The work before it quantizes the rows, and packs weights that are not constant."""
    counts = {"filters": task.filters, "depth_blocks": task.depth // task.block_size}
    reads = {"codes": task.x, "scales": _scales(task, packing)}
    if by_row := task.quantizing_rows(INT16):
        yield by_row
        reads["codes"] = by_row.codes
    elif task.quantizes_blocks:
        by_block = task.quantizing_blocks()
        if not task.codes:
            yield by_block
        reads |= {"codes": by_block.codes, "row_scales": by_block.scales, "corrections": by_block.sums}
    shape = ceil_div(task.filters, packing.tile), counts["depth_blocks"], packing.block_words, packing.tile
    if task.weights.is_constant:
        reads["words"] = _words(task, packing, TensorType(shape, INT32))
    else:
        words = reads["words"] = Value(TensorType(shape, INT32))
        given = {"weights": task.weights}
        yield launch(
            "blockwise/pack",
            words.size,
            reads=given,
            writes={"words": words},
            scalars=counts,
            packing=packing,
        )
    formula = replace(task, epilogue=task.scaled_epilogue(by_row)).formula()
    return {
        "reads": reads | formula.reads,
        "writes": {"y": task.y},
        "scalars": {**counts, "rows": task.rows, "depth": task.depth, **formula.scalars},
        "formula": formula.lines,
        "packing": packing,
    }


def _words(task: BlockwiseProduct, packing: Packing, described: TensorType) -> Value:
    (filters, depth), tile = task.weights.shape, packing.tile
    step = tile * max(_ELEMENTS_AT_ONCE // (tile * depth), 1)

    def in_bytes(by_word: Array) -> Array:
        if packing.bits == 8:
            return by_word
        if packing.excess:
            return np.asarray((by_word[:, :4] & 15 | by_word[:, 4:] << 4) ^ 0x88)
        return np.asarray(by_word[:, [0, 4, 1, 5]] & 15 | by_word[:, [2, 6, 3, 7]] << 4)

    def pieces(data: Array) -> Iterator[Array]:
        for start in range(0, filters, step):
            blocks = data[start : start + step].view(UINT8).reshape(-1, described.shape[1], task.block_size)
            by_word = padded(padded(blocks, 0, tile), 2, packing.per_word).reshape(-1, packing.per_word)
            words = np.ascontiguousarray(in_bytes(by_word)).view(INT32)
            by_filter = words.reshape(-1, tile, described.shape[1] * packing.block_words)
            yield np.ascontiguousarray(by_filter.swapaxes(1, 2)).ravel()

    return task.weights.derived(described, ("blockwise words", task.block_size, tile, packing.excess), pieces)


def _scales(task: BlockwiseProduct, packing: Packing) -> Value:
    quant, tile, form = task.quant, packing.tile, packing.scale_form
    filters, blocks = quant.scale.shape

    def pieces() -> Iterator[Array]:
        yield words_of(padded(quant.scale, 0, tile).reshape(-1, tile, blocks).swapaxes(1, 2), form, tile // 2)

    described = TensorType((ceil_div(filters, tile), blocks, packing.scale_words), FLOAT32)
    return Value(described, Constant(pieces, ("blockwise tiles of scales", quant, tile, form)))
