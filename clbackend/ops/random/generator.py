"""What all operators that draw from a Philox generator share."""

from __future__ import annotations

from collections.abc import Iterator

from clbackend.ir.sizes import Length
from clbackend.ir.state import State
from clbackend.ir.values import Value
from clbackend.kernels.work import Work, launch
from clbackend.ops.operator import Operator

# What ten rounds and a conversion cost a work-item, in the watchdog's steps.
STEPS_PER_BLOCK = 64


class Drawing(Operator):
    """Its first input is a generator. One that is a model's state moves on with each call."""

    def advance(self, generator: Value, count: Length, blocks_each: int = 1) -> Iterator[Work]:
        if isinstance(generator, State):
            yield launch(
                "random/advance",
                1,
                reads={"before": generator},
                writes={"generator": generator},
                scalars={"count": count, "blocks_each": blocks_each},
            )
