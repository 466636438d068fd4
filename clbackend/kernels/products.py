"""What every task that sums products of an input and weights has in common."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from clbackend.ir.constants import Constant
from clbackend.ir.sizes import Length
from clbackend.ir.values import FLOAT32, INT16, INT32, Array, DType, TensorType, Value
from clbackend.kernels.epilogue import Producer
from clbackend.kernels.variants import tuning_key
from clbackend.kernels.work import Work


@dataclass(frozen=True, eq=False, kw_only=True)
class Products(Producer):
    """Sums `(x - x_zero) * (weights - weights_zero)` for each filter.

    The sum is the epilogue's `Result`, of type `accumulator`: float32, int32 or int64. The bias is in the
    epilogue. Only the order of elements in `x`, `weights` and `y` matters, not their shapes.
    """

    x: Value
    weights: Value
    filters: Length  # Output channels.
    accumulator: DType
    x_zero: int = 0
    weights_zero: int = 0
    has_nibbles: bool = False  # Whether the weights, which are int8, all fit four bits.
    # Whether every four filters are two that give a first result, and the two that give the second.
    is_paired: bool = False
    may_exceed_halves: bool = False  # Whether even a few products may add up to more than a half holds.
    joins: Sequence[Products] = ()  # The layers whose filters it has side by side.

    @property
    def channels(self) -> Length:
        return self.filters // 2 if self.is_paired else self.filters

    @property
    def sources(self) -> Sequence[Value]:
        return [self.x, self.weights]

    @property
    def is_float(self) -> bool:
        return self.accumulator == FLOAT32

    @property
    def fits_16_bit_pairs(self) -> bool:
        """Whether centred inputs and weights fit 16 bits, and their sums 32."""
        fits_x = self.x.dtype.itemsize == 1 or (self.x.dtype == INT16 and self.x_zero == 0)
        return self.accumulator == INT32 and fits_x and self.weights.dtype.itemsize == 1

    @property
    def types(self) -> str:
        return f"{self.x.dtype}*{self.weights.dtype}>{self.accumulator}"


@dataclass(frozen=True, eq=False, kw_only=True)
class Layer(Products):
    """Rows of `x` times a matrix. Layers that read the same rows can be joined into one."""

    rows: Length
    depth: Length

    @property
    @abstractmethod
    def is_layer(self) -> bool:
        """Whether it is dense rows times one constant matrix. What follows is only for those."""

    def former_keys(self) -> Iterator[str]:
        return map(tuning_key, self.joins)

    @property
    def kind(self) -> tuple[object, ...]:
        """What layers must have in common to be joined, apart from their rows."""
        types = self.x.dtype, self.weights.dtype, self.accumulator, self.has_nibbles
        return self.family, self.depth, self.x_zero, self.weights_zero, *types

    @abstractmethod
    def with_filters_of(self, layers: Sequence[Layer], run: int = 0) -> Layer:
        """With their weights, `stacked`. Its `y` and epilogue are still to be replaced."""

    @abstractmethod
    def as_convolution(self) -> list[Work]:
        """Work that does the same, and ends in a convolution whose window is one pixel. It may be empty."""


def stacked(matrices: Sequence[Value], run: int = 0) -> Value:
    """The rows of constants, one matrix after another; or by turns, a `run` of rows from each."""
    first = matrices[0]
    described = TensorType((sum(it.shape[0] for it in matrices), first.shape[1]), first.dtype)

    def pieces() -> Iterator[Array]:
        if run:
            yield np.stack([it.data.reshape(-1, run * first.shape[1]) for it in matrices], axis=1)
        else:
            yield from (it.data for it in matrices)

    keys = ((it.contents.key, it.shape) for it in matrices if it.contents)
    return Value(described, Constant(pieces, ("stacked", run, first.dtype, *keys)))
