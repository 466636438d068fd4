"""Where a list of launches has the loans of a call on arrays. Small ones travel in a *parcel* each way."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

from clbackend.execution.ports import Port, StagedPort
from clbackend.execution.workspaces import Workspace
from clbackend.ir.values import CACHE_LINE, Array, round_up
from clbackend.runtime.opencl.commands import Event
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.memory import Block

_MOST_SMALL_BYTES = 256 * 1024  # Copying more on the host takes longer than a command.
_MOST_PARCEL_BYTES = 16 * 2**20


class _Side(NamedTuple):
    """The inputs or the outputs, each by its position among the ports."""

    offsets: dict[int, int]  # Of those in the parcel.
    parcel_bytes: int
    apart: dict[int, int]  # The bytes of those that get a block each.


class Staging:
    """For one plan. Reserve `block_sizes` in a workspace, and then `attach` the ports."""

    def __init__(self, engine: Engine, inputs: Mapping[int, int], outputs: Mapping[int, int]) -> None:
        self._engine = engine
        room = -1 if engine.target.exact_buffers else min(_MOST_PARCEL_BYTES, engine.target.max_allocation)
        self._sides = {"in": _side(inputs, room), "out": _side(outputs, room)}
        self.block_sizes = [size for it in self._sides.values() for size in _block_sizes(it)]
        self._parcels: dict[str, tuple[Block, int, Array]] = {}

    def attach(
        self, inputs: Sequence[Port], outputs: Sequence[Port], workspace: Workspace, first: int
    ) -> None:
        blocks = iter(workspace.blocks[first:])
        for (direction, side), ports in zip(self._sides.items(), (inputs, outputs), strict=True):
            staged = cast(Sequence[StagedPort], ports)
            if side.offsets:
                block, parcel = next(blocks), workspace.parcel(direction, side.parcel_bytes)
                self._parcels[direction] = block, 0, parcel
                for position, offset in side.offsets.items():
                    staged[position].stage((block, offset), parcel)
            for position in side.apart:
                staged[position].stage((next(blocks), 0), None)

    def send(self) -> Event | None:
        return self._engine.write(*self._parcels["in"]) if "in" in self._parcels else None

    def fetch(self) -> Event | None:
        return self._engine.start_reading(*self._parcels["out"]) if "out" in self._parcels else None


def _side(nbytes: Mapping[int, int], room: int) -> _Side:
    offsets, end = {}, 0
    for position, size in nbytes.items():
        if size <= _MOST_SMALL_BYTES and end + size <= room:
            offsets[position], end = end, round_up(end + size, CACHE_LINE)
    if len(offsets) == 1:
        offsets = {}
    return _Side(offsets, end, {at: size for at, size in nbytes.items() if at not in offsets})


def _block_sizes(side: _Side) -> list[int]:
    return [side.parcel_bytes, *side.apart.values()] if side.offsets else list(side.apart.values())
