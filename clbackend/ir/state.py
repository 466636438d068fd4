"""What a model keeps from one call to the next. All its functions share it."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from clbackend.ir.sizes import fixed
from clbackend.ir.values import UINT32, Array, TensorType, Value
from clbackend.storable import storable

VariableKey = tuple[int | str, ...]  # The importer's name for a variable, the same in every process.

# The four words of a Philox counter, lowest first, and the two of the key.
GENERATOR_TYPE = TensorType((6,), UINT32)


def seeded(seed: int, seed2: int) -> Array:
    """`seed` is the key, and `seed2` the counter's upper half. If both are 0, the system supplies them."""
    if seed == seed2 == 0:
        seed, seed2 = (int.from_bytes(os.urandom(8), "little") for _ in range(2))
    return np.array([0, seed2 % 2**64, seed % 2**64], "<u8").view(UINT32)


@storable
@dataclass(frozen=True, eq=False)
class Variable:
    key: VariableKey
    type: TensorType
    initial: Array | None = field(default=None, repr=False)  # None means zeros.
    # Of a generator. It is seeded on reaching a device, so that forked processes get different fresh seeds.
    seeds: tuple[int, int] | None = None

    def initial_contents(self) -> Array:
        if self.seeds is not None:
            return seeded(*self.seeds)
        if self.initial is None:
            return np.zeros(self.type.shape, self.type.dtype)
        return np.require(self.initial, None, "C")


@dataclass(eq=False)
class State(Value):
    """A variable, as a tensor of a graph."""

    variable: Variable = field(kw_only=True)


class Variables(dict[VariableKey, State]):
    @staticmethod
    def of(variables: Iterable[Variable]) -> Variables:
        return Variables({it.key: State(it.type, variable=it) for it in variables})

    def declare(self, key: VariableKey, described: TensorType, initial: Array | None = None) -> State:
        """The first use of a variable decides its type, and fixes its lengths."""
        if key not in self:
            self._add(Variable(key, replace(described, shape=fixed(described.shape)), initial))
        return self[key]

    def generator(self, subgraph: int, result: int, seeds: tuple[int, int]) -> State:
        """Operators that are alike still draw apart, so each is known by the tensor that it gives."""
        if (key := ("generator", subgraph, result)) not in self:
            self._add(Variable(key, GENERATOR_TYPE, seeds=seeds))
        return self[key]

    def _add(self, variable: Variable) -> None:
        self[variable.key] = State(variable.type, variable=variable)
