"""The attention family's task, and the arguments that all its kernels take."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from clbackend.ir.sizes import Length, divides, example_of, is_free, known_equal, volume
from clbackend.ir.values import Shape, Value
from clbackend.kernels.copy.view import Strided, View
from clbackend.kernels.expression import Expression, flatten, operands_of
from clbackend.kernels.gpu.grid import divisors
from clbackend.kernels.work import Number

_MOST_DEPTH = 1024


@dataclass(frozen=True, eq=False, kw_only=True)
class Attention(Strided):
    """The result is `softmax(beta * scores(scale * queries @ keys.T)) @ values`. All are floats,
    which the sides may store as halves.

    `scores` reads the product as its `Result`. Its tensors broadcast to `scores_shape`, whose last axis is
    the keys, and whose others count the batch's rows.
    """

    family = "attention"
    own_axes = 2
    queries: View  # [*batch, rows, depth]
    keys: View  # [*batch, length, depth]
    values: View  # [*batch, length, width]
    result: View  # [*batch, rows, width], with adjacent columns.
    scores: Expression
    scores_shape: Shape
    beta: float
    scale: float = 1.0
    zeroes_undefined: bool = False  # Whether a row whose softmax is NaN, as a hidden one's is, gives zeros.
    # [*batch, rows, 1]. A row sees only the keys before its end, or only the last `window` of those.
    # Ends are at least 1, and never fall from one row of a matrix to the next.
    ends: View | None = None
    window: int = 0
    sinks: View | None = None  # Likewise: one more score for each row, which has no value.

    @property
    def sides(self) -> Sequence[View]:
        return self.queries, self.keys, self.values, self.result

    def with_sides(self, sides: Sequence[View]) -> Attention | None:
        queries, keys, values, result = sides
        changed = (new for new, old in zip(sides, self.sides, strict=True) if new.value is not old.value)
        if not known_equal(result.strides[-1], 1) or not all(it.has_adjacent_elements for it in changed):
            return None
        return replace(self, queries=queries, keys=keys, values=values, result=result)

    @property
    def reads(self) -> Sequence[Value]:
        views = self.queries, self.keys, self.values, *self._by_row.values()
        return [*(view.value for view in views), *operands_of(self.scores)]

    @property
    def _by_row(self) -> dict[str, View]:
        return {name: view for name, view in (("ends", self.ends), ("sinks", self.sinks)) if view}

    @property
    def writes(self) -> Sequence[Value]:
        return [self.result.value] if self.result.size else []

    @property
    def depth(self) -> Length:
        return self.keys.shape[-1]

    @property
    def length(self) -> Length:
        return self.keys.shape[-2]

    @property
    def width(self) -> Length:
        return self.values.shape[-1]

    @property
    def all_rows(self) -> Length:
        return volume(self.queries.shape[:-1])

    @property
    def own_batch(self) -> Shape:
        """The batch, less any last axes along which keys and values repeat, as those of grouped heads do."""
        rank = len(self.keys.shape) - 2
        while rank and (
            known_equal(self.keys.shape[rank - 1], 1)
            or all(known_equal(it.strides[rank - 1], 0) for it in (self.keys, self.values))
        ):
            rank -= 1
        return self.keys.shape[:rank]

    @property
    def heads(self) -> Length:
        """That share their keys and values."""
        return volume(self.keys.shape[len(self.own_batch) : -2])

    @property
    def rows(self) -> Length:
        """Of all those heads together. The kernels take them as one matrix."""
        return self.heads * self.queries.shape[-2]

    @property
    def matrices(self) -> Length:
        return volume(self.own_batch)

    @property
    def has_small_heads(self) -> bool:
        return not any(is_free(it) or it > _MOST_DEPTH for it in (self.depth, self.width))

    @property
    def multiply_adds(self) -> Length:
        return self.all_rows * self.length * (self.depth + self.width)

    @property
    def likely_contents(self) -> Mapping[Value, int]:
        return {self.ends.value: example_of(self.length)} if self.ends else {}

    @property
    def signature(self) -> str:
        *batch, rows, depth = self.queries.shape
        order = "".join("k" if it.strides[-1] == 1 else "n" for it in (self.queries, self.keys))
        sizes = f"{volume(batch)}x{rows}x{self.length}x{depth}"
        types = f"{self.queries.value.dtype}*{self.keys.value.dtype}>{self.result.value.dtype}"
        return f"{types} {sizes} {order} width={self.width}"

    def arguments(self, by_inverse: bool) -> dict[str, Any]:
        """For `launch`, as attention/rows.cl.mako needs them. A GPU divides `by_inverse`."""
        formula = flatten(self.scores, self._access)
        scalars: dict[str, Number] = {"rows": self.rows, "length": self.length, **formula.scalars}
        scalars |= {"beta": self.beta, "query_scale": self.scale}
        scalars |= {"window": self.window} if self.window else {}

        def locate(name: str, view: View, axes: int, count: Length) -> None:
            """What takes a number below `count` apart, along so many first axes of the view."""
            merged = view.first_axes(axes).merged
            lengths = {f"{name}_length{axis}": it for axis, it in enumerate(merged.shape) if axis}
            scalars.update(divisors(count, **lengths) if by_inverse else lengths)
            scalars.update({f"{name}_stride{axis}": it for axis, it in enumerate(merged.strides)})
            scalars[f"{name}_step"] = view.strides[-1]

        for name, view in (("queries", self.queries), ("y", self.result), *self._by_row.items()):
            locate(name, view, -1, self.all_rows)
        for name, view in (("keys", self.keys), ("values", self.values)):
            locate(name, view, len(self.own_batch), self.matrices)
            scalars[f"{name}_row"] = view.strides[-2]
        for name in (f"{line.name}_in" for line in formula.lines if line.kind.startswith("by_")):
            locate(name, self._spread(formula.reads[name]), -1, self.all_rows)
        operands = {"queries": self.queries.start, "keys": self.keys.start, "values": self.values.start}
        operands |= {name: view.start for name, view in self._by_row.items()}
        return {
            "reads": operands | formula.reads,
            "writes": {"y": self.result.start},
            "scalars": scalars,
            "formula": formula.lines,
            "zeroes_undefined": self.zeroes_undefined,
        }

    def _spread(self, operand: Value) -> View:
        if known_equal(operand.size, volume(self.scores_shape)):
            return View.of(operand).reshape(self.scores_shape)
        return View.of(operand).broadcast_to(self.scores_shape)

    def _access(self, operand: Value) -> str:
        if known_equal(operand.size, 1):
            return "single"
        view = self._spread(operand)
        rows = view.first_axes(-1).merged
        return "by_key" if rows.strides[-1] == 0 and divides(self.rows, rows.shape[-1]) else "by_query"
