"""Who reads and writes what."""

from __future__ import annotations

from collections import defaultdict

from clbackend.compiler.schedule import Schedule
from clbackend.ir.state import State
from clbackend.ir.values import Value
from clbackend.kernels.work import Fault, Work


class Usage:
    """The positions of the jobs that read and write each tensor's memory. The caller reads last of all."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self.readers: defaultdict[Value, set[int]] = defaultdict(set)
        self.writers: defaultdict[Value, list[int]] = defaultdict(list)
        for position, job in enumerate(schedule.jobs):
            for value in job.work.reads:
                self.readers[schedule.home(value)[0]].add(position)
            for value in job.work.writes:
                self.writers[schedule.home(value)[0]].append(position)
        for value in schedule.outputs:
            self.readers[schedule.home(value)[0]].add(len(schedule.jobs))

    def is_written_after(self, home: Value, position: int) -> bool:
        return isinstance(home, State) or any(writer > position for writer in self.writers[home][-1:])

    def can_wait(self, work: Work, earlier: int, later: int) -> bool:
        """Whether nothing that `work` reads is overwritten up to `later`, as state may be."""
        homes = (self._schedule.home(it)[0] for it in work.reads)
        return not any(earlier < writer <= later for home in homes for writer in self.writers[home])

    def private_writer(self, home: Value, reader: int) -> int | None:
        """The job that alone writes a tensor, if `reader` alone reads it."""
        is_private = self.readers[home] == {reader} and not outlives_the_run(home)
        return self.writers[home][0] if is_private and len(self.writers[home]) == 1 else None


def outlives_the_run(value: Value) -> bool:
    return isinstance(value, State | Fault)


def drop_unused(schedule: Schedule) -> None:
    needed, kept = set(schedule.outputs), []
    for job in reversed(schedule.jobs):
        if any(value in needed or outlives_the_run(value) for value in job.work.writes):
            needed.update(job.work.reads)
            kept.append(job)
    schedule.jobs = kept[::-1]
