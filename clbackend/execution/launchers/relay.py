"""The launcher for PoCL's CPU device: a whole list of launches as one.

Between two launches PoCL's workers go to sleep and are woken again, which takes as long as a small layer. A
*relay* is one kernel in which each worker runs through a script of the launches; see lib/relay.cl.mako.
It takes the host's addresses in place of buffers, so any number of tensors can be lent to it.
"""

from __future__ import annotations

import ctypes
import struct
from array import array
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from clbackend.compiler.recipe import Launches
from clbackend.execution.launchers.base import Launcher
from clbackend.execution.launchers.host_ports import LentArrayPort, ViewedPort
from clbackend.execution.plan import Location, Plan, Planner
from clbackend.execution.ports import CopiedPort, Port
from clbackend.execution.workspaces import Workspace
from clbackend.finalizers import WeakKeys
from clbackend.ir.values import CACHE_LINE, UINT8, UINT32, Array, ceil_div, round_up
from clbackend.kernels.cpu.scratch import MOST_SCRATCH_BYTES
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.launches import BoundKernel
from clbackend.runtime.opencl.memory import Block
from clbackend.runtime.opencl.programs import Program
from clbackend.threads import cached_property

_HEADER_WORDS = 3
_SCRIPT, _ADDRESSES, _COUNTERS, _FIRST_STEP, _END_STEP = range(5)  # The kernel's arguments.
_long, _int = struct.Struct("Q").pack, struct.Struct("i").pack


class _HostMemory(NamedTuple):
    owner: Array
    address: int


class Relay(Launcher):
    touches_device_memory = True

    def __init__(self, engine: Engine, program: Program, planner: Planner) -> None:
        super().__init__(engine, program, planner)
        recipe, self._workers = planner.recipe, int(engine.target.compute_units)
        self._kernel = BoundKernel(engine, program, 0)
        self._kernel.resize(self._workers)
        self._headers = _headers(recipe.launches)
        launches = len(recipe.launches.kernels)
        counters = (
            (launches * it + 1) * (ceil_div(self._workers, it) + 1) for it in range(1, self._workers + 1)
        )
        self._counters = _cache_lines(max(counters))
        self._kernel.set_argument(_COUNTERS, _long(self._counters.address))
        self._addresses = array("Q", [0] * recipe.loans)  # By slot.
        self._enqueued_addresses = array("Q")  # A copy, which no later call changes.
        self._lent_ports = [LentArrayPort(engine, self._addresses, slot) for slot in range(recipe.loans)]
        self._scripts: WeakKeys[Plan, dict[int, _HostMemory]] = WeakKeys()  # By the number of workers.
        self.unbind()

    def unbind(self) -> None:
        self._plan: Plan | None = None
        self._buffers: list[object] = []

    def bind(self, plan: Plan, blocks: Sequence[Block | None], moved: bool) -> None:
        self._ready: range | None = None  # The launches that `_run` runs in the caller.
        if moved or plan.tables:
            own = [block for block in blocks if block]
            self._addresses[len(self._lent_ports) :] = array("Q", map(self._engine.pool.address, own))
            self._buffers = [block.buffer for block in own]
        if plan not in self._scripts:
            self._scripts[plan] = {}
        self._plan, self._plan_scripts = plan, self._scripts[plan]

    def port(self, location: Location, block: Block | None, workspace: Workspace) -> Port:
        slot, offset, described = location
        if block is None:
            return self._lent_ports[slot].for_type(described)
        if slot >= self._planner.first_arena_slot and described.size:
            return ViewedPort(self._engine, described, (block, offset), workspace.host_view(block))
        return CopiedPort(self._engine, described, (block, offset))

    def kernels(self, launches: range) -> Sequence[BoundKernel]:
        if self._enqueued_addresses != self._addresses:
            self._enqueued_addresses = self._addresses[:]
        set_argument = self._kernel.set_argument
        set_argument(_SCRIPT, _long(self._script(self._workers).address))
        set_argument(_ADDRESSES, _long(self._enqueued_addresses.buffer_info()[0]))
        set_argument(_FIRST_STEP, _int(launches.start))
        set_argument(_END_STEP, _int(launches.stop))
        return (self._kernel,)

    def run_in_caller(self, launches: range) -> bool:
        """With this thread as the one worker, a small plan takes less time than waking the others."""
        if launches is not self._ready:
            if not (self._plan and self._plan.suits_caller and (body := self._body)):
                return False
            memory = self._script(1).address, self._addresses.buffer_info()[0], self._counters.address
            pointers = ctypes.c_void_p(self._scratch.address), *map(ctypes.c_uint64, memory)
            self._ready = None  # In case of Ctrl-C between the next two lines.
            self._run = partial(body, 0, *pointers, launches.start, launches.stop)
            self._ready = launches
        self._run()
        return True

    def hidden_memory(self) -> object:
        lent = [port.give_up_buffer() for port in self._lent_ports]
        return lent, self._buffers, self._plan_scripts, self._enqueued_addresses, self._counters

    def _script(self, workers: int) -> _HostMemory:
        if workers not in self._plan_scripts:
            assert self._plan is not None
            words = _script_words(self._plan, self._planner.first_arena_slot, self._headers, workers)
            self._plan_scripts[workers] = _HostMemory(words, words.ctypes.data)
        return self._plan_scripts[workers]

    @cached_property
    def _body(self) -> Callable[..., None] | None:
        binary, (entry_point,) = self._program.binary, self._program.source.entry_points
        return binary.function(entry_point.name) if binary else None

    @cached_property
    def _scratch(self) -> _HostMemory:
        return _cache_lines(MOST_SCRATCH_BYTES // CACHE_LINE)


def _cache_lines(count: int) -> _HostMemory:
    owner = np.zeros((count + 1) * CACHE_LINE, UINT8)
    return _HostMemory(owner, round_up(owner.ctypes.data, CACHE_LINE))


def _script_words(plan: Plan, first_arena_slot: int, headers: Array, workers: int) -> Array:
    """The workers' layout, two strides for each slot, a header for each launch, and the arguments."""
    arena = plan.arena
    slots = first_arena_slot + len(arena.block_sizes)
    layout = workers, plan.parts, arena.lanes, ceil_div(workers, arena.lanes), slots
    head = np.zeros(len(layout) + 2 * slots, UINT32)
    head[: len(layout)] = layout
    if plan.parts > 1:  # Then every input and output is a loan.
        strides = head[len(layout) :].reshape(-1, 2)
        for slot, _, described in plan.locations:
            strides[slot, 0] = described.nbytes // plan.parts
        strides[first_arena_slot:, 1] = [it // arena.lanes for it in arena.block_sizes]
    words = np.concatenate([head, headers, plan.arguments])
    words[head.size + 1 : head.size + headers.size : _HEADER_WORDS] = plan.items
    return words


def _headers(launches: Launches) -> Array:
    """For each launch: its kernel, room for its count of work-items, and where its arguments start."""
    columns = launches.kernels, launches.kernels * 0, launches.starts + _HEADER_WORDS * len(launches.starts)
    return np.stack(columns, 1).astype(UINT32).ravel()
