"""How pools and reductions combine many elements into one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from clbackend.ir.sizes import Length, is_free
from clbackend.ir.values import FLOAT32, INT32, INT64, DType


@dataclass(frozen=True)
class Reducer:
    """A constant for `lib/reducer.cl.mako`.

    `operation` is "max", "min", "sum", "squares" (their sum), "product", "arg_max" or "arg_min".
    Integer sums and products wrap in `result`.
    """

    operation: str
    element: DType
    accumulator: DType
    result: DType
    keeps_infinity: bool = False  # Otherwise a float's extreme starts from the farthest finite number.

    @staticmethod
    def of(operation: str, element: DType, count: Length, *, wide: bool = False) -> Reducer:
        """The reducer of up to `count` elements. With `wide`, integers add up in 64 bits."""
        if operation in ("max", "min"):
            return Reducer(operation, element, element, element)
        if operation in ("arg_max", "arg_min"):
            # The least of keys that hold an element's rank above its index: the first best element.
            bits = 8 * element.itemsize + (31 if is_free(count) else (count - 1).bit_length())
            size = next(size for size in (2, 4, 8) if 8 * size >= bits)
            return Reducer(operation, element, np.dtype(f"u{size}"), INT32)
        if element == FLOAT32:
            return Reducer(operation, element, FLOAT32, FLOAT32)
        result = INT64 if wide or element == INT64 else INT32
        return Reducer(operation, element, np.dtype(f"u{result.itemsize}"), result)

    @property
    def finds_index(self) -> bool:
        return self.operation in ("arg_max", "arg_min")

    @property
    def is_idempotent(self) -> bool:
        """Whether taking an element twice is harmless."""
        return self.finds_index or self.operation in ("max", "min")

    def __str__(self) -> str:
        return f"{self.operation} {self.element}>{self.result}"
