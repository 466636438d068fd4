"""Who reads and writes what."""

from __future__ import annotations

from bisect import insort
from collections import defaultdict
from collections.abc import Iterable

from clbackend.compiler.schedule import Job, Schedule
from clbackend.ir.sizes import known_equal
from clbackend.ir.state import State
from clbackend.ir.values import Value
from clbackend.kernels.work import Fault, Work

Labels = Iterable[str]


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


class Rewriting(Usage):
    """A schedule's jobs, which keep their positions while a pass changes them, until it calls `finish`."""

    def __init__(self, schedule: Schedule) -> None:
        super().__init__(schedule)
        self.jobs = dict(enumerate(schedule.jobs))
        self._inputs = {self.home(it) for it in schedule.inputs}

    def home(self, value: Value) -> Value:
        return self._schedule.home(value)[0]

    def only_writer(self, value: Value) -> int | None:
        """The job that alone writes a tensor, if that fills its memory, and only jobs read it."""
        home = self.home(value)
        is_inner = not outlives_the_run(home) and home not in self._inputs
        is_inner = is_inner and len(self._schedule.jobs) not in self.readers[home]
        is_whole = known_equal(home.type.nbytes, value.type.nbytes)
        return self.writers[home][0] if is_inner and is_whole and len(self.writers[home]) == 1 else None

    def remove(self, position: int) -> tuple[str, ...]:
        """Returns the job's labels."""
        job = self.jobs.pop(position)
        for value in job.work.reads:
            self.readers[self.home(value)].discard(position)
        for value in job.work.writes:
            self.writers[self.home(value)].remove(position)
        return job.labels

    def put(self, position: int, work: Work, *, before: Labels = (), after: Labels = ()) -> None:
        """In place of the job there, with its labels between some more."""
        own = self.remove(position) if position in self.jobs else ()
        self.jobs[position] = Job(work, tuple(dict.fromkeys((*before, *own, *after))))
        for value in work.reads:
            self.readers[self.home(value)].add(position)
        for value in work.writes:
            insort(self.writers[self.home(value)], position)

    def finish(self) -> None:
        self._schedule.jobs = [self.jobs[it] for it in sorted(self.jobs)]


def outlives_the_run(value: Value) -> bool:
    return isinstance(value, State | Fault)


def drop_unused(schedule: Schedule) -> None:
    needed, kept = set(schedule.outputs), []
    for job in reversed(schedule.jobs):
        if any(value in needed or outlives_the_run(value) for value in job.work.writes):
            needed.update(job.work.reads)
            kept.append(job)
    schedule.jobs = kept[::-1]
