"""RANDOM_UNIFORM and RANDOM_STANDARD_NORMAL."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from clbackend.ir.values import FLOAT32, Shape, TensorType, Value, ceil_div
from clbackend.kernels.looping import Looping
from clbackend.kernels.work import Work
from clbackend.ops.helpers.moving import require_lengths
from clbackend.ops.random.generator import STEPS_PER_BLOCK, Drawing


@dataclass(frozen=True)
class RandomFloats(Drawing):
    """Uniform in [0, 1), or standard normal. Each block of the generator gives four numbers."""

    free_options = ("shape",)
    shape: Shape
    is_normal: bool = False

    @property
    def name(self) -> str:
        return "random_standard_normal" if self.is_normal else "random_uniform"

    def configure(self, generator: TensorType) -> TensorType:
        require_lengths(self.name, "shape", self.shape)
        return TensorType(self.shape, FLOAT32)

    def lower(self, y: Value, generator: Value) -> Iterator[Work]:
        blocks = ceil_div(y.size, 4)
        yield Looping(
            "random/floats",
            blocks,
            STEPS_PER_BLOCK,
            {"generator": generator},
            {"y": y},
            {"size": y.size},
            {"is_normal": self.is_normal},
        )
        yield from self.advance(generator, blocks)
