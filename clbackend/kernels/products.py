"""What every task that sums products of an input and weights has in common."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from clbackend.ir.values import FLOAT32, INT16, INT32, DType, Value
from clbackend.kernels.epilogue import Producer


@dataclass(frozen=True, eq=False, kw_only=True)
class Products(Producer):
    """Sums `(x - x_zero) * (weights - weights_zero)` for each filter.

    The sum is the epilogue's `Result`, of type `accumulator`: float32, int32 or int64. The bias is in the
    epilogue. Only the order of elements in `x`, `weights` and `y` matters, not their shapes.
    """

    x: Value
    weights: Value
    filters: int  # Output channels.
    accumulator: DType
    x_zero: int
    weights_zero: int
    has_nibbles: bool = False  # Whether the weights, which are int8, all fit four bits.

    @property
    def channels(self) -> int:
        return self.filters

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
