"""Which inputs and outputs the kernels use where the caller has them, to spare a copy."""

from __future__ import annotations

from collections import Counter

from clbackend.compiler.passes.slicing import slice_batch
from clbackend.compiler.passes.usage import outlives_the_run
from clbackend.compiler.schedule import Schedule
from clbackend.ir.sizes import is_free, known_equal
from clbackend.ir.values import Value
from clbackend.kernels.work import HostStep, Tabulated

_LEAST_BYTES = 64 * 1024  # Copying fewer costs less than finding an array's address.


def with_loans(schedule: Schedule) -> tuple[Schedule, list[Value]]:
    """A relay's schedule, sliced if that pays, and what to lend. Only a loan goes from part to part."""
    if sliced := slice_batch(schedule):
        homes = _own_ends(sliced, 0)
        if len(homes) == len(sliced.inputs) + len(sliced.outputs):
            return sliced, homes
    return schedule, _own_ends(schedule, _LEAST_BYTES)


def all_loans(schedule: Schedule) -> list[Value]:
    """However small they are. A step on the host reads the faults, which therefore stay in the arena."""
    has_host_step = any(isinstance(job.work, HostStep) for job in schedule.jobs)
    return [*_own_ends(schedule, 0), *(() if has_host_step else schedule.faults)]


def _own_ends(schedule: Schedule, least_bytes: int) -> list[Value]:
    """The inputs and outputs that own a whole buffer, where nothing else on the host needs the same bytes."""
    in_inputs = set(schedule.overwritten.values())
    ends = [*schedule.inputs, *(it for at, it in enumerate(schedule.outputs) if at not in in_inputs)]
    host_steps = [job.work for job in schedule.jobs if isinstance(job.work, HostStep)]
    on_host = [*ends, *(value for step in host_steps for value in (*step.reads, *step.writes))]
    users = Counter(schedule.home(value)[0] for value in on_host)
    used = {schedule.home(value)[0] for job in schedule.jobs for value in (*job.work.reads, *job.work.writes)}
    loans = []
    for value in ends:
        home, _ = schedule.home(value)
        is_its_own = (
            users[home] == 1
            and home in used
            and not (home.is_constant or isinstance(home, Tabulated))
            and not outlives_the_run(home)
        )
        pays = is_free(value.type.nbytes) or value.type.nbytes >= least_bytes
        if is_its_own and pays and known_equal(home.type.nbytes, value.type.nbytes):
            loans.append(home)
    return loans
