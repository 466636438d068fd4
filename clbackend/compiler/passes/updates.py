"""Updates that start from a copy of a whole tensor, made in that tensor itself."""

from __future__ import annotations

from clbackend.compiler.passes.usage import Usage, outlives_the_run
from clbackend.compiler.schedule import Schedule
from clbackend.ir.state import State
from clbackend.ir.values import Value
from clbackend.kernels.copy import Copy
from clbackend.kernels.work import Work


def update_in_place(schedule: Schedule) -> None:
    """The copy goes if nothing else reads the original. A variable that is read, updated and assigned again,
    as a cache of keys and values is, is updated where it lies."""
    usage, jobs = Usage(schedule), dict(enumerate(schedule.jobs))
    for position, job in enumerate(schedule.jobs):
        if not (copied := _whole_copy(job.work)):
            continue
        original, updated = copied
        makers, writers = usage.writers[original], usage.writers[updated]
        is_update = len(writers) > 1 and writers[0] == position and not outlives_the_run(updated)
        if is_update and makers and usage.readers[original] == {position} and not outlives_the_run(original):
            schedule.views[updated] = original, 0
            del jobs[position]
            if assignment := _assignment(schedule, usage, makers, updated):
                schedule.views[original] = schedule.jobs[assignment].work.writes[0], 0
                del jobs[makers[0]], jobs[assignment]
    schedule.jobs = list(jobs.values())


def _assignment(schedule: Schedule, usage: Usage, makers: list[int], updated: Value) -> int | None:
    """The job that stores `updated` in the variable which it came from, if nothing else uses that."""
    state, _ = _whole_copy(schedule.jobs[makers[0]].work) or (None, None)
    if len(makers) > 1 or not isinstance(state, State) or len(usage.writers[state]) != 1:
        return None
    (assignment,) = usage.writers[state]
    is_alone = all(it <= makers[0] or it > assignment for it in usage.readers[state])
    return (
        assignment if is_alone and _whole_copy(schedule.jobs[assignment].work) == (updated, state) else None
    )


def _whole_copy(work: Work) -> tuple[Value, Value] | None:
    if isinstance(work, Copy) and all(
        it.is_dense and it.size == it.value.size for it in (work.source, work.target)
    ):
        return work.source.value, work.target.value
    return None
