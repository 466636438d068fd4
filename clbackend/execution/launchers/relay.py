"""The launcher for PoCL's CPU device: a whole list of launches as one.

Between two launches PoCL's workers go to sleep and are woken again, which takes as long as a small layer. A
*relay* is one kernel in which each worker runs through a script of the launches; see lib/relay.cl.mako.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from clbackend.compiler.recipe import Recipe
from clbackend.errors import DeviceError
from clbackend.execution.launchers.base import Launcher
from clbackend.execution.launchers.host_ports import LentArrayPort, Loan, ViewedPort
from clbackend.execution.launchers.in_caller import CallerRelay
from clbackend.execution.launchers.script import ScriptWriter
from clbackend.execution.plan import Location, Plan, Planner
from clbackend.execution.ports import CopiedPort, LentPort, Port
from clbackend.execution.workspaces import Workspace
from clbackend.finalizers import WeakKeys
from clbackend.ir.values import INT32, UINT8, TensorType, Value, ceil_div, round_up
from clbackend.kernels.work import Kernel, launch
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.launches import BoundKernel
from clbackend.runtime.opencl.memory import Block
from clbackend.runtime.opencl.programs import Program

MOST_SLOTS = 64
_COUNTER_WORDS = 16  # A cache line each.
_SCRIPT, _COUNTERS, _FIRST_SLOT = range(3)  # The kernel's pointers.


def can_relay(recipe: Recipe) -> bool:
    return bool(recipe.kernels) and all(it.group in (None, 1) for it in recipe.kernels)


def relay_kernel(members: tuple[Kernel, ...], slots: int) -> Kernel:
    words, memory = (Value(TensorType((), dtype)) for dtype in (INT32, UINT8))
    slots = round_up(slots, 4)  # So that recipes which differ little share one program.
    return launch(
        "lib/relay",
        1,
        reads={"script": words},
        writes={"shared": words} | {f"buffer{index}": memory for index in range(slots)},
        scalars={"first_step": 0, "end_step": 0},
        group=1,
        members=members,
        slots=slots,
        counter_words=_COUNTER_WORDS,
    ).kernel


class Relay(Launcher):
    touches_device_memory = True

    def __init__(self, engine: Engine, program: Program, planner: Planner) -> None:
        super().__init__(engine, program, planner)
        (description,) = program.names
        self._slots, self._workers = len(description.outputs) - 1, planner.recipe.target.compute_units
        self._kernel = BoundKernel(engine, program, description)
        self._kernel.resize(self._workers)
        self._steps = range(0)
        self._scripts: WeakKeys[Plan, Block] = WeakKeys()
        self._write_script = ScriptWriter(planner, self._slots)

        # The host's addresses for the loans, and then the workers' counters.
        lanes = range(1, 2 if planner.recipe.schedule.is_whole else self._workers + 1)
        counters = max((len(planner.launches) * it + 1) * (ceil_div(self._workers, it) + 1) for it in lanes)
        words = np.zeros(round_up(2 * self._slots, _COUNTER_WORDS) + counters * _COUNTER_WORDS, INT32)
        self._shared = engine.pool.allocate_from(words)
        memory = engine.pool.host_view(self._shared) if engine.target.shared_memory else words
        addresses = np.ndarray(self._slots, np.uint64, memory).data
        # It stands in for the unused pointers too, since an older pyopencl passes no null.
        for pointer in range(_FIRST_SLOT + self._slots):
            self._kernel.point(pointer, self._shared, 0)
        self._caller = CallerRelay(engine, program, self._write_script, memory)
        self._loans = [
            Loan(self._kernel, _FIRST_SLOT + it, self._shared, addresses, it) for it in range(self._slots)
        ]

    def bind(self, plan: Plan, blocks: Sequence[Block | None], moved: bool) -> None:
        if self._planner.first_arena_slot + len(plan.arena.block_sizes) > self._slots:
            raise DeviceError(
                f"{plan.arena.nbytes:,} bytes of activations need more buffers than can be used"
            )
        if plan not in self._scripts:
            self._scripts[plan] = self._engine.pool.allocate_from(self._write_script(plan, self._workers))
        self._kernel.point(_SCRIPT, self._scripts[plan], 0)
        moved = moved or plan.tables is not None
        self._caller.bind(plan, blocks, moved)
        if moved:
            for slot in range(self._slots):
                block = blocks[slot] if slot < len(blocks) else self._shared
                if block is not None:
                    self._kernel.point(_FIRST_SLOT + slot, block, 0)

    def port(self, location: Location, block: Block | None, workspace: Workspace) -> Port:
        engine, (slot, offset, described) = self._engine, location
        if block is None:
            loan = self._loans[slot]
            return (
                LentArrayPort(engine, described, loan)
                if engine.target.shared_memory
                else LentPort(engine, described, loan.lend_block)
            )
        if engine.target.shared_memory and slot >= self._planner.first_arena_slot and described.size:
            return ViewedPort(engine, described, (block, offset), workspace.host_view(block))
        return CopiedPort(engine, described, (block, offset))

    def kernels(self, launches: range) -> Sequence[BoundKernel]:
        if launches is not self._steps:
            self._steps = range(0)
            for position, step in enumerate((launches.start, launches.stop), 2 * (_FIRST_SLOT + self._slots)):
                self._kernel.set_argument(position, np.int32(step))
            self._steps = launches
        return (self._kernel,)

    def run_in_caller(self, launches: range) -> bool:
        return self._caller.run(launches)
