"""Blockwise quantization: a scale for each run of elements along the last axis, kept in another tensor."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from flatbuffers.number_types import Int32Flags

from clbackend.errors import ModelError, UnsupportedError
from clbackend.importers.tflite.file import TfliteTensor
from clbackend.importers.tflite.schemas import Table
from clbackend.importers.tflite.source import checked_index, damaged
from clbackend.ir.quant import Quant
from clbackend.ir.values import FLOAT16, Array

# Both formats have this table, but TFLite's bindings predate it.
_SCALES, _ZERO_POINTS, _BLOCK_SIZE, _BLOCK_SHAPE = 4, 6, 8, 10


@dataclass(frozen=True)
class Blocks:
    """What the file says, not yet checked."""

    scales: int  # A tensor's index.
    zero_points: int  # Likewise; writers mean "none" by -1, and by leaving it at 0.
    size: int
    shape: Array | None  # Of a block, where the file has that too.

    @staticmethod
    def read(details: Table) -> Blocks:
        if details is None:
            raise damaged("a tensor's blockwise quantization has no parameters")
        numbers = (details.GetSlot(slot, 0, Int32Flags) for slot in (_SCALES, _ZERO_POINTS, _BLOCK_SIZE))
        scales, zero_points, size = map(int, numbers)
        offset = details.Offset(_BLOCK_SHAPE)
        return Blocks(
            scales, zero_points, size, details.GetVectorAsNumpy(Int32Flags, offset) if offset else None
        )

    def quant_for(self, owner: str, tensor: TfliteTensor, tensors: Sequence[TfliteTensor]) -> Quant:
        if tensor.contents is None or not tensor.shape:
            raise UnsupportedError(f"{owner} has blockwise quantization, so it must be a constant with axes")
        *rows, length = tensor.shape
        if self.size < 1 or length % self.size:
            raise ModelError(f"{owner} has rows of {length}, which blocks of {self.size} do not divide")
        if self.shape is not None and not np.array_equal(self.shape, [*(1 for _ in rows), self.size]):
            raise UnsupportedError(f"{owner} has blockwise quantization along another axis than the last")
        if self.zero_points > 0:
            raise UnsupportedError(f"{owner} has blockwise quantization with zero points")
        scales = tensors[checked_index(owner, "tensor", self.scales, len(tensors))].data
        if scales is None or scales.dtype != FLOAT16:
            raise UnsupportedError(
                f"{owner} has blockwise quantization, whose scales must be float16 constants"
            )
        if scales.size * self.size != (count := math.prod(tensor.shape)):
            raise ModelError(f"{owner} has {count // self.size} blocks, but {scales.size} scales")
        return Quant(scales.reshape(*rows, length // self.size), block_size=self.size)
