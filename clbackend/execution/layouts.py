"""The arena's layout for each call. One that is made for a capacity serves every length up to it."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from operator import le
from typing import NamedTuple

import numpy as np

from clbackend.compiler.arena import Arena, lanes_for, lay_out, peak_bytes
from clbackend.compiler.recipe import Tenants
from clbackend.ir.size_programs import Registers
from clbackend.ir.values import Array, size_class
from clbackend.kernels.target import Target

_LEAST_CAPACITY = 4096
_LAYOUTS_KEPT = 8
_SPARE_SHARE, _SPARE_BYTES = 1.25, 4 * 2**20  # A larger layout would make a small call allocate too much.


class _Layout(NamedTuple):
    capacities: Array
    arena: Arena


class _Reach(NamedTuple):
    """The calls that the latest arena is known to serve, as a decoder's next steps are."""

    kind: tuple[int, ...]  # Their parts, and which launches have work.
    least: Sequence[int]  # Of each distinct free size.
    most: Sequence[float]
    arena: Arena


class Layouts:
    def __init__(self, tenants: Tenants, target: Target) -> None:
        self._tenants, self._target = tenants, target
        self._example = _Layout(tenants.example_bytes, tenants.example_arena)
        self._latest: deque[_Layout] = deque(maxlen=_LAYOUTS_KEPT)
        self._reach: _Reach | None = None

    def arena(self, registers: Registers, parts: int) -> Arena:
        tenants, reach = self._tenants, self._reach
        sizes = tenants.nbytes.distinct_values(registers)
        kind = parts, *[it > 0 for it in tenants.user_items.distinct_values(registers)]
        if (
            reach
            and reach.kind == kind
            and all(map(le, reach.least, sizes))
            and all(map(le, sizes, reach.most))
        ):
            return reach.arena
        nbytes = self._needed_bytes(registers)
        capacities, arena = self._layout(nbytes, lanes_for(parts, self._target))
        free, most = tenants.nbytes.free_positions, np.full(len(sizes), np.inf)
        np.minimum.at(
            most, tenants.nbytes.sources, np.where(self._are_needed(registers), capacities, np.inf)[free]
        )
        self._reach = _Reach(kind, sizes, most.tolist(), arena)
        return arena

    def _layout(self, nbytes: Array, lanes: int) -> _Layout:
        for layout in (*self._latest, self._example):
            if layout.arena.lanes == lanes and self._serves(layout, nbytes):
                return layout
        capacities = self._capacities(nbytes, lanes)
        layout = _Layout(capacities, lay_out(self._tenants.spans, capacities, lanes, self._target))
        self._latest.appendleft(layout)
        return layout

    def peak_live_bytes(self, registers: Registers, lanes: int) -> int:
        """Of the largest set of tensors that are live together, which no layout can go below."""
        return peak_bytes(self._tenants.spans, self._needed_bytes(registers)) * lanes

    def _serves(self, layout: _Layout, nbytes: Array) -> bool:
        capacities, arena = layout
        if max(arena.block_sizes, default=0) > self._target.max_allocation or (nbytes > capacities).any():
            return False
        if self._target.exact_buffers:
            return np.array_equal(nbytes, capacities)
        return (
            arena.nbytes <= _SPARE_BYTES
            or arena.nbytes
            <= peak_bytes(self._tenants.spans, nbytes) * arena.lanes * _SPARE_SHARE + _SPARE_BYTES
            or any(np.array_equal(it, capacities) for it in (nbytes, self._capacities(nbytes, arena.lanes)))
        )

    def _needed_bytes(self, registers: Registers) -> Array:
        return np.where(self._are_needed(registers), np.maximum(self._tenants.nbytes(registers), 0), 0)

    def _are_needed(self, registers: Registers) -> Array:
        """False for a tenant that only launches without work use."""
        tenants = self._tenants
        is_needed = np.zeros(len(tenants.spans), bool)
        is_needed[tenants.used[(tenants.user_items(registers) > 0)[tenants.users]]] = True
        return is_needed

    def _capacities(self, nbytes: Array, lanes: int) -> Array:
        """Each free size gets the room of its class."""
        capacities, free = nbytes.copy(), self._tenants.nbytes.free_positions
        if not self._target.exact_buffers:
            most = self._target.max_allocation // lanes
            sizes, positions = np.unique(nbytes[free], return_inverse=True)
            rooms = [it and max(min(size_class(max(it, _LEAST_CAPACITY)), most), it) for it in sizes.tolist()]
            capacities[free] = np.array(rooms, np.int64)[positions]
        return capacities
