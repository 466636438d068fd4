"""The arena's layout for each call. One that is made for a capacity serves every length up to it."""

from __future__ import annotations

from collections import deque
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


class Layouts:
    def __init__(self, tenants: Tenants, target: Target) -> None:
        self._tenants, self._target = tenants, target
        self._example = _Layout(tenants.example_bytes, tenants.example_arena)
        self._latest: deque[_Layout] = deque(maxlen=_LAYOUTS_KEPT)

    def arena(self, registers: Registers, parts: int) -> Arena:
        nbytes, lanes = self._needed_bytes(registers), lanes_for(parts, self._target)
        for layout in (*self._latest, self._example):
            if layout.arena.lanes == lanes and self._serves(layout, nbytes):
                return layout.arena
        capacities = self._capacities(nbytes, lanes)
        arena = lay_out(self._tenants.spans, capacities, lanes, self._target)
        self._latest.appendleft(_Layout(capacities, arena))
        return arena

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
        """None for a tenant that only launches without work use."""
        tenants = self._tenants
        is_needed = np.zeros(len(tenants.spans), bool)
        is_needed[tenants.used[(tenants.user_items(registers) > 0)[tenants.users]]] = True
        return np.where(is_needed, np.maximum(tenants.nbytes(registers), 0), 0)

    def _capacities(self, nbytes: Array, lanes: int) -> Array:
        """Each free size gets the room of its class."""
        capacities, free = nbytes.copy(), self._tenants.nbytes.free_positions
        if not self._target.exact_buffers:
            most = self._target.max_allocation // lanes
            sizes, positions = np.unique(nbytes[free], return_inverse=True)
            rooms = [it and max(min(size_class(max(it, _LEAST_CAPACITY)), most), it) for it in sizes.tolist()]
            capacities[free] = np.array(rooms, np.int64)[positions]
        return capacities
