"""Who reads and writes what."""

from __future__ import annotations

from collections import defaultdict

from clbackend.compiler.schedule import Schedule
from clbackend.ir.state import State
from clbackend.ir.values import Value
from clbackend.kernels.work import Fault


class Usage:
    """The positions of the jobs that read and write each tensor's memory. The caller reads last of all."""

    def __init__(self, schedule: Schedule) -> None:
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

    def is_written_between(self, home: Value, earlier: int, later: int) -> bool:
        return any(earlier < writer <= later for writer in self.writers[home])


def outlives_the_run(value: Value) -> bool:
    return isinstance(value, State | Fault)


def drop_unused(schedule: Schedule) -> None:
    needed, kept = set(schedule.outputs), []
    for job in reversed(schedule.jobs):
        if any(value in needed or outlives_the_run(value) for value in job.work.writes):
            needed.update(job.work.reads)
            kept.append(job)
    schedule.jobs = kept[::-1]
