"""Copies of contiguous memory that need not happen, because one side can live inside the other."""

from __future__ import annotations

from clbackend.families.copy import Copy, View
from clbackend.graph.graph import Schedule
from clbackend.graph.passes.usage import Usage, outlives_the_run
from clbackend.kernels.steps import Work
from clbackend.values import ALIGNMENT, Value


def read_in_place(schedule: Schedule) -> None:
    """A reshape, split or slice becomes a view of its input."""
    usage, kept = Usage(schedule), []
    for position, job in enumerate(schedule.jobs):
        if (copy := _contiguous(job.work)) and copy.target.size == copy.target.value.size:
            source, target = copy.source.value, copy.target.value
            is_settled = not usage.is_written_after(source, position)
            if is_settled and usage.writers[target] == [position] and not outlives_the_run(target):
                schedule.views[target] = source, _byte_offset(copy.source)
                continue
        kept.append(job)
    schedule.jobs = kept


def write_in_place(schedule: Schedule) -> None:
    """The parts of a concatenation are computed straight into its output."""
    usage, kept = Usage(schedule), []

    def is_written_once(whole: Value) -> bool:
        parts = [schedule.jobs[writer].work for writer in usage.writers[whole]]
        sizes = [part.target.size for part in parts if isinstance(part, Copy)]
        return len(sizes) == len(parts) and sum(sizes) == whole.size

    wholes = {
        value for value in list(usage.writers) if not outlives_the_run(value) and is_written_once(value)
    }
    for position, job in enumerate(schedule.jobs):
        if (copy := _contiguous(job.work)) and (whole := copy.target.value) in wholes:
            part, _ = schedule.home(copy.source.value)
            is_computed = bool(usage.writers[part]) and not usage.is_written_after(part, position)
            if is_computed and part.type.nbytes == copy.source.size * whole.dtype.itemsize:
                schedule.views[part] = whole, _byte_offset(copy.target)
                continue
        kept.append(job)
    schedule.jobs = kept


def _contiguous(work: Work) -> Copy | None:
    if not isinstance(work, Copy):
        return None
    sides = (work.source, work.target)
    return work if all(side.is_dense and _byte_offset(side) % ALIGNMENT == 0 for side in sides) else None


def _byte_offset(view: View) -> int:
    return view.offset * view.value.dtype.itemsize
