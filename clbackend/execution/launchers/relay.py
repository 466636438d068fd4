"""The launcher for PoCL's CPU device: a whole list of launches as one.

Between two launches PoCL's workers go to sleep and are woken again, which takes as long as a small layer. A
*relay* is one kernel in which each worker runs through a script of the launches; see lib/relay.cl.mako.
It takes the host's addresses in place of buffers, so any number of tensors can be lent to it.
"""

from __future__ import annotations

import struct
from array import array
from collections.abc import Callable, Sequence

import numpy as np

from clbackend.compiler.recipe import Launches
from clbackend.execution.launchers.base import Launcher
from clbackend.execution.launchers.host_ports import LentArrayPort, ViewedPort
from clbackend.execution.plan import Location, Plan, Planner
from clbackend.execution.ports import Port
from clbackend.execution.workspaces import Workspace
from clbackend.finalizers import WeakKeys
from clbackend.ir.values import CACHE_LINE, UINT32, Array, ceil_div
from clbackend.kernels.cpu.scratch import MOST_SCRATCH_BYTES
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.launches import BoundKernel
from clbackend.runtime.opencl.memory import Block
from clbackend.runtime.opencl.programs import Program
from clbackend.runtime.pocl.crew import Crew, address_of
from clbackend.runtime.pocl.host_memory import HostMemory, cache_lines
from clbackend.threads import cached_property

_HEADER_WORDS = 3
_SCRIPT, _ADDRESSES, _COUNTERS, _FIRST_STEP, _END_STEP, _WORKERS = range(6)  # The kernel's arguments.
_long, _int = struct.Struct("Q").pack, struct.Struct("i").pack
_Orders = dict[tuple[range, int], Callable[[], None]]  # Of one plan. They keep what they have timed.


class Relay(Launcher):
    touches_device_memory = True

    def __init__(self, engine: Engine, program: Program, planner: Planner, crew: Crew | None) -> None:
        super().__init__(engine, program, planner)
        recipe, cores = planner.recipe, int(engine.target.compute_units)
        self._kernel = BoundKernel(engine, program, 0)
        self._crew, self._body = crew, crew and program.exported(self._kernel.entry_point.name)
        self._headers = _headers(recipe.launches)
        launches = len(recipe.launches.kernels)
        counters = ((launches * it + 1) * (ceil_div(cores, it) + 1) for it in range(1, cores + 1))
        self._counters = cache_lines(max(counters) * CACHE_LINE)
        self._kernel.set_argument(_COUNTERS, _long(self._counters.address))
        self._addresses = array("Q", [0] * recipe.loans)  # By slot.
        self._enqueued_addresses = array("Q")  # A copy, which no later call changes.
        self._lent_ports = [LentArrayPort(engine, self._addresses, slot) for slot in range(recipe.loans)]
        self._scripts: WeakKeys[Plan, tuple[HostMemory, _Orders]] = WeakKeys()
        self.unbind()

    @property
    def takes_orders(self) -> bool:
        return self._body is not None

    def unbind(self) -> None:
        self._plan: Plan | None = None
        self._buffers: list[object] = []

    def bind(self, plan: Plan, blocks: Sequence[Block | None], moved: bool) -> None:
        if moved or plan.tables:
            own = [block for block in blocks if block]
            self._addresses[len(self._lent_ports) :] = array("Q", map(self._engine.pool.address, own))
            self._buffers = [block.buffer for block in own]
        if plan not in self._scripts:
            self._scripts[plan] = _script_of(plan, self._planner.first_arena_slot, self._headers), {}
        self._plan, (self._script, self._orders) = plan, self._scripts[plan]

    def port(self, location: Location, block: Block | None, workspace: Workspace) -> Port:
        slot, offset, described = location
        if block is None:
            return self._lent_ports[slot].for_type(described)
        memory = (
            workspace.host_view if slot >= self._planner.first_arena_slot else self._engine.pool.host_view
        )
        return ViewedPort(self._engine, described, (block, offset), memory(block))

    def kernels(self, launches: range) -> Sequence[BoundKernel]:
        if self._enqueued_addresses != self._addresses:
            self._enqueued_addresses = self._addresses[:]
        assert self._plan is not None
        self._kernel.resize(self._plan.workers)
        set_argument = self._kernel.set_argument
        set_argument(_WORKERS, _int(self._plan.workers))
        set_argument(_SCRIPT, _long(self._script.address))
        set_argument(_ADDRESSES, _long(self._enqueued_addresses.buffer_info()[0]))
        set_argument(_FIRST_STEP, _int(launches.start))
        set_argument(_END_STEP, _int(launches.stop))
        return (self._kernel,)

    def order(self, launches: range) -> Callable[[], None]:
        """What runs them in the calling thread, until the next `bind`. No command may use their memory."""
        key = launches, self._addresses.buffer_info()[0]
        if key not in self._orders:
            self._orders[key] = self._new_order(*key)
        return self._orders[key]

    def _new_order(self, launches: range, addresses: int) -> Callable[[], None]:
        assert self._plan and self._crew and self._body
        return self._crew.order(
            relay=address_of(self._body),
            script=self._script.address,
            addresses=addresses,
            counters=self._counters.address,
            first_step=launches.start,
            end_step=launches.stop,
            scratch=self._scratch.address,
            workers=min(self._plan.workers, self._crew.size),
            is_short=self._plan.is_short,
        )

    def hidden_memory(self) -> object:
        lent = [port.give_up_buffer() for port in self._lent_ports]
        return lent, self._buffers, self._script, self._enqueued_addresses, self._counters

    @cached_property
    def _scratch(self) -> HostMemory:
        return cache_lines(MOST_SCRATCH_BYTES)


def _script_of(plan: Plan, first_arena_slot: int, headers: Array) -> HostMemory:
    """The batch's layout, two strides for each slot, a header for each launch, and the arguments."""
    arena = plan.arena
    slots = first_arena_slot + len(arena.block_sizes)
    layout = plan.parts, arena.lanes, slots
    head = np.zeros(len(layout) + 2 * slots, UINT32)
    head[: len(layout)] = layout
    if plan.parts > 1:  # Then every input and output is a loan.
        strides = head[len(layout) :].reshape(-1, 2)
        for slot, _, described in plan.locations:
            strides[slot, 0] = described.nbytes // plan.parts
        strides[first_arena_slot:, 1] = [it // arena.lanes for it in arena.block_sizes]
    words = np.concatenate([head, headers, plan.arguments])
    words[head.size + 1 : head.size + headers.size : _HEADER_WORDS] = plan.items
    return HostMemory(words, words.ctypes.data)


def _headers(launches: Launches) -> Array:
    """For each launch: its kernel, room for its count of work-items, and where its arguments start."""
    columns = launches.kernels, launches.kernels * 0, launches.starts + _HEADER_WORDS * len(launches.starts)
    return np.stack(columns, 1).astype(UINT32).ravel()
