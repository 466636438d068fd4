"""A whole list of launches as one, for PoCL's CPU device.

Between two launches PoCL's workers go to sleep and are woken again, which takes as long as a small layer. A
relay is one kernel in which each worker runs through a script of the launches; see lib/relay.cl.mako.
"""

from __future__ import annotations

import logging
import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from clbackend.ir.values import INT32, UINT8, Array, TensorType, Value, ceil_div, round_up
from clbackend.kernels.target import Target
from clbackend.kernels.work import Kernel, Launch, launch
from clbackend.runtime.opencl.building import BuildError
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.launches import BoundLaunch
from clbackend.runtime.opencl.memory import Block
from clbackend.runtime.opencl.programs import Program

log = logging.getLogger("clbackend")

_MOST_REGIONS = 64
_HEADER_WORDS = 4
_COUNTER_WORDS = 16  # A cache line each.
_TICKETS_PER_WORKER = 32


class Region(NamedTuple):
    """Memory that a script points into. A number stands for a block that each call supplies."""

    block: Block | int
    # Bytes from one part of a batch to the next, and from one lane to the next.
    part_stride: int = 0
    lane_stride: int = 0


class Layout(NamedTuple):
    workers: int = 1
    parts: int = 1
    lanes: int = 1
    team: int = 1  # The most workers that start in one lane.
    counters_end: int = 0


Locator = Callable[[Value], tuple[Region, int]]  # With a byte offset.


class CannotRelay(Exception):
    """The launches must be enqueued one by one."""


def can_relay(launches: Sequence[Launch]) -> bool:
    return bool(launches) and all(it.kernel.group in (None, 1) for it in launches)


class Relay:
    """Runs the launches once for each of `parts`, `lanes` of them at a time.

    `open_pointers` names the pointer that stands for each numbered region. The caller aims those.
    """

    def __init__(
        self,
        engine: Engine,
        target: Target,
        launches: Sequence[Launch],
        locate: Locator,
        parts: int = 1,
        lanes: int = 1,
    ) -> None:
        self._engine, self._workers = engine, target.compute_units
        self._positions = {it: position for position, it in enumerate(launches)}
        self._members = tuple(dict.fromkeys(it.kernel for it in launches))
        self._regions: dict[Region, int] = {}
        script, team = self._script(launches, locate), ceil_div(self._workers, lanes)
        if len(self._regions) > _MOST_REGIONS:
            raise CannotRelay
        self._buffers = round_up(len(self._regions), 4)  # So that a model's plans share one program.
        strides = np.zeros((self._buffers, 2), INT32)
        strides[: len(self._regions)] = [(it.part_stride, it.lane_stride) for it in self._regions]
        counters = np.zeros((len(launches) * lanes + 1) * (team + 1) * _COUNTER_WORDS, INT32)
        addresses = np.zeros(1 + self._buffers, np.uint64)
        words = np.concatenate([counters, addresses.view(INT32), strides.ravel(), script])
        self._words = engine.pool.allocate_from(words)
        if target.shared_memory:
            shared = engine.pool.host_view(self._words)
            addresses = np.ndarray(addresses.shape, addresses.dtype, shared, counters.nbytes)
        self._addresses = addresses.data
        self._layout = Layout(self._workers, parts, lanes, team, counters.size)
        self.open_pointers = {
            it.block: 1 + index for it, index in self._regions.items() if isinstance(it.block, int)
        }
        try:
            self._program = engine.programs.get([self._launch(range(0)).kernel], target)
        except BuildError as error:
            log.info("launching kernels one by one, since their relay did not build: %s", error)
            raise CannotRelay from error

    def bind(self, launches: Sequence[Launch]) -> BoundRelay:
        """One launch that does the work of these, which are consecutive."""
        whole = self._launch(range(self._positions[launches[0]], self._positions[launches[-1]] + 1))
        bound = BoundRelay(self._engine, self._program, whole, self._words, self._addresses)
        for index, region in enumerate(self._regions, 1):
            if isinstance(region.block, Block):
                bound.point(index, region.block, 0)
        return bound

    def _launch(self, steps: range) -> Launch:
        return relay_launch(self._members, self._buffers, steps, self._layout)

    def _script(self, launches: Sequence[Launch], locate: Locator) -> Array:
        """A header for each launch: kernel, items, items per ticket, and where its arguments start."""
        headers, arguments = [], bytearray()
        for it in launches:
            ticket = ceil_div(it.items, self._workers * _TICKETS_PER_WORKER)
            start = _HEADER_WORDS * len(launches) + len(arguments) // 4
            headers.append((self._members.index(it.kernel), it.items, ticket, start))
            for pointer in it.pointers:
                region, offset = locate(pointer.value)
                index = self._regions.setdefault(region, len(self._regions))
                arguments += struct.pack("II", index, offset + pointer.offset * pointer.dtype.itemsize)
            arguments += b"".join(scalar.tobytes() for scalar in it.scalars)
        return np.frombuffer(np.array(headers, INT32).tobytes() + arguments, INT32)


class BoundRelay(BoundLaunch):
    """Its open pointers may be aimed at the host's own memory too, where the device shares that."""

    def __init__(
        self, engine: Engine, program: Program, launch: Launch, words: Block, addresses: memoryview
    ) -> None:
        super().__init__(engine, program, launch)
        # By pointer: 0, or the address that replaces its block. Change one only while the relay is idle.
        self.addresses, self._words = addresses, words
        # The first is the script's. It stands in for the unused too, since an older pyopencl passes no null.
        for pointer in range(len(launch.pointers)):
            self.point(pointer, words, 0)

    def lend_address(self, pointer: int, address: int) -> None:
        self.point(pointer, self._words, 0)
        self.addresses[pointer] = address

    def lend_block(self, pointer: int, block: Block, offset: int) -> None:
        self.point(pointer, block, offset)
        self.addresses[pointer] = 0


def relay_launch(members: tuple[Kernel, ...], buffers: int, steps: range, layout: Layout) -> Launch:
    words, memory = (Value(TensorType((), dtype)) for dtype in (INT32, UINT8))
    return launch(
        "lib/relay",
        layout.workers,
        reads={},
        writes={"counters": words} | {f"buffer{index}": memory for index in range(buffers)},
        scalars={"first_step": steps.start, "end_step": steps.stop, **layout._asdict()},
        group=1,
        members=members,
        buffers=buffers,
        counter_words=_COUNTER_WORDS,
    )
