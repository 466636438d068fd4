"""Which of a recipe's steps must keep their order."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from clbackend.compiler.passes.usage import outlives_the_run
from clbackend.compiler.schedule import Schedule
from clbackend.compiler.selection import Step
from clbackend.ir.sizes import Length, is_free, least
from clbackend.ir.values import Value
from clbackend.kernels.copy.view import Strided
from clbackend.kernels.work import HostStep


class _Access(NamedTuple):
    home: Value
    start: Length
    stop: Length
    is_write: bool


class Dependence:
    """Errs towards keeping the order, and leaves no condition on a free size."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule, self._written_once = schedule, _written_once(schedule)
        self._accesses: dict[object, list[_Access]] = {}

    def between(self, earlier: Step, later: Step) -> bool:
        if isinstance(earlier.action, HostStep) or isinstance(later.action, HostStep):
            return True  # The host reads the faults too.
        if earlier.task is later.task and earlier.choice != later.choice:
            return False  # No call runs both.
        pairs = ((a, b) for a in self._of(earlier) for b in self._of(later) if a.home is b.home)
        return any(self._collide(a, b, earlier.job == later.job) for a, b in pairs)

    def _collide(self, a: _Access, b: _Access, is_one_job: bool) -> bool:
        if not (a.is_write or b.is_write):
            return False
        if a.is_write and b.is_write and a.home in self._written_once and not is_one_job:
            return False
        return least(a.start - b.stop) < 0 and least(b.start - a.stop) < 0

    def _of(self, step: Step) -> list[_Access]:
        action = step.action
        if action not in self._accesses:
            accesses = self._accesses[action] = []
            for values, is_write in ((action.reads, False), (action.writes, True)):
                for value in values:
                    home, start = self._schedule.home(value)
                    if not home.is_constant:
                        accesses.append(_Access(home, start, start + value.type.nbytes, is_write))
        return self._accesses[action]


def _written_once(schedule: Schedule) -> set[Value]:
    """Tensors such as a concatenation. Their jobs together write no more than fills them, so none overlap."""
    written: defaultdict[Value, Length] = defaultdict(int)
    for job in schedule.jobs:
        last_sides = job.work.sides[-1:] if isinstance(job.work, Strided) else ()
        for value in job.work.writes:
            count = next((it.size for it in last_sides if it.value is value), value.size)
            written[schedule.home(value)[0]] += count * value.dtype.itemsize
    inputs = {schedule.home(it)[0] for it in schedule.inputs}
    excess = {home: nbytes - home.type.nbytes for home, nbytes in written.items() if home not in inputs}
    return {home for home, it in excess.items() if not (outlives_the_run(home) or is_free(it) or it)}
