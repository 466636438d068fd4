"""The blockwise family: rows of codes times 4-bit weights that have a scale for each block."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clbackend.ir.constants import Constant
from clbackend.ir.sizes import typical
from clbackend.ir.values import FLOAT32, INT32, UINT8, Array, TensorType, Value, ceil_div
from clbackend.kernels.filtering import padded
from clbackend.kernels.gpu.grid import bounded_launches
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Task, Variant, on_cpu, on_gpu, register
from clbackend.kernels.work import Work, launch

_TILE = 16  # Filters whose words are adjacent.
_WORD = 8  # Weights in a word.
_ROWS_PER_ITEM = 32  # On a CPU.
_GPU_HEIGHT = 4  # Rows that share the unpacking.
_ELEMENTS_AT_ONCE = 2**21  # That the host packs, which bounds its temporary arrays.


@dataclass(frozen=True, eq=False)
class BlockwiseProduct(Task):
    """`y = clamp(codes @ weights.T * row_scales + bias, *bounds)`.

    The codes are int16, within 255 of 0; or else floats, which need no scales.
    """

    family = "blockwise"
    y: Value
    codes: Value
    row_scales: Value | None
    weights: Value
    bias: Value | None
    bounds: tuple[float, float]

    @property
    def reads(self) -> Sequence[Value]:
        return [self.codes, self.weights, *filter(None, [self.row_scales, self.bias])]

    @property
    def writes(self) -> Sequence[Value]:
        return [self.y]

    @property
    def rows(self) -> int:
        return self.codes.size // self.weights.shape[1]

    @property
    def block_size(self) -> int:
        assert self.weights.quant and self.weights.quant.block_size
        return self.weights.quant.block_size

    @property
    def signature(self) -> str:
        return f"{self.rows}x{self.weights.type} block={self.block_size}" + " floats" * (not self.row_scales)

    @property
    def multiply_adds(self) -> int:
        return self.rows * self.weights.size

    def arguments(self) -> Generator[Work, None, dict[str, Any]]:
        """Those that every variant takes. Weights that are not constant are packed first."""
        (filters, depth), size = self.weights.shape, self.block_size
        counts = {"filters": filters, "blocks": depth // size}
        layout = {"block_size": size, "words_per_block": ceil_div(size, _WORD), "tile": _TILE}
        described = TensorType((ceil_div(filters, _TILE), depth // size, ceil_div(size, _WORD), _TILE), INT32)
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
        reads = {"codes": self.codes, "words": words, "scales": self._scales()}
        reads |= {"row_scales": self.row_scales} if self.row_scales else {}
        sizes = {**counts, "rows": self.rows, "depth": depth}
        return {
            "reads": reads | ({"bias": self.bias} if self.bias else {}),
            "writes": {"y": self.y},
            "scalars": {**sizes, "low": self.bounds[0], "high": self.bounds[1]},
            **layout,
        }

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
        quant = self.weights.quant
        assert quant
        filters, blocks = quant.scale.shape

        def pieces() -> Iterator[Array]:
            tiles = padded(quant.scale, 0, _TILE).reshape(-1, _TILE, blocks)
            yield np.ascontiguousarray(tiles.swapaxes(1, 2), FLOAT32)

        described = TensorType((ceil_div(filters, _TILE), blocks, _TILE), FLOAT32)
        return Value(described, Constant(pieces, ("blockwise scales", quant)))


def _cpu(task: BlockwiseProduct, target: Target) -> Iterator[Work]:
    arguments = yield from task.arguments()
    items = ceil_div(task.weights.shape[0], _TILE) * ceil_div(task.rows, _ROWS_PER_ITEM)
    yield launch("blockwise/cpu", items, **arguments, rows_per_item=_ROWS_PER_ITEM)


def _cpu_settings(task: BlockwiseProduct, target: Target) -> list[Settings]:
    return [] if task.block_size % _WORD else [{}]


def _gpu(task: BlockwiseProduct, target: Target, height: int, slices: int) -> Iterator[Work]:
    arguments = yield from task.arguments()
    (filters, depth), group = task.weights.shape, _TILE * slices
    row_groups = arguments["scalars"]["row_groups"] = ceil_div(task.rows, height)
    items, steps = ceil_div(filters, _TILE) * row_groups * group, ceil_div(depth, slices) * height
    yield from bounded_launches(
        "blockwise/gpu", items, steps, target, **arguments, group=group, height=height, slices=slices
    )


def _gpu_settings(task: BlockwiseProduct, target: Target) -> list[Settings]:
    """No group has fewer slices than rows, since each row's total is stored by a slice of its own."""
    is_tall = typical(task.rows) > 1
    tiles = [(_GPU_HEIGHT, 4), (_GPU_HEIGHT, 8), (1, 4)] if is_tall else [(1, 8), (1, 4), (1, 16)]
    return [
        {"height": height, "slices": slices}
        for height, slices in tiles
        if _TILE * slices <= target.max_group_size and not task.block_size % _WORD and task.row_scales
    ]


def _portable(task: BlockwiseProduct, target: Target) -> Iterator[Work]:
    arguments = yield from task.arguments()
    yield from bounded_launches("blockwise/portable", task.y.size, task.weights.shape[1], target, **arguments)


register(
    BlockwiseProduct,
    Variant("cpu", _cpu, _cpu_settings, on_cpu),
    Variant("gpu", _gpu, _gpu_settings, on_gpu),
    Variant("portable", _portable),
)
