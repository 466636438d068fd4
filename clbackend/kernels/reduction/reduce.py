"""The reduction of one axis."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from clbackend.ir.sizes import Length, known_equal
from clbackend.ir.values import Value
from clbackend.kernels.expression import Expression, Formula, flatten, operands_of, primitives_of
from clbackend.kernels.reducer import Reducer
from clbackend.kernels.reduction.lines import VARIANTS, LinePlan, Lines
from clbackend.kernels.variants import register, tuning_key
from clbackend.kernels.work import Launch


@dataclass(frozen=True, eq=False)
class Reduce(Lines):
    """Gives [outer, inner] results of type `reducer.result`.

    Rows of floats may have a `prologue`, which is reduced in place of each element of `x`, its `Result`. Its
    tensors have one element, one for each row, or the size of `x`.
    """

    family = "reduction"
    reducer: Reducer
    prologue: Expression | None = None

    @property
    def sources(self) -> Sequence[Value]:
        return [self.x, *(operands_of(self.prologue) if self.prologue else ())]

    @property
    def passes(self) -> int:
        return 1 + len(primitives_of(self.prologue) if self.prologue else ())

    @property
    def channels(self) -> Length:
        return self.inner

    @property
    def signature(self) -> str:
        return f"{self.reducer} {self.outer}x{self.length}x{self.inner}"

    def former_keys(self) -> Iterator[str]:
        """The norms had a reducer of squares."""
        if self.reducer.operation == "sum":
            yield tuning_key(replace(self, reducer=replace(self.reducer, operation="squares")))

    def describe(self, plan: LinePlan) -> Iterator[Launch]:
        if not self.is_of_rows:
            return plan.launches("reduction/columns", {}, {}, reducer=self.reducer)
        first = flatten(self.prologue, self._prologue_access, "p") if self.prologue else Formula()
        return plan.launches(
            "reduction/rows", first.reads, first.scalars, reducer=self.reducer, prologue=first.lines
        )

    def _prologue_access(self, operand: Value) -> str:
        if known_equal(operand.size, 1):
            return "single"
        return "flat" if known_equal(operand.size, self.x.size) else "by_row"


register(Reduce, *VARIANTS)
