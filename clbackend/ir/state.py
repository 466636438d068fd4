"""What a model keeps from one call to the next. All its functions share it."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np

from clbackend.ir.sizes import fixed
from clbackend.ir.values import Array, TensorType, Value


@dataclass(eq=False)
class State(Value):
    initial: Array | None = field(default=None, repr=False)  # None means zeros.

    def initial_contents(self) -> Array:
        return (
            np.zeros(self.shape, self.dtype) if self.initial is None else np.require(self.initial, None, "C")
        )


class Variables(dict[tuple[Hashable, ...], State]):
    """By whatever name the importer gives each."""

    def declare(
        self, key: tuple[Hashable, ...], described: TensorType, initial: Array | None = None
    ) -> State:
        """The first use of a variable decides its type, and fixes its lengths."""
        if key not in self:
            self[key] = State(replace(described, shape=fixed(described.shape)), initial=initial)
        return self[key]
