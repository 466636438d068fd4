"""The launcher for any device: one command for each launch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from clbackend.execution.launchers.base import Launcher
from clbackend.execution.plan import Location, Plan, Planner
from clbackend.execution.ports import CopiedPort, Port, StagedPort
from clbackend.execution.workspaces import Workspace
from clbackend.ir.values import UINT32, Array
from clbackend.kernels.work import Piece
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.launches import BoundKernel
from clbackend.runtime.opencl.memory import Block
from clbackend.runtime.opencl.programs import EntryPoint, Program

_LentPointer = tuple[BoundKernel, int, int]  # Its number in that kernel, and the word that has its offset.


class LaunchList(Launcher):
    """From one plan to the next, it sets only the arguments that differ, of the launches that have work."""

    needs_staging = True

    def __init__(self, engine: Engine, program: Program, planner: Planner) -> None:
        super().__init__(engine, program, planner)
        self._kernel_numbers = planner.recipe.launches.kernels.tolist()
        self._kernels: dict[int, BoundKernel] = {}  # By the launch's position, once a plan has run it.
        layouts = [_layout(it) for it in program.source.entry_points]
        parts = [layouts[it] for it in self._kernel_numbers]
        # For each word: the number of its argument, its place among that one's words, and their count.
        self._layout = np.concatenate([np.empty((0, 3), int), *parts])
        self._owners = np.repeat(np.arange(len(parts)), [len(it) for it in parts])
        self._slot_words = np.flatnonzero(self._layout[:, 2] == 0)
        # What the kernel objects hold, except where that is in doubt.
        self._bound = np.zeros(len(self._owners), UINT32)
        self._in_doubt = np.ones(len(self._owners), bool)
        self._bound_items = np.zeros(len(parts), int)
        self._works = b""  # Which launches the next three are for.
        self._is_working = np.zeros(len(self._owners), bool)  # By word.
        self._loans: dict[int, list[_LentPointer]] = {}  # By slot.
        self._running: dict[range, list[BoundKernel]] = {}
        self._words = self._bound.data
        self._pieces: dict[int, Sequence[Piece]] = {}

    def bind(self, plan: Plan, blocks: Sequence[Block | None], moved: bool) -> None:
        arguments, slot_words = plan.arguments, self._slot_words
        if (works := (plan.items > 0).tobytes()) != self._works:
            self._works = b""
            self._choose_launches(plan, blocks)
            self._works = works
        if moved:
            self._in_doubt[slot_words] = True
        elif plan.tables:
            self._in_doubt[slot_words[arguments[slot_words] == self._planner.first_arena_slot - 1]] = True
        changed = np.flatnonzero(((arguments != self._bound) | self._in_doubt) & self._is_working)
        self._in_doubt[changed] = True  # Ctrl-C may come while they are set.
        self._set_arguments(arguments, changed, blocks)
        self._bound[changed], self._in_doubt[changed] = arguments[changed], False
        self._resize(plan.items)
        for at in plan.pieces:  # Each piece sets some scalars and the grid again.
            self._in_doubt[self._owners == at], self._bound_items[at] = True, 0
        self._words, self._pieces = arguments.data, dict(plan.pieces)

    def port(self, location: Location, block: Block | None, workspace: Workspace) -> Port:
        slot, offset, described = location
        if block is None:
            aim = partial(_aim, self._loans.get(slot, ()), self._words)
            return StagedPort(self._engine, described, aim)
        return CopiedPort(self._engine, described, (block, offset))

    def kernels(self, launches: range) -> Iterable[BoundKernel]:
        if self._pieces:
            return self._in_pieces(launches)
        if launches not in self._running:
            self._running[launches] = [self._kernels[at] for at in launches if self._works[at]]
        return self._running[launches]

    def _in_pieces(self, launches: range) -> Iterator[BoundKernel]:
        for at in launches:
            if at in self._pieces:
                yield from self._pieces_of(at)
            elif self._works[at]:
                yield self._kernels[at]

    def _pieces_of(self, at: int) -> Iterator[BoundKernel]:
        kernel = self._kernels[at]
        entry_point = kernel.entry_point
        positions = {name: it for it, (name, _) in enumerate(entry_point.scalars, 2 * entry_point.pointers)}
        for items, scalars in self._pieces[at]:
            guard = {} if entry_point.group else {"items": items}
            for name, number in {**scalars, **guard}.items():
                kernel.set_argument(positions[name], np.int32(number))
            kernel.resize(items)
            yield kernel

    def _choose_launches(self, plan: Plan, blocks: Sequence[Block | None]) -> None:
        for at in np.flatnonzero(plan.items).tolist():
            if at not in self._kernels:
                self._kernels[at] = BoundKernel(self._engine, self._program, self._kernel_numbers[at])
        self._is_working = (plan.items > 0)[self._owners]
        words = self._slot_words[self._is_working[self._slot_words]]
        words = words[np.array([it is None for it in blocks], bool)[plan.arguments[words]]]
        self._loans, self._running = defaultdict(list), {}
        for word in words.tolist():
            kernel, pointer = self._kernels[self._owners[word]], int(self._layout[word, 0]) // 2
            self._loans[int(plan.arguments[word])].append((kernel, pointer, word + 1))

    def _set_arguments(self, arguments: Array, changed: Array, blocks: Sequence[Block | None]) -> None:
        positions, places, counts = self._layout[changed].T
        columns = self._owners[changed], positions, changed - places, counts
        words, raw = arguments.data, arguments.tobytes()
        for at, position, first, count in zip(*(it.tolist() for it in columns), strict=True):
            if count > 0:
                self._kernels[at].set_argument(position, raw[4 * first : 4 * (first + count)])
            elif block := blocks[words[first]]:
                self._kernels[at].point(position // 2, block, words[first + 1])

    def _resize(self, items: Array) -> None:
        changed = np.flatnonzero((items != self._bound_items) & (items > 0))
        self._bound_items[changed] = 0
        for at, count in zip(changed.tolist(), items[changed].tolist(), strict=True):
            self._kernels[at].resize(count)
        self._bound_items[changed] = items[changed]


def _layout(kernel: EntryPoint) -> Array:
    """See `LaunchList._layout`. A pointer's slot has a count of 0, and its offset one of -1."""
    pointers = kernel.pointers
    rows = [(2 * pointer, place, -place) for pointer in range(pointers) for place in range(2)]
    for position, (_, dtype) in enumerate(kernel.scalars, 2 * pointers):
        rows += [(position, place, dtype.itemsize // 4) for place in range(dtype.itemsize // 4)]
    return np.array(rows, int).reshape(-1, 3)


def _aim(pointers: Sequence[_LentPointer], words: memoryview, block: Block, start: int) -> None:
    for kernel, pointer, word in pointers:
        kernel.point(pointer, block, start + words[word])
