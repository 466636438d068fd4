"""A whole list of launches as one, for PoCL's CPU device.

Between two launches PoCL's workers go to sleep and are woken again, which takes as long as a small layer. A
relay is one kernel in which each worker runs through a script of the launches; see lib/relay.cl.mako.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence

import numpy as np

from clbackend.kernels.steps import Kernel, Launch, launch
from clbackend.kernels.target import Target
from clbackend.runtime.engine import Engine
from clbackend.runtime.launches import BoundLaunch
from clbackend.runtime.memory import Block
from clbackend.runtime.programs import BuildError
from clbackend.values import INT32, UINT8, Array, TensorType, Value, ceil_div, round_up

log = logging.getLogger("clbackend")

_MOST_BUFFERS = 64
_HEADER_WORDS = 4
_COUNTER_WORDS = 16  # A cache line each.
_TICKETS_PER_WORKER = 32

_Locator = Callable[[Value], tuple[Block | int, int]]


class CannotRelay(Exception):
    """The launches must be enqueued one by one."""


def can_relay(launches: Sequence[Launch]) -> bool:
    return bool(launches) and all(it.kernel.group in (None, 1) for it in launches)


class Relay:
    """Where `place` gives a number for a block, the caller aims the pointer that `open_pointers` names."""

    def __init__(self, engine: Engine, target: Target, launches: Sequence[Launch], place: _Locator) -> None:
        self._engine, self._workers = engine, target.compute_units
        self._positions = {it: position for position, it in enumerate(launches)}
        self._members = tuple(dict.fromkeys(it.kernel for it in launches))
        self._buffers: dict[Block | int, int] = {}
        script = self._script(launches, place)
        if len(self._buffers) > _MOST_BUFFERS:
            raise CannotRelay
        counters = np.zeros((len(launches) + 1) * (self._workers + 1) * _COUNTER_WORDS, INT32)
        self._script_start = counters.size
        self._words = engine.pool.allocate_from(np.concatenate([counters, script]))
        self.open_pointers = {it: 1 + index for it, index in self._buffers.items() if isinstance(it, int)}
        try:
            self.program = engine.programs.get([self._launch(range(0)).kernel], target)
        except BuildError as error:
            log.info("launching kernels one by one, since their relay did not build: %s", error)
            raise CannotRelay from error

    def bind(self, launches: Sequence[Launch]) -> BoundLaunch:
        """One launch that does the work of these, which are consecutive."""
        whole = self._launch(range(self._positions[launches[0]], self._positions[launches[-1]] + 1))
        bound = BoundLaunch(self._engine, self.program, whole)
        spares = [Block(None, 0)] * (len(whole.pointers) - len(self._buffers) - 1)
        for index, block in enumerate([self._words, *self._buffers, *spares]):
            if isinstance(block, Block):
                bound.point(index, block, 0)
        return bound

    def _launch(self, steps: range) -> Launch:
        buffers = round_up(len(self._buffers), 4)  # So that a model's plans share one program.
        return relay_launch(self._members, buffers, self._workers, self._script_start, steps)

    def _script(self, launches: Sequence[Launch], place: _Locator) -> Array:
        """A header for each launch: kernel, items, items per ticket, and where its arguments start."""
        headers, arguments = [], bytearray()
        for it in launches:
            ticket = ceil_div(it.items, self._workers * _TICKETS_PER_WORKER)
            start = _HEADER_WORDS * len(launches) + len(arguments) // 4
            headers.append((self._members.index(it.kernel), it.items, ticket, start))
            for pointer in it.pointers:
                block, offset = place(pointer.value)
                index = self._buffers.setdefault(block, len(self._buffers))
                offset += pointer.offset * pointer.dtype.itemsize
                arguments += np.array([index, offset], np.uint32).tobytes()
            arguments += b"".join(scalar.tobytes() for scalar in it.scalars)
        return np.frombuffer(np.array(headers, INT32).tobytes() + arguments, INT32)


def relay_launch(
    members: tuple[Kernel, ...], buffers: int, workers: int, script_start: int, steps: range
) -> Launch:
    words, memory = (Value(TensorType((), dtype)) for dtype in (INT32, UINT8))
    return launch(
        "lib/relay",
        workers,
        reads={},
        writes={"counters": words} | {f"buffer{index}": memory for index in range(buffers)},
        scalars={
            "first_step": steps.start,
            "end_step": steps.stop,
            "workers": workers,
            "script_start": script_start,
        },
        group=1,
        members=members,
        buffers=buffers,
        counter_words=_COUNTER_WORDS,
    )
