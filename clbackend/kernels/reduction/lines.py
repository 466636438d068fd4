"""How lines of elements are divided among work-items. `reduction/lines.cl.mako` is the other half."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from clbackend.ir.sizes import Length, is_free, known_equal, reaches, typical
from clbackend.ir.values import Value, ceil_div
from clbackend.kernels.cpu.sizing import cpu_share
from clbackend.kernels.epilogue import Producer
from clbackend.kernels.gpu import watchdog
from clbackend.kernels.sweep import covering_lanes, gpu_lanes
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant, on_cpu, on_gpu
from clbackend.kernels.work import Launch, Number, Work, launch
from clbackend.threads import cached_property

_LEAST_CPU_ELEMENTS = 16384
# Very many short rows are worth a kernel of their own, in which the loop along a row unrolls.
_MANY_ROWS, _SHORT_ROW = 1024, 64
_LEAST_STEPS_PER_MEMBER, _FEWEST_MEMBERS = 2, 16
_WIDEST_ACCUMULATOR = 8


@dataclass(frozen=True, eq=False)
class Lines(Producer):
    """Works along the middle axis of `x`, seen as [outer, length, inner]. No length is 0.

    Vectors lie along that axis where `inner` is 1, and across it otherwise.
    """

    x: Value
    outer: Length
    length: Length
    inner: Length

    @property
    def sources(self) -> Sequence[Value]:
        return [self.x]

    @property
    def outputs(self) -> dict[str, Value]:
        return {"y": self.y}

    @property
    def writes(self) -> Sequence[Value]:
        return list(self.outputs.values())

    @property
    @abstractmethod
    def passes(self) -> int:
        """Over each line, as the watchdog counts them."""

    @abstractmethod
    def describe(self, plan: LinePlan) -> Iterable[Launch]: ...

    def units(self, lanes: int) -> Length:
        """The number of rows, or of vectors of columns."""
        return self.outer * ceil_div(self.inner, lanes)

    @cached_property
    def is_of_rows(self) -> bool:
        """Whether the elements of a line are adjacent."""
        return known_equal(self.inner, 1)

    def fitting_lanes(self, most: int) -> int:
        if not self.is_of_rows:
            return covering_lanes(self.inner, most)
        return most if is_free(self.length) else min(most, 1 << self.length.bit_length() - 1)


@dataclass(frozen=True)
class LinePlan:
    """A unit goes to a work-group of `members`; with one member, that takes `span` units, or else one."""

    task: Lines
    lanes: int
    members: int
    span: Length | None
    target: Target

    def launches(
        self, template: str, tables: Mapping[str, Value], scalars: Mapping[str, Number], **constants: Hashable
    ) -> Iterator[Launch]:
        task, formula = self.task, self.task.formula()
        is_short = task.is_of_rows and not is_free(task.length) and task.length <= _SHORT_ROW
        is_hot = self.span is not None and is_short and typical(task.outer) >= _MANY_ROWS
        tail = (task.length if task.is_of_rows else task.inner) % self.lanes
        span = 1 if self.span is None else self.span
        sizes = {"span": span, "inner": task.inner}
        sizes |= {} if is_hot else {"length": task.length}
        units = task.units(self.lanes)
        whole = launch(
            template,
            ceil_div(units, span) * self.members,
            reads={"x": task.x, **tables, **formula.reads},
            writes=task.outputs,
            scalars={"first_unit": 0, "units": units, **sizes, **scalars, **formula.scalars},
            group=self.members if self.span is not None or self.members > 1 else None,
            formula=formula.lines,
            lanes=self.lanes,
            members=self.members,
            known_length=task.length if is_hot else None,
            tail="free" if is_free(tail) else tail,
            **constants,
        )
        steps_each = task.passes * _vectors_along(task, self.lanes) * self.lanes
        yield watchdog.shared_out(whole, self.target, "first_unit", units, steps_each)


def _emit(task: Lines, target: Target, lanes: int = 1, members: int = 1) -> Iterable[Work]:
    # Whatever the variant, a line that would keep a work-item too long gets as many more as it needs.
    steps, most = task.passes * _vectors_along(task, lanes), _most_members(task, target, lanes)
    while steps > members * watchdog.group_steps(target) and 2 * members <= most:
        members *= 2
    return task.describe(LinePlan(task, lanes, members, None, target))


def _emit_spans(task: Lines, target: Target, lanes: int) -> Iterable[Work]:
    units = task.units(lanes)
    span = cpu_share(units, target, least=_LEAST_CPU_ELEMENTS * units // task.x.size)
    return task.describe(LinePlan(task, lanes, 1, span, target))


def _suits(task: Lines, lanes: int = 1, members: int = 1) -> Length:
    """A row has at least one vector."""
    return reaches(task.length, lanes) if task.is_of_rows else 1


def _cpu_settings(task: Lines, target: Target) -> list[Settings]:
    widths = (16, 4, 1) if task.is_of_rows and is_free(task.length) else (16, 8)
    return [{"lanes": lanes} for lanes in dict.fromkeys(map(task.fitting_lanes, widths))]


def _gpu_settings(task: Lines, target: Target) -> list[Settings]:
    if task.is_of_rows:
        return [{"lanes": task.fitting_lanes(16 // task.x.dtype.itemsize)}]
    return [{"lanes": lanes} for lanes in gpu_lanes(task.x, task.outer * task.inner, task.inner, target)]


def _group_settings(task: Lines, target: Target) -> list[Settings]:
    lanes = _gpu_settings(task, target)[0]["lanes"]
    starved = typical(task.units(lanes)) < target.threads // 2
    # A group reads a row coalesced. Mali gains nothing from that, and uses groups only to fill its cores.
    if not (starved or (target.has_fast_local_memory and task.is_of_rows)):
        return []
    if task.is_of_rows and typical(_vectors_along(task, lanes)) < _LEAST_STEPS_PER_MEMBER * _FEWEST_MEMBERS:
        lanes = 1
    steps = typical(_vectors_along(task, lanes))
    most = min(_most_members(task, target, lanes), steps if lanes == 1 else steps // _LEAST_STEPS_PER_MEMBER)
    return [{"lanes": lanes, "members": members} for members in (256, 128, 64, 32, 16) if members <= most]


def _vectors_along(task: Lines, lanes: int) -> Length:
    return task.length // lanes if task.is_of_rows else task.length


def _most_members(task: Lines, target: Target, lanes: int) -> int:
    shared = 2 if task.is_of_rows else lanes
    return min(
        target.max_group_size,
        target.local_memory // (shared * _WIDEST_ACCUMULATOR),
    )


VARIANTS = (
    Variant("spans", _emit_spans, _cpu_settings, on_cpu, _suits),
    Variant("groups", _emit, _group_settings, on_gpu, _suits),
    Variant("vectors", _emit, _gpu_settings, on_gpu, _suits),
    Variant("portable", _emit),
)
