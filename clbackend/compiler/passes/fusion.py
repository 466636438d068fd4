"""Elementwise work joins the job that computes its input, or that reduces its result.

Every step keeps its own rounding.
"""

from __future__ import annotations

from dataclasses import replace

from clbackend.compiler.passes.usage import Rewriting, Usage
from clbackend.compiler.schedule import Job, Schedule
from clbackend.ir.sizes import known_among, known_equal, typical
from clbackend.ir.values import FLOAT32, Value
from clbackend.kernels.elementwise import Map
from clbackend.kernels.epilogue import Producer
from clbackend.kernels.expression import (
    Expression,
    Result,
    fits_a_kernel,
    operands_of,
    primitives_of,
    substitute,
    walk,
)
from clbackend.kernels.frame.task import Frame
from clbackend.kernels.products import Products
from clbackend.kernels.reduction import Reduce
from clbackend.kernels.work import Work

# A longer expression saves little more, and takes registers and time to compile.
_MOST_NODES = 72
# An epilogue runs on a vector of channels; with fewer, a separate pass over whole vectors is faster.
_FEWEST_CHANNELS = 4
# Beside the reduction of such a row an epilogue costs nothing, and one work-item is enough for a prologue.
_ROW_LENGTHS = range(32, 16384 + 1)
_MOST_PROLOGUE_STEPS = 4
_MOST_REPEATED_STEPS = 2  # That every work-item takes again, to spare a launch.


def fuse_elementwise(schedule: Schedule) -> None:
    usage = Usage(schedule)
    jobs: dict[int, Job] = dict(enumerate(schedule.jobs))
    for position in range(len(jobs)):
        while isinstance(consumer := jobs[position].work, Map | Reduce):
            # Maps first, since nothing more joins once it is an epilogue; then the latest producer.
            feeders = sorted(_feeders(schedule, usage, position, consumer), reverse=True)
            feeders.sort(key=lambda it: not isinstance(jobs[it].work, Map))
            for earlier in feeders:
                feeder = jobs[earlier]
                if usage.can_wait(feeder.work, earlier, position) and (
                    fused := _fused(schedule, feeder.work, consumer)
                ):
                    labels = tuple(dict.fromkeys(jobs.pop(earlier).labels + jobs[position].labels))
                    jobs[position] = Job(fused, labels)
                    for home in {schedule.home(value)[0] for value in feeder.work.reads}:
                        usage.readers[home].remove(earlier)
                        usage.readers[home].add(position)
                    break
            else:
                break
    schedule.jobs = list(jobs.values())


def _feeders(schedule: Schedule, usage: Usage, position: int, consumer: Work) -> set[int]:
    """The jobs that alone write a tensor which `consumer` alone reads."""
    writers = (usage.private_writer(schedule.home(it)[0], position) for it in consumer.reads)
    return {it for it in writers if it is not None}


def _fused(schedule: Schedule, feeder: Work, consumer: Map | Reduce) -> Work | None:
    if isinstance(consumer, Reduce):
        return _with_prologue(schedule, feeder, consumer)
    if not isinstance(feeder, Map | Producer):
        return None
    y, home = consumer.y, schedule.home(feeder.y)[0]
    links = [value for value in consumer.reads if schedule.home(value)[0] is home]
    if any(
        not known_equal((value.size, value.dtype), (y.size, feeder.y.dtype)) for value in (feeder.y, *links)
    ):
        return None
    inner = feeder.expression if isinstance(feeder, Map) else feeder.epilogue
    replacements: dict[Expression, Expression] = dict.fromkeys(links, inner)
    expression = substitute(consumer.expression, replacements)
    if sum(1 for _ in walk(expression)) > _MOST_NODES:
        return None
    # A map broadcasts by a stride for each axis but the last, and an epilogue by a factor and a shift.
    if not fits_a_kernel(expression, y.size, len(y.shape) - 1 if isinstance(feeder, Map) else 2):
        return None
    if isinstance(feeder, Map):
        broadcasts = any(not known_among(it.size, (1, y.size)) for it in feeder.reads)
        return Map(y, expression) if not broadcasts or known_equal(feeder.y.shape, y.shape) else None
    others: list[Value] = [value for value in consumer.reads if value not in links]
    has_whole_vectors = typical(feeder.channels) >= _FEWEST_CHANNELS or isinstance(feeder, Frame)
    is_worthwhile = has_whole_vectors or _reduces_long_rows(feeder)
    if not is_worthwhile or not all(feeder.can_read(value, y) for value in others):
        return None
    return replace(feeder, y=y, epilogue=expression)


def _reduces_long_rows(work: Work) -> bool:
    return isinstance(work, Reduce) and work.is_of_rows and typical(work.length) in _ROW_LENGTHS


def _with_prologue(schedule: Schedule, feeder: Work, rows: Reduce) -> Reduce | None:
    """As for the squares whose mean is a variance."""
    if not isinstance(feeder, Map) or rows.prologue or not _reduces_long_rows(rows):
        return None
    y, home = feeder.y, schedule.home(feeder.y)[0]
    links = [it for it in rows.reads if schedule.home(it)[0] is home]
    whole = [it for it in feeder.reads if known_equal(it.size, y.size)]
    if not (
        whole
        and links == [rows.x]
        and known_equal((y.size, y.shape[-1:]), (rows.x.size, (rows.length,)))
        and all(it.dtype == FLOAT32 for it in (y, rows.x, *feeder.reads))
        and all(
            known_among(it.size, (1, y.size)) or known_equal(it.shape, (*y.shape[:-1], 1))
            for it in feeder.reads
        )
        and len(primitives_of(feeder.expression)) <= _MOST_PROLOGUE_STEPS
    ):
        return None
    return replace(rows, x=whole[0], prologue=substitute(feeder.expression, {whole[0]: Result(FLOAT32)}))


def inline_small_maps(schedule: Schedule) -> None:
    """A few steps on one number, or on one for each filter, join every epilogue that reads them."""
    rewriting = Rewriting(schedule)
    for position, job in reversed(rewriting.jobs.copy().items()):
        small = job.work
        if not isinstance(small, Map) or len(primitives_of(small.expression)) > _MOST_REPEATED_STEPS:
            continue
        readers = (
            rewriting.readers[rewriting.home(small.y)] if rewriting.only_writer(small.y) is not None else ()
        )
        inlined = {at: _inlined(rewriting, small, rewriting.jobs[at].work) for at in readers}
        if inlined and all(inlined.values()) and rewriting.can_wait(small, position, max(inlined)):
            labels = rewriting.remove(position)
            for at, work in inlined.items():
                assert work
                rewriting.put(at, work, before=labels)
    rewriting.finish()


def _inlined(rewriting: Rewriting, small: Map, reader: Work) -> Work | None:
    if not isinstance(reader, Products):
        return None
    home = rewriting.home(small.y)
    links = [it for it in operands_of(reader.epilogue) if rewriting.home(it) is home]
    kinds = {reader.access(it) for it in (*links, *small.reads)}
    if not kinds <= {"single", "row"} or any(rewriting.home(it) is home for it in reader.sources):
        return None
    if any(not known_equal((it.size, it.dtype), (small.y.size, small.y.dtype)) for it in links):
        return None
    if not all(known_among(it.size, (1, small.y.size)) for it in small.reads):
        return None
    epilogue = substitute(reader.epilogue, dict.fromkeys(links, small.expression))
    return replace(reader, epilogue=epilogue) if fits_a_kernel(epilogue, reader.y.size, 2) else None
