"""The launcher for any device: one command for each launch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from clbackend.execution.launchers.base import Launcher
from clbackend.execution.plan import Location, Plan, Planner
from clbackend.execution.ports import CopiedPort, LentPort, Port
from clbackend.execution.workspaces import Workspace
from clbackend.ir.values import Array
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.launches import BoundKernel
from clbackend.runtime.opencl.memory import Block
from clbackend.runtime.opencl.programs import Program


class LaunchList(Launcher):
    """From one plan to the next, it sets only the arguments that differ."""

    def __init__(self, engine: Engine, program: Program, planner: Planner) -> None:
        super().__init__(engine, program, planner)
        self._kernels = [BoundKernel(engine, program, it.kernel) for it in planner.launches]
        # For each word: its kernel, the number of its argument, its first word, and how many a scalar has.
        self._owners: list[tuple[BoundKernel, int, int, int]] = []
        self._slot_words: list[int] = []
        for kernel, launch in zip(self._kernels, planner.launches, strict=True):
            for pointer in range(len(launch.pointers)):
                self._slot_words.append(len(self._owners))
                self._owners += [(kernel, pointer, len(self._owners), 0)] * 2
            for position, (_, dtype) in enumerate(launch.kernel.scalars, 2 * len(launch.pointers)):
                words = dtype.itemsize // 4
                self._owners += [(kernel, position, len(self._owners), words)] * words
        self._bound: Array | None = None
        self._loans: defaultdict[int, dict[int, tuple[BoundKernel, int, int]]] = defaultdict(dict)
        self._running: dict[range, list[BoundKernel]] = {}
        self._items: Sequence[int] = ()

    def bind(self, plan: Plan, blocks: Sequence[Block | None], moved: bool) -> None:
        arguments, before, self._bound = plan.arguments, self._bound, None
        changed = np.ones(arguments.size, bool) if before is None else arguments != before
        changed[self._slot_words] |= moved
        words, raw = arguments.tolist(), arguments.tobytes()
        for word in np.flatnonzero(changed).tolist():
            kernel, position, first, count = self._owners[word]
            if count:
                kernel.set_argument(position, raw[4 * first : 4 * (first + count)])
            elif block := blocks[words[first]]:
                kernel.point(position, block, words[first + 1])
            else:
                self._loans[words[first]][first] = kernel, position, words[first + 1]
        for kernel, items in zip(self._kernels, plan.items, strict=True):
            kernel.resize(items)
        self._items, self._running, self._bound = plan.items, {}, arguments

    def port(self, location: Location, block: Block | None, workspace: Workspace) -> Port:
        if block is None:
            return LentPort(
                self._engine, location.type, partial(_aim, [*self._loans[location.slot].values()])
            )
        return CopiedPort(self._engine, location.type, (block, location.offset))

    def kernels(self, launches: range) -> Sequence[BoundKernel]:
        if launches not in self._running:
            self._running[launches] = [self._kernels[it] for it in launches if self._items[it]]
        return self._running[launches]


def _aim(pointers: Sequence[tuple[BoundKernel, int, int]], block: Block, start: int) -> None:
    for kernel, pointer, offset in pointers:
        kernel.point(pointer, block, start + offset)
