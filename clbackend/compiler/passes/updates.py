"""Updates that start from a copy of a whole tensor, made in that tensor itself.

Such a copy goes when its two sides get one home. That is safe unless one is read after the other changes.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from clbackend.compiler.passes.usage import Usage, outlives_the_run
from clbackend.compiler.schedule import Schedule
from clbackend.ir.sizes import known_equal
from clbackend.ir.state import State
from clbackend.ir.values import Value
from clbackend.kernels.copy import Copy
from clbackend.kernels.indexed.append import Append
from clbackend.kernels.work import Work


def update_in_place(schedule: Schedule) -> None:
    """A variable that is read, updated and assigned again, like a cache of keys, is updated where it lies."""
    homes = _Homes(schedule)
    # Backwards, so that the reshapes which lead to an update go with it.
    for position in reversed(homes.copies):
        homes.update_intermediate(position)
    for rule in (homes.read_intermediate, homes.update_variable, homes.read_variable):
        for position in homes.copies:
            rule(position)
    for position, job in enumerate(schedule.jobs):
        if isinstance(job.work, Append) and homes.extend_intermediate(position, job.work):
            schedule.jobs[position] = replace(job, work=replace(job.work, old=None))
    schedule.jobs = [job for position, job in enumerate(schedule.jobs) if position not in homes.dropped]


class _Homes:
    """Each rule is given the position of a whole copy, and drops it if it can."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule, self._end, usage = schedule, len(schedule.jobs), Usage(schedule)
        self.copies = {at: it for at, job in enumerate(schedule.jobs) if (it := _whole_copy(job.work))}
        self.dropped: set[int] = set()
        # Ascending positions, by home.
        self._readers = defaultdict(list, {home: sorted(it) for home, it in usage.readers.items()})
        self._writers = usage.writers
        for value in schedule.inputs if schedule.owns_inputs else ():
            self._writers[value] = [-1]  # As if computed before the first job.

    def update_intermediate(self, position: int) -> None:
        original, copy = self._sides(position)
        if (
            (updates := self._updates(copy, position))
            and self._is_ours_before(original, position)
            and self._last_read(original) < updates[0]
        ):
            self._join(copy, original, [position])

    def extend_intermediate(self, position: int, append: Append) -> bool:
        """Whether a cache with room takes the new rows itself. Asking for its room leaves a condition."""
        if append.old is None:
            return False
        original, copy, added = (
            self._schedule.home(it)[0] for it in (append.old, append.y, append.new.value)
        )
        is_spare = self._is_ours_before(original, position) and self._last_read(original) == position
        if not is_spare or added is original or append.old.shape[2] < append.y.shape[2]:
            return False
        append.y.type = append.old.type  # Which are equal in every call from now on.
        self._join(copy, original, [])
        return True

    def update_variable(self, position: int) -> None:
        """The variable then changes at the first update, and not at the assignment that follows the last."""
        variable, copy = self._sides(position)
        if not isinstance(variable, State) or not (updates := self._updates(copy, position)):
            return
        last = self._next_write(variable, updates[-1])
        assignments = _within(self._writers[variable], position, last)
        if (
            last < self._end
            and all(it in self.copies and self._sides(it) == (copy, variable) for it in assignments)
            and not _within(self._readers[variable], updates[0], last)
            and not self._is_read_too_late(copy, self._next_write(variable, last))
        ):
            self._join(copy, variable, [position, *assignments])

    def read_intermediate(self, position: int) -> None:
        original, copy = self._sides(position)
        if len(self._writers[original]) > 1 and not outlives_the_run(original):
            self._read_between_updates(original, copy, position)

    def read_variable(self, position: int) -> None:
        original, copy = self._sides(position)
        if isinstance(original, State) and self._last_read(copy) < self._end:  # An output gains nothing.
            self._read_between_updates(original, copy, position)

    def _read_between_updates(self, original: Value, copy: Value, position: int) -> None:
        """`read_in_place` passes over whatever may change, even if the copy is done with by then."""
        if (
            self._writers[copy] == [position]
            and not outlives_the_run(copy)
            and not self._is_read_too_late(copy, self._next_write(original, position))
        ):
            self._join(copy, original, [position])

    def _is_ours_before(self, home: Value, position: int) -> bool:
        """Whether it is complete by then. A caller's input or a constant is not ours to change."""
        writers = self._writers[home]
        return bool(writers) and writers[-1] < position and not outlives_the_run(home)

    def _sides(self, position: int) -> tuple[Value, Value]:
        source, target = self.copies[position]
        return self._schedule.home(source)[0], self._schedule.home(target)[0]

    def _updates(self, copy: Value, position: int) -> list[int]:
        """The jobs that change what the one at `position` has made."""
        writers = self._writers[copy]
        return writers[1:] if writers[:1] == [position] and not outlives_the_run(copy) else []

    def _next_write(self, home: Value, position: int) -> int:
        writers = self._writers[home]
        index = bisect_right(writers, position)
        return writers[index] if index < len(writers) else self._end

    def _last_read(self, home: Value) -> int:
        return max(self._readers[home][-1:], default=-1)

    def _is_read_too_late(self, home: Value, change: int) -> bool:
        return change < self._end and self._last_read(home) >= change

    def _join(self, guest: Value, host: Value, copies: Sequence[int]) -> None:
        self._schedule.views[guest] = host, 0
        self.dropped.update(copies)
        for users in (self._readers, self._writers):
            users[host] = sorted(users[host] + users.pop(guest, []))
            for position in copies:
                users[host].remove(position)


def _within(positions: list[int], first: int, last: int) -> list[int]:
    return positions[bisect_left(positions, first) : bisect_right(positions, last)]


def _whole_copy(work: Work) -> tuple[Value, Value] | None:
    if isinstance(work, Copy) and all(
        it.is_dense and known_equal(it.size, it.value.size) for it in (work.source, work.target)
    ):
        return work.source.value, work.target.value
    return None
