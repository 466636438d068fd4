"""Copies that need not happen, because one side can live inside the other."""

from __future__ import annotations

from dataclasses import replace

from clbackend.compiler.passes.usage import Usage, outlives_the_run
from clbackend.compiler.schedule import Job, Schedule
from clbackend.ir.sizes import Length, divides, known_equal
from clbackend.ir.values import ALIGNMENT, Value
from clbackend.kernels.convolution import Convolution
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.expression import operands_of
from clbackend.kernels.work import Work


def read_in_place(schedule: Schedule) -> None:
    """A reshape, split or slice becomes a view of its input."""
    usage, kept = Usage(schedule), []
    for position, job in enumerate(schedule.jobs):
        if (copy := _contiguous(job.work)) and known_equal(copy.target.size, copy.target.value.size):
            source, target = copy.source.value, copy.target.value
            is_settled = not usage.is_written_after(schedule.home(source)[0], position)
            if (
                is_settled
                and target not in schedule.views
                and usage.writers[target] == [position]
                and not outlives_the_run(target)
            ):
                schedule.views[target] = source, _byte_offset(copy.source)
                continue
        kept.append(job)
    schedule.jobs = kept


def write_in_place(schedule: Schedule) -> None:
    """The parts of a concatenation are computed straight into its output."""
    usage, kept = Usage(schedule), []
    wholes = _assembled(schedule, usage)
    for position, job in enumerate(schedule.jobs):
        if (copy := _contiguous(job.work)) and (whole := copy.target.value) in wholes:
            part, _ = schedule.home(copy.source.value)
            is_computed = bool(usage.writers[part]) and not usage.is_written_after(part, position)
            if is_computed and known_equal(part.type.nbytes, copy.source.size * whole.dtype.itemsize):
                schedule.views[part] = whole, _byte_offset(copy.target)
                continue
        kept.append(job)
    schedule.jobs = kept


def convolve_in_place(schedule: Schedule) -> None:
    """A convolution stores its channels straight among the others of a concatenation."""
    usage, jobs = Usage(schedule), dict(enumerate(schedule.jobs))
    wholes = _assembled(schedule, usage)
    for position, job in enumerate(schedule.jobs):
        if isinstance(copy := job.work, Copy) and copy.target.value in wholes:
            part, _ = schedule.home(copy.source.value)
            if (writer := usage.private_writer(part, position)) is not None:
                producer = schedule.jobs[writer]
                if redirected := _redirected(producer.work, copy, part):
                    jobs[writer] = Job(redirected, producer.labels + jobs.pop(position).labels)
    schedule.jobs = list(jobs.values())


def _redirected(work: Work, copy: Copy, part: Value) -> Convolution | None:
    if not isinstance(work, Convolution):
        return None
    # An epilogue finds its own pixel of another tensor where it finds it in `y`.
    reads_by_pixel = any(work.access(it) in ("flat", "run") for it in operands_of(work.epilogue))
    whole, size = copy.target.value, work.y.dtype.itemsize
    if (
        reads_by_pixel
        or whole.dtype != work.y.dtype
        or not known_equal(copy.source.size * size, part.type.nbytes)
    ):
        return None
    if not divides(work.pixels, whole.size):
        return None
    pitch, first = whole.size // work.pixels, copy.target.offset
    rows = View(whole, (work.pixels, work.filters), (pitch, 1), first)
    wanted = Copy(View(work.y, rows.shape, (work.filters, 1)), rows)
    is_aligned = divides(ALIGNMENT, pitch * size) and divides(ALIGNMENT, first * size)
    if not known_equal(copy.pattern, wanted.pattern) or not is_aligned:
        return None
    return replace(work, y=whole, y_channels=pitch, first_channel=first)


def _assembled(schedule: Schedule, usage: Usage) -> set[Value]:
    """The tensors that copies alone fill, each element once."""

    def is_written_once(whole: Value) -> bool:
        parts = [schedule.jobs[writer].work for writer in usage.writers[whole]]
        sizes = [part.target.size for part in parts if isinstance(part, Copy)]
        return len(sizes) == len(parts) and known_equal(sum(sizes), whole.size)

    computed = [it for it in usage.writers if not outlives_the_run(it)]
    return set(filter(is_written_once, computed)) - set(schedule.inputs)


def _contiguous(work: Work) -> Copy | None:
    if not isinstance(work, Copy):
        return None
    sides = (work.source, work.target)
    return work if all(side.is_dense and divides(ALIGNMENT, _byte_offset(side)) for side in sides) else None


def _byte_offset(view: View) -> Length:
    return view.offset * view.value.dtype.itemsize
