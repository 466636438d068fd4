"""Running several ways to carry out one task side by side, as one program."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from clbackend.compiler.schedule import Job, Schedule
from clbackend.compiler.selection import select_kernels
from clbackend.execution.building import executable_of
from clbackend.ir.dimensions import STATIC, Sizes
from clbackend.ir.values import Array, Value
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Choice, Selector, Task, tuning_key
from clbackend.kernels.work import Fault, Launch
from clbackend.runtime.opencl.engine import Engine
from clbackend.tolerance import mismatch
from clbackend.tuning.profile import seeded_array


class Trial:
    """The first of `choices` is the one that the others are held against.

    Each runs in turn on the same seeded inputs, and finds the same seeded contents in its outputs, so that an
    element that it fails to write shows.

    A launch may take three times as long on a device that was idle, or whose wide vector units were. So each
    choice runs once untimed, and the first choice runs last, where it is the least slowed.
    """

    def __init__(
        self, engine: Engine, target: Target, task: Task, choices: Sequence[Choice], sizes: Sizes = STATIC
    ) -> None:
        written = [it for it in dict.fromkeys(task.writes) if not isinstance(it, Fault)]
        read = [it for it in dict.fromkeys(task.reads) if not it.is_constant and it not in written]
        before = [Value(it.type) for it in written]
        results = [[Value(it.type) for it in written] for _ in choices]
        labels = [(str(position),) for position in range(len(choices))]

        def run(choice: Choice, label: tuple[str, ...] = ()) -> list[Job]:
            launches = _launches_of(task, choice, target, sizes)
            return [*_copies(before, written), *(Job(it, label) for it in launches)]

        jobs = []
        for choice, label, after in reversed(list(zip(choices, labels, results, strict=True))):
            jobs += [*run(choice), *run(choice, label), *_copies(written, after)]
        inputs = [*read, *before]
        outputs = [value for after in results for value in after]
        self._executable, self.selection = executable_of(
            engine, Schedule(jobs, inputs, outputs), Selector(target)
        )
        self._labels, self._launch_labels = labels, [step.labels for step in self.selection.steps]

        self._plan = self._executable.plan(sizes.atom_values)
        random = np.random.default_rng(0)
        self._inputs = [seeded_array(sizes.shape(it.shape), it.dtype, random) for it in inputs]
        for value, number in task.likely_contents.items():
            self._inputs[inputs.index(value)].fill(sizes(number))
        arrays = iter(self._executable.run(self._plan, self._inputs))
        found = [[next(arrays) for _ in written] for _ in choices]
        self.agrees = [all(map(agree, it, found[0])) for it in found]

    def time(self) -> NDArray[np.float64]:
        """One round: the seconds that each choice takes, gaps between its launches included."""
        times = self._executable.time_launches(self._plan, self._inputs, self._launch_labels.__getitem__)
        return np.array([max(end - start, 1) * 1e-9 for start, end in (times[it] for it in self._labels)])


def agree(found: Array, expected: Array) -> bool:
    return mismatch(found, expected) is None


def _launches_of(task: Task, choice: Choice, target: Target, sizes: Sizes) -> list[Launch]:
    selection = select_kernels(Schedule([Job(task)], (), ()), Selector(target, {tuning_key(task): choice}))
    return [it for it in selection.launches if sizes(it.items) > 0]


def _copies(sources: Sequence[Value], targets: Sequence[Value]) -> list[Job]:
    return [Job(Copy(View.of(x), View.of(y))) for x, y in zip(sources, targets, strict=True)]
