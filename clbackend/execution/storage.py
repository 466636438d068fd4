"""The device memory behind a plan's values."""

from __future__ import annotations

import hashlib
import weakref
from collections.abc import Iterable

import numpy as np

from clbackend.compiler.recipe import Plan
from clbackend.execution.launchers.relay import Region
from clbackend.ir.values import CACHE_LINE, Array, Value, round_up
from clbackend.kernels.work import State
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.memory import Block, Place, as_bytes


class SharedMemory:
    """What all the plans of one model have in common: its state, and its constants."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.states: dict[State, Block] = {}
        self._constants: dict[bytes, tuple[weakref.ref[Block], int]] = {}  # By a digest of the contents.

    def state(self, state: State) -> Block:
        if state not in self.states:
            self.states[state] = self._engine.pool.allocate_from(initial_contents(state))
        return self.states[state]

    def constants(self, values: Iterable[Value]) -> dict[Value, Place]:
        """Those that no living plan has yet are uploaded together, into as few buffers as will hold them."""
        known = {key: (block, at) for key, (ref, at) in self._constants.items() if (block := ref())}
        keys, missing = {}, {}
        for value in values:
            assert value.data is not None
            contents = as_bytes(np.require(value.data, None, "C"))
            keys[value] = hashlib.sha256(contents.data).digest()
            if keys[value] not in known:
                missing[keys[value]] = contents
        while missing:
            known |= self._upload_some(missing)
        self._constants = {key: (weakref.ref(block), at) for key, (block, at) in known.items()}
        return {value: known[key] for value, key in keys.items()}

    def _upload_some(self, missing: dict[bytes, Array]) -> dict[bytes, Place]:
        target, end = self._engine.target, 0
        offsets: dict[bytes, int] = {}
        room = 0 if target.exact_buffers else min(target.max_allocation, 2**31)
        for key, contents in missing.items():
            start = round_up(end, CACHE_LINE)
            if offsets and start + contents.size > room:
                break
            offsets[key], end = start, start + contents.size
        bundle = np.zeros(end, np.uint8)
        for key, start in offsets.items():
            contents = missing.pop(key)
            bundle[start : start + contents.size] = contents
        block = self._engine.upload(bundle)
        return {key: (block, start) for key, start in offsets.items()}


class Storage:
    """One plan's arena, and its hold on what is shared."""

    def __init__(self, engine: Engine, plan: Plan, shared: SharedMemory) -> None:
        self._plan, self._shared, self._pool = plan, shared, engine.pool
        self._blocks = [engine.pool.allocate(size) for size in plan.arena.block_sizes]
        used = [*(value for step in plan.steps for value in step.action.reads), *plan.schedule.outputs]
        homes = dict.fromkeys(plan.schedule.home(value)[0] for value in used)
        self._constants = shared.constants(home for home in homes if home.data is not None)

    def place(self, value: Value) -> Place:
        home, offset = self._plan.schedule.home(value)
        if isinstance(home, State):
            return self._shared.state(home), offset
        if home in self._constants:
            block, start = self._constants[home]
            return block, start + offset
        index, start = self._plan.arena.places[home]
        return self._blocks[index], start + offset

    def states(self) -> list[Place]:
        schedule = self._plan.schedule
        used = [value for step in self._plan.steps for value in (*step.action.reads, *step.action.writes)]
        homes = dict.fromkeys(schedule.home(value)[0] for value in (*used, *schedule.outputs))
        return [self.place(home) for home in homes if isinstance(home, State)]

    def region(self, value: Value) -> tuple[Region, int]:
        """`place`, for a relay."""
        plan, (block, offset) = self._plan, self.place(value)
        if block not in self._blocks:
            return Region(block), offset
        return Region(
            block, lane_stride=plan.arena.block_sizes[self._blocks.index(block)] // plan.lanes
        ), offset

    def host_views(self, values: Iterable[Value]) -> dict[Value, Array]:
        """For PoCL's CPU device: those of `values` that are in the arena, as arrays in that very memory."""
        arena = {block: self._pool.host_view(block) for block in self._blocks}
        places = {value: self.place(value) for value in values if value.size}
        return {
            value: np.ndarray(value.shape, value.dtype, arena[block], offset)
            for value, (block, offset) in places.items()
            if block in arena
        }


def initial_contents(state: State) -> Array:
    if state.initial is None:
        return np.zeros(state.shape, state.dtype)
    return np.require(state.initial, None, "C")
