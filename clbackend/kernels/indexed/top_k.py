"""The largest elements of each row, by a merge sort that keeps only the first k of every run.

Short runs are ranked by insertion, then merged in pairs, so a row of n costs O(n log k) at most.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from clbackend.ir.sizes import Length, is_free, smaller, typical
from clbackend.ir.values import INT32, TensorType, Value, ceil_div
from clbackend.kernels.cpu.sizing import cpu_share
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Task, Variant, on_cpu, register
from clbackend.kernels.work import Work, launch

_LONGEST_INSERTION = 32


@dataclass(frozen=True, eq=False)
class TopK(Task):
    """Along the last axis, largest first. Equal elements keep their order, and NaN ranks below all."""

    family = "top_k"
    values: Value
    indices: Value
    x: Value

    @property
    def reads(self) -> Sequence[Value]:
        return [self.x]

    @property
    def writes(self) -> Sequence[Value]:
        return [self.values, self.indices]

    @property
    def signature(self) -> str:
        return f"{self.x.type} k={self.values.shape[-1]}"


def _emit(task: TopK, target: Target, run: int = 16, span: int = 4) -> Iterator[Work]:
    """`run` elements are ranked by each work-item at first, and `span` results merged by each later."""
    x, length, k = task.x, task.x.shape[-1], task.values.shape[-1]
    rows, group = x.size // length, 1 if target.is_cpu and span > 4 else None

    def rankings(width: Length) -> tuple[Value, dict[str, Length]]:
        runs, kept = ceil_div(length, width), smaller(k, width)
        sizes = {"length": length, "width": width, "runs": runs, "kept": kept}
        return Value(TensorType((rows, runs, kept), INT32)), sizes

    ranked, sizes = rankings(smaller(run, length))
    yield launch(
        "indexed/top_k_insert",
        rows * sizes["runs"],
        reads={"x": x},
        writes={"ranked": ranked},
        scalars=sizes,
        group=group,
    )
    must_merge = is_free(length)  # So that the kernels are the same for every length.
    while must_merge or sizes["runs"] > 1:
        must_merge = False
        halves = {f"half_{name}": sizes[name] for name in ("width", "runs", "kept")}
        merged, sizes = rankings(smaller(2 * sizes["width"], length))
        pieces = ceil_div(sizes["kept"], span)
        yield launch(
            "indexed/top_k_merge",
            rows * sizes["runs"] * pieces,
            reads={"x": x, "ranked": ranked},
            writes={"merged": merged},
            scalars={**sizes, **halves, "span": span, "pieces": pieces},
            group=group,
        )
        ranked = merged
    yield launch(
        "indexed/top_k_collect",
        rows * k,
        reads={"x": x, "ranked": ranked},
        writes={"values": task.values, "indices": task.indices},
        scalars={"length": length, "k": k},
    )


def _cpu_settings(task: TopK, target: Target) -> list[Settings]:
    # While few are kept, one comparison turns most elements away, so long runs are cheap.
    is_few = typical(task.values.shape[-1]) <= _LONGEST_INSERTION
    run = typical(cpu_share(typical(task.x.size), target, least=4096)) if is_few else _LONGEST_INSERTION
    return [{"run": run, "span": 1024}]


# The portable variant's small work-items are what GPUs want too.
register(TopK, Variant("long_runs", _emit, _cpu_settings, on_cpu), Variant("portable", _emit))
