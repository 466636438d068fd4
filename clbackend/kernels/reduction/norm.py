"""Normalizations of rows, in one kernel: a few statistics of each row, then a function of each element."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from clbackend.ir.sizes import Length
from clbackend.ir.values import Value
from clbackend.kernels.block_codes import QuantizeBlocks
from clbackend.kernels.expression import Expression, Variable, flatten, operands_of, primitives_of
from clbackend.kernels.reducer import Reducer
from clbackend.kernels.reduction.lines import VARIANTS, LinePlan, Lines
from clbackend.kernels.reduction.reduce import Reduce
from clbackend.kernels.variants import register, tuning_key
from clbackend.kernels.work import Launch, Number


class Statistic(NamedTuple):
    """`variable` becomes the `outcome` of the reduction, along a row, of each element's `term`."""

    variable: Variable
    reducer: Reducer
    term: Expression  # Its `Result` is an element of `x`. It reads tensors as the epilogue does.
    outcome: Expression  # Its `Result` is the reduction. Its tensors have one element, or one for each row.


@dataclass(frozen=True, eq=False)
class Norm(Lines):
    """The epilogue's `Result` is an element of `x`, which is floats. `inner` is 1.

    Every expression may read the variables of the statistics before it.
    """

    family = "norm"
    statistics: tuple[Statistic, ...]
    codes: QuantizeBlocks | None = None  # Of `y`, which the same kernel then makes.

    @property
    def outputs(self) -> dict[str, Value]:
        return super().outputs | (self.codes.outputs if self.codes else {})

    @property
    def sources(self) -> Sequence[Value]:
        expressions = (part for it in self.statistics for part in (it.term, it.outcome))
        return [self.x, *(operand for it in expressions for operand in operands_of(it))]

    @property
    def passes(self) -> int:
        terms = (self.epilogue, *(it.term for it in self.statistics))
        return sum(1 + len(primitives_of(term)) for term in terms) + 2 * bool(self.codes)

    @property
    def channels(self) -> Length:
        return self.length

    @property
    def signature(self) -> str:
        return f"{self.y.dtype} {self.outer}x{self.length} statistics={len(self.statistics)}"

    def former_keys(self) -> Iterator[str]:
        for statistic in self.statistics:
            alone = Reduce(self.y, self.epilogue, self.x, self.outer, self.length, 1, statistic.reducer)
            yield from (tuning_key(alone), *alone.former_keys())

    def describe(self, plan: LinePlan) -> Iterator[Launch]:
        reads: dict[str, Value] = {}
        scalars: dict[str, Number] = {}
        stages = []
        for variable, reducer, term, outcome in self.statistics:
            terms = replace(self, epilogue=term).formula(f"{variable.name}_term")
            outcomes = flatten(outcome, lambda it: "single" if it.size == 1 else "flat", f"{variable.name}_e")
            reads |= terms.reads | outcomes.reads
            scalars |= terms.scalars | outcomes.scalars
            stages.append((variable.name, reducer, terms.lines, outcomes.lines))
        if self.codes:
            scalars |= {"blocks": self.codes.scales.shape[0], "rows": self.outer, "factor": self.codes.factor}
        block_size = self.codes.block_size if self.codes else 0
        return plan.launches("reduction/norm", reads, scalars, stages=tuple(stages), block_size=block_size)


register(Norm, *VARIANTS)
