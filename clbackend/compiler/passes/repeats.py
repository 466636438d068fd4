"""Work that has been done before is not done again, as when three layers each quantize the same input."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

from clbackend.compiler.passes.usage import Usage
from clbackend.compiler.schedule import Job, Schedule
from clbackend.ir.sizes import is_free, key_of
from clbackend.ir.state import State
from clbackend.ir.values import Value
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import flatten
from clbackend.kernels.hybrid import QuantizeRows
from clbackend.kernels.indexed import GatherRows
from clbackend.kernels.work import Fault, Launch, Tabulated, Work


def share_repeats(schedule: Schedule) -> None:
    """The results of a repeat become views of the first's, which also reports any bad data for both."""
    usage, kept, firsts = Usage(schedule), list[Job](), dict[Hashable, int]()
    for position, job in enumerate(schedule.jobs):
        work = job.work
        is_settled = not any(usage.is_written_after(schedule.home(it)[0], position) for it in work.reads)
        is_only_writer = all(
            usage.writers[it] == [position] and not isinstance(it, State) and it not in schedule.inputs
            for it in work.writes
        )
        is_consulted = any(isinstance(it, Fault) and usage.readers[it] for it in work.writes)
        key = _key(schedule, work) if is_settled and is_only_writer and not is_consulted else None
        if key is None or (at := firsts.setdefault(key, len(kept))) == len(kept):
            kept.append(job)
            continue
        first = kept[at]
        results = zip(work.writes, first.work.writes, strict=True)
        schedule.views |= {it: (home, 0) for it, home in results if not isinstance(it, Fault)}
        kept[at] = Job(first.work, tuple(dict.fromkeys(first.labels + job.labels)))
    schedule.jobs = kept


def _key(schedule: Schedule, work: Work) -> Hashable:
    """Equal for work that gives the same bytes; None for the kinds that are not compared."""
    if isinstance(work, Launch):
        how: Hashable = work.kernel, _exact([work.items, *work.scalars, *(it.offset for it in work.pointers)])
    elif isinstance(work, Map):
        formula = flatten(work.expression, lambda _: "flat")
        tables = tuple(it for it in formula.reads.values() if it not in work.reads)
        how = formula.lines, tables, _exact(formula.scalars.values())
    elif isinstance(work, QuantizeRows):
        how = work.family, work.asymmetric
    elif isinstance(work, GatherRows):
        how = work.family, _exact([*work.lengths, work.count, work.batches, work.tables])
    else:
        return None
    places = tuple((_identity(home), *_exact([offset])) for home, offset in map(schedule.home, work.reads))
    return how, places, tuple((it.dtype, _exact(it.shape)) for it in (*work.reads, *work.writes))


def _identity(home: Value) -> Hashable:
    """Each operator makes its own table, as each layer does for the positions in its mask."""
    return key_of(home.entries) if isinstance(home, Tabulated) else home


def _exact(numbers: Iterable[Any]) -> tuple[Hashable, ...]:
    """Text tells 0.0 from -0.0."""
    return tuple(key_of(it) if is_free(it) else repr(it) for it in numbers)
