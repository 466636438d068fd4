"""How pools and resizes divide an NHWC result among work-items. `lib/sweep.cl.mako` is the other half."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from clbackend.ir.sizes import Length, common_divisor, divides, is_free, typical
from clbackend.ir.values import Value, ceil_div, round_up
from clbackend.kernels.cpu.sizing import cpu_share
from clbackend.kernels.epilogue import Producer
from clbackend.kernels.gpu import watchdog
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant, on_cpu, on_gpu
from clbackend.kernels.work import Launch, Number, Work, launch

_LEAST_CPU_ELEMENTS = 4096


@dataclass(frozen=True, eq=False)
class Sweep(Producer):
    """Makes an image from the image `x`, each of the `depth` channels on its own."""

    x: Value
    batch: Length
    depth: Length

    @property
    @abstractmethod
    def out_size(self) -> tuple[Length, Length]: ...

    @property
    def channels(self) -> Length:
        return self.depth

    @property
    def sources(self) -> Sequence[Value]:
        return [self.x]

    @property
    @abstractmethod
    def steps_per_result(self) -> Length:
        """As the watchdog counts them."""

    @property
    def most_gpu_lanes(self) -> int:
        return 16

    def launches(
        self,
        template: str,
        target: Target,
        lanes: int,
        whole_rows: bool,
        tables: Mapping[str, Value],
        scalars: Mapping[str, Number],
        **constants: Hashable,
    ) -> Iterator[Launch]:
        """With `whole_rows`, a work-item takes several rows of the result; without, one vector."""
        formula, (height, width) = self.formula(), self.out_size
        rows, vectors = self.batch * height, ceil_div(self.depth, lanes)
        span = cpu_share(rows, target, least=_LEAST_CPU_ELEMENTS // (width * self.depth))
        sizes = {"out_height": height, "out_width": width, "depth": self.depth}
        items = ceil_div(rows, span) if whole_rows else rows * width * vectors
        share = {"rows": rows, "span": span} if whole_rows else {"vectors": vectors, "first_item": 0}
        has_no_tail = divides(lanes, self.depth) or (whole_rows and self.depth >= lanes)
        whole = launch(
            template,
            items,
            reads={"x": self.x, **tables, **formula.reads},
            writes={"y": self.y},
            scalars={**scalars, **sizes, **share, **formula.scalars},
            group=1 if whole_rows else None,
            formula=formula.lines,
            lanes=lanes,
            whole_rows=whole_rows,
            tail=0 if has_no_tail else self.depth % lanes,
            **constants,
        )
        yield watchdog.shared_out(whole, target, "first_item", items, lanes * self.steps_per_result)


def covering_lanes(count: Length, most: int) -> int:
    """The narrowest vector of up to `most` lanes that holds `count` elements, or divides a free count."""
    return common_divisor(count, most) if is_free(count) else min(most, 1 << (count - 1).bit_length())


def gpu_lanes(x: Value, results: Length, depth: Length, target: Target) -> list[int]:
    """Vector widths along `depth` channels: 128 bits first, unless that leaves too few work-items."""
    widest = 16 // x.dtype.itemsize
    choices = [widest, min(widest, 4)]
    if typical(results) < widest * target.threads // 2:
        choices.reverse()
    return list(dict.fromkeys(covering_lanes(depth, lanes) for lanes in choices))


def _cpu_settings(task: Sweep, target: Target) -> list[Settings]:
    choices = dict.fromkeys(covering_lanes(task.depth, lanes) for lanes in (16, 8))
    # The fewest wasted lanes first, with a slight preference for wide vectors.
    ranked = sorted(choices, key=lambda lanes: round_up(typical(task.depth), lanes) * (1 + 2 / lanes))
    return [{"lanes": lanes, "whole_rows": 1} for lanes in ranked]


def _gpu_settings(task: Sweep, target: Target) -> list[Settings]:
    # A vector that does not divide the depth is loaded lane by lane, each into a register of its own.
    most = min(task.most_gpu_lanes, max(common_divisor(task.depth, 16), 4))
    widths = (min(it, most) for it in gpu_lanes(task.x, task.y.size, task.depth, target))
    return [{"lanes": lanes} for lanes in dict.fromkeys(widths)]


def sweep_variants(describe: Callable[[Any, Target, int, bool], Iterable[Launch]]) -> tuple[Variant, ...]:
    """A family's variants, from `describe(task, target, lanes, whole_rows)`."""

    def emit(task: Sweep, target: Target, lanes: int = 1, whole_rows: int = 0) -> Iterable[Work]:
        return describe(task, target, lanes, bool(whole_rows))

    return (
        Variant("rows", emit, _cpu_settings, on_cpu),
        Variant("vectors", emit, _gpu_settings, on_gpu),
        Variant("portable", emit),
    )
