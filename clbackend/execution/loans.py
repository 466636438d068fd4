"""Which inputs and outputs a relay uses where the caller has them, to spare a copy."""

from __future__ import annotations

from collections import Counter

from clbackend.compiler.passes.usage import outlives_the_run
from clbackend.compiler.schedule import Schedule
from clbackend.ir.values import Value
from clbackend.kernels.work import HostStep

_MOST_LOANS = 24  # Each is a kernel argument.
_LEAST_BYTES = 64 * 1024  # Copying fewer costs less than finding an array's address.


def loans_of(schedule: Schedule) -> dict[Value, Value]:
    """Each such value, and its home. They have the same bytes, and nothing else on the host needs those."""
    ends = [*schedule.inputs, *schedule.outputs]
    host_steps = [job.work for job in schedule.jobs if isinstance(job.work, HostStep)]
    on_host = [*ends, *(value for step in host_steps for value in (*step.reads, *step.writes))]
    users = Counter(schedule.home(value)[0] for value in on_host)
    used = {schedule.home(value)[0] for job in schedule.jobs for value in (*job.work.reads, *job.work.writes)}
    loans = {}
    for value in sorted(ends, key=lambda it: -it.type.nbytes)[:_MOST_LOANS]:
        home, _ = schedule.home(value)
        is_its_own = users[home] == 1 and home in used and home.data is None and not outlives_the_run(home)
        pays = value.type.nbytes >= _LEAST_BYTES or schedule.parts > 1
        if is_its_own and pays and home.type.nbytes == value.type.nbytes:
            loans[value] = home
    return loans
