"""The state of a Philox generator, and what all operators that draw from one share."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from clbackend.ir.state import State
from clbackend.ir.values import UINT32, Array, TensorType, Value
from clbackend.kernels.work import Work, launch
from clbackend.ops.operator import Operator

# The four words of the counter, lowest first, and the two of the key.
GENERATOR_TYPE = TensorType((6,), UINT32)
# What ten rounds and a conversion cost a work-item, in the watchdog's steps.
STEPS_PER_BLOCK = 64


def seeded(seed: int, seed2: int) -> Array:
    """`seed` is the key, and `seed2` the counter's upper half. If both are 0, the system supplies them."""
    if seed == seed2 == 0:
        seed, seed2 = (int.from_bytes(os.urandom(8), "little") for _ in range(2))
    return np.array([0, seed2 % 2**64, seed % 2**64], "<u8").view(UINT32)


@dataclass(eq=False)
class GeneratorState(State):
    """A model's. It is seeded on reaching a device, so that forked processes get different fresh seeds."""

    type: TensorType = field(default=GENERATOR_TYPE)
    seeds: tuple[int, int] = (0, 0)

    def initial_contents(self) -> Array:
        return seeded(*self.seeds)


class Drawing(Operator):
    """Its first input is a generator. One that is a model's state moves on with each call."""

    def advance(self, generator: Value, count: int, blocks_each: int = 1) -> Iterator[Work]:
        if isinstance(generator, State):
            yield launch(
                "random/advance",
                1,
                reads={"before": generator},
                writes={"generator": generator},
                scalars={"count": count, "blocks_each": blocks_each},
            )
