"""Elementwise work on views, which needs no slice, transpose or concatenation beside it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from clbackend.ir.sizes import Length, common_divisor, divides, known_among, known_equal, occupancy, typical
from clbackend.ir.values import Value
from clbackend.kernels.copy.view import Strided, View, merged_axes
from clbackend.kernels.elementwise import Map, Rows
from clbackend.kernels.expression import Expression, fits_a_kernel, flatten, operands_of, primitives_of
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant, on_cpu, on_gpu, register
from clbackend.kernels.work import Pointer, Work

# A row's last lanes go one by one, so it must be whole vectors, or long.
_CPU_LANES, _LONG_ROW = 16, 256


@dataclass(frozen=True, eq=False)
class StridedMap(Strided):
    """Stores `expression` in `target`. Its tensors stand for their `views`, unless they have one element."""

    family = "strided_map"
    target: View
    expression: Expression
    views: Mapping[Value, View]

    @staticmethod
    def of(dense: Map) -> StridedMap:
        shape, size = dense.y.shape, dense.y.size
        views = {
            it: View.of(it).reshape(shape) if known_equal(it.size, size) else View.of(it).broadcast_to(shape)
            for it in dense.reads
            if not known_equal(it.size, 1)
        }
        return StridedMap(View.of(dense.y), dense.expression, views)

    @property
    def sides(self) -> Sequence[View]:
        return *self.views.values(), self.target

    @property
    def occupancy(self) -> Length:
        return occupancy(self.target.size)

    def with_sides(self, sides: Sequence[View]) -> StridedMap | None:
        lengths, *strides, own = merged_axes(sides[0].shape, [it.strides for it in sides])
        is_fast = divides(_CPU_LANES, lengths[-1]) or typical(lengths[-1]) >= _LONG_ROW
        is_contiguous = known_equal(own[-1], 1) and all(known_among(it[-1], (0, 1)) for it in strides)
        if not (is_fast and is_contiguous and fits_a_kernel(self.expression, 1, len(lengths))):
            return None
        return replace(self, target=sides[-1], views=dict(zip(self.views, sides, strict=False)))

    @property
    def reads(self) -> Sequence[Value]:
        return [self.views[it].value if it in self.views else it for it in operands_of(self.expression)]

    @property
    def writes(self) -> Sequence[Value]:
        return [self.target.value] if self.target.size else []

    @property
    def signature(self) -> str:
        lengths, *_ = merged_axes(self.target.shape, [it.strides for it in self.sides])
        types = " ".join(str(it.value.dtype) for it in self.sides)
        return f"{types} {lengths} steps={len(primitives_of(self.expression))}"

    def rows(self) -> tuple[Rows, int]:
        """With what divides the start of every row, in elements."""
        lengths, *strides = merged_axes(self.target.shape, [it.strides for it in self.sides])
        if len(lengths) == 1:
            lengths, strides = [1, *lengths], [[0, *it] for it in strides]
        by_operand = dict(zip(self.views, strides, strict=False))

        def access(operand: Value) -> str:
            if operand not in by_operand:
                return "single"
            return "column" if by_operand[operand][-1] == 0 else "row"

        formula = flatten(self.expression, access)
        reads: dict[str, Value | Pointer] = dict(formula.reads)
        scalars, starts = dict(formula.scalars), [self.target.offset, *strides[-1][:-1]]
        scalars |= {f"y_stride{axis}": it for axis, it in enumerate(strides[-1][:-1])}
        for name, operand in formula.reads.items():
            if operand in by_operand:
                reads[name], (*outer, step) = self.views[operand].start, by_operand[operand]
                scalars |= {f"{name}_stride{axis}": it for axis, it in enumerate(outer)}
                starts += [self.views[operand].offset, *outer] if known_equal(step, 1) else []
        rows = Rows(self.target.start, self.target.size, lengths, formula.lines, reads, scalars)
        return rows, common_divisor(*starts)


def _emit_spans(task: StridedMap, target: Target, lanes: int = 1) -> Iterator[Work]:
    rows, _ = task.rows()
    return rows.in_spans(target, lanes)


def _emit_vectors(task: StridedMap, target: Target, lanes: int) -> Iterator[Work]:
    rows, alignment = task.rows()
    return rows.in_vectors(target, common_divisor(lanes, alignment))


def _gpu_settings(task: StridedMap, target: Target) -> list[Settings]:
    widest = max(side.value.dtype.itemsize for side in task.sides)
    return [{"lanes": min(16 // widest, 8)}]


register(
    StridedMap,
    Variant("spans", _emit_spans, lambda task, target: [{"lanes": _CPU_LANES}], on_cpu),
    Variant("vectors", _emit_vectors, _gpu_settings, on_gpu),
    Variant("portable", _emit_spans),
)
