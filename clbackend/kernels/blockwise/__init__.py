"""The blockwise family: rows of floats times 4- or 8-bit weights that have a scale for each block."""

from __future__ import annotations

from collections.abc import Iterator

from clbackend.kernels.blockwise import cpu
from clbackend.kernels.blockwise.packing import Packing, arguments_for
from clbackend.kernels.blockwise.task import BlockwiseProduct
from clbackend.kernels.convolution import gpu
from clbackend.kernels.gpu.grid import bounded_launches
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Variant, register
from clbackend.kernels.work import Work

__all__ = ["BlockwiseProduct"]

_PORTABLE_TILE = 16


def _portable(task: BlockwiseProduct, target: Target) -> Iterator[Work]:
    arguments = yield from arguments_for(task, Packing(task.bits, task.block_size, _PORTABLE_TILE))
    yield from bounded_launches("blockwise/portable", task.y.size, task.depth, target, **arguments)


_ON_GPU, _PREFERENCES = gpu.borrowed(BlockwiseProduct.as_convolution)
register(BlockwiseProduct, cpu.VARIANT, *_ON_GPU, Variant("portable", _portable), preferences=_PREFERENCES)
