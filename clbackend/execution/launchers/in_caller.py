"""A relay whose one worker is the calling thread, for plans that take less time than waking the others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from ctypes import c_void_p
from functools import cached_property

import numpy as np

from clbackend.execution.launchers.script import ScriptWriter
from clbackend.execution.plan import Plan
from clbackend.finalizers import WeakKeys
from clbackend.ir.values import CACHE_LINE, UINT8, Array, round_up
from clbackend.kernels.cpu.scratch import MOST_SCRATCH_BYTES
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.memory import Block
from clbackend.runtime.opencl.programs import Program


class CallerRelay:
    """`shared` is the relay's own memory for its loans' addresses and its counters."""

    def __init__(self, engine: Engine, program: Program, write_script: ScriptWriter, shared: Array) -> None:
        self._engine, self._program, self._write_script, self._shared = engine, program, write_script, shared
        # With each script, its address. A plan that is for the workers has neither.
        self._scripts: WeakKeys[Plan, tuple[Array, c_void_p] | None] = WeakKeys()
        self._script: tuple[Array, c_void_p] | None = None
        self._addresses: list[c_void_p] = []  # Of the scratch memory, of `shared`, and of each slot.

    def bind(self, plan: Plan, blocks: Sequence[Block | None], moved: bool) -> None:
        self._script = None
        if moved:
            self._addresses = []
        if plan not in self._scripts:
            self._scripts[plan] = self._script_for(plan)
        if (script := self._scripts[plan]) and not self._addresses:
            slots = self._write_script.slots
            addresses = [self._engine.pool.address(it) if it else 0 for it in blocks[:slots]]
            own = round_up(self._scratch.ctypes.data, CACHE_LINE), self._shared.ctypes.data
            self._addresses = [*map(c_void_p, (*own, *addresses, *[0] * (slots - len(addresses))))]
        self._script = script

    def run(self, launches: range) -> bool:
        """False if the bound plan is one for the workers."""
        if self._script and self._body:
            scratch, *memory = self._addresses
            self._body(0, scratch, self._script[1], *memory, launches.start, launches.stop)
        return bool(self._script)

    def _script_for(self, plan: Plan) -> tuple[Array, c_void_p] | None:
        if not (plan.suits_caller and self._engine.target.shared_memory and self._body):
            return None
        script = self._write_script(plan, 1)
        return script, c_void_p(script.ctypes.data)

    @cached_property
    def _body(self) -> Callable[..., None] | None:
        (name,) = self._program.names.values()
        return self._program.binary.function(name) if self._program.binary else None

    @cached_property
    def _scratch(self) -> Array:
        return np.empty(MOST_SCRATCH_BYTES + CACHE_LINE, UINT8)
