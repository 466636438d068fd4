"""Adding rows to a cache, after as many old ones as only the device knows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from clbackend.ir.sizes import Length, common_divisor, known_equal, larger, smaller
from clbackend.ir.values import Value, ceil_div
from clbackend.kernels.copy.view import Strided, View
from clbackend.kernels.cpu.sizing import cpu_share
from clbackend.kernels.gpu.grid import bounded_launches, divisors
from clbackend.kernels.gpu.watchdog import STEPS_PER_ACCESS
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant, on_cpu, on_gpu, register
from clbackend.kernels.work import Number, Pointer, Work, launch

_LEAST_CPU_ELEMENTS = 4096
_MOST_SPAN = 16


@dataclass(frozen=True, eq=False)
class Append(Strided):
    """`y` is [batch, heads, rows, width] floats. Entry b gets those `new` rows that fit, from `starts[b]` on.

    With `old`, the rows before those are its own, and all others are zero. Without, they stay as they are.
    """

    family = "append"
    own_axes = 4
    y: Value
    starts: Value
    new: View
    old: Value | None = None

    @property
    def sides(self) -> Sequence[View]:
        return [self.new]

    def with_sides(self, sides: Sequence[View]) -> Append | None:
        return replace(self, new=sides[0]) if known_equal(sides[0].strides[-1], 1) else None

    @property
    def reads(self) -> Sequence[Value]:
        return [self.starts, self.new.value, *filter(None, [self.old])]

    @property
    def writes(self) -> Sequence[Value]:
        return [self.y]

    @property
    def rows(self) -> Length:
        """That it writes, for each head."""
        return self.y.shape[2] if self.old else self.new.shape[2]

    @property
    def signature(self) -> str:
        batch, heads, _, width = self.y.shape
        return f"{batch * heads}x{self.rows}x{width}"

    def arguments(self, **more: Number) -> dict[str, Any]:
        """For `launch`, as indexed/append.cl.mako needs them."""
        _, heads, capacity, width = self.y.shape
        reads: dict[str, Value | Pointer] = {"starts": self.starts, "added": self.new.start}
        scalars = {"heads": heads, "capacity": capacity, "width": width, "rows": self.rows, **more}
        scalars |= zip(("added_entry", "added_head", "added_row"), self.new.strides, strict=False)
        scalars["added_rows"] = self.new.shape[2]
        if self.old:
            reads["old"], scalars["old_rows"] = self.old, self.old.shape[2]
        return {"reads": reads, "writes": {"y": self.y}, "scalars": scalars}


def _emit_rows(task: Append, target: Target) -> Iterator[Work]:
    batch, heads, _, width = task.y.shape
    span = cpu_share(batch * heads * task.rows, target, _LEAST_CPU_ELEMENTS // width)
    spans = ceil_div(task.rows, span)
    arguments = task.arguments(span=span, spans=spans)
    yield launch(
        "indexed/append_rows", batch * heads * spans, **arguments, group=1, lanes=common_divisor(16, width)
    )


def _emit_pieces(task: Append, target: Target, lanes: int = 1) -> Iterator[Work]:
    batch, heads, _, width = task.y.shape
    span = larger(smaller(batch * heads * task.rows * (width // lanes) // target.threads, _MOST_SPAN), 1)
    spans = ceil_div(task.rows, span)
    items = batch * heads * spans * (width // lanes)
    arguments = task.arguments(span=span, **divisors(items, pieces=width // lanes, spans=spans, heads=heads))
    return bounded_launches(
        "indexed/append_pieces", items, 2 * STEPS_PER_ACCESS * span, target, **arguments, lanes=lanes
    )


def _vector_settings(task: Append, target: Target) -> list[Settings]:
    starts = task.new.offset, *task.new.strides[:-1]
    return [{"lanes": 4}] if common_divisor(4, task.y.shape[-1], *starts) == 4 else []


register(
    Append,
    Variant("rows", _emit_rows, applies=on_cpu),
    Variant("vectors", _emit_pieces, _vector_settings, on_gpu),
    Variant("portable", _emit_pieces),
)
