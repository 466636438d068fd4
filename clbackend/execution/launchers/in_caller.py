"""A relay whose one worker is the calling thread, for plans that take less time than waking the others."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from ctypes import c_void_p
from functools import cached_property

import numpy as np

from clbackend.execution.launchers.script import ScriptWriter
from clbackend.execution.plan import Plan
from clbackend.ir.values import CACHE_LINE, UINT8, Array, round_up
from clbackend.kernels.cpu.scratch import MOST_SCRATCH_BYTES
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.memory import Block
from clbackend.runtime.opencl.programs import Program

# As `Plan.work` counts: what one core does while workers are woken, and while they meet after a step.
_WORK_OF_WAKING, _WORK_OF_MEETING = 1_400_000, 16_000


class CallerRelay:
    """`shared` is the relay's own memory for its loans' addresses and its counters."""

    def __init__(self, engine: Engine, program: Program, write_script: ScriptWriter, shared: Array) -> None:
        self._engine, self._program, self._write_script, self._shared = engine, program, write_script, shared
        self._scripts: weakref.WeakKeyDictionary[Plan, Array] = weakref.WeakKeyDictionary()
        self._arguments: tuple[object, ...] = ()

    def bind(self, plan: Plan, blocks: Sequence[Block | None]) -> None:
        self._arguments = ()
        spared = plan.work - plan.work // max(self._engine.target.compute_units, 2)
        is_small = spared <= _WORK_OF_WAKING + _WORK_OF_MEETING * np.count_nonzero(plan.items)
        if not (is_small and self._engine.target.shared_memory and self._body):
            return
        if (script := self._scripts.get(plan)) is None:
            script = self._scripts[plan] = self._write_script(plan, 1)
        addresses = [
            round_up(self._scratch.ctypes.data, CACHE_LINE),
            script.ctypes.data,
            self._shared.ctypes.data,
            *(self._engine.pool.address(it) if it else 0 for it in blocks),
            *(0 for _ in range(len(blocks), self._write_script.slots)),
        ]
        self._arguments = 0, *map(c_void_p, addresses[: 3 + self._write_script.slots])

    def run(self, launches: range) -> bool:
        """False if the bound plan is one for the workers."""
        if self._arguments and self._body:
            self._body(*self._arguments, launches.start, launches.stop)
        return bool(self._arguments)

    @cached_property
    def _body(self) -> Callable[..., None] | None:
        (name,) = self._program.names.values()
        return self._program.binary.function(name) if self._program.binary else None

    @cached_property
    def _scratch(self) -> Array:
        return np.empty(MOST_SCRATCH_BYTES + CACHE_LINE, UINT8)
