"""Softmax of rows, in one kernel."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from clbackend.ir.sizes import Length, is_free
from clbackend.ir.values import FLOAT32, INT32, DType, Value
from clbackend.kernels.reducer import Reducer
from clbackend.kernels.reduction.lines import VARIANTS, LinePlan, Lines
from clbackend.kernels.variants import register
from clbackend.kernels.work import Launch, Number

_LONGEST_NARROW_SUM = 4095  # Terms have up to 19 bits.


@dataclass(frozen=True, eq=False)
class SoftmaxRows(Lines):
    """Gives each element's share of its row, as a `result`; `inner` is 1.

    `reduction/softmax.cl.mako` lists the `tables` and `scalars` that each input type needs.
    """

    family = "softmax"
    result: DType
    tables: Mapping[str, Value]
    scalars: Mapping[str, Number]
    logarithmic: bool = False  # Whether it gives the logarithm of each share.

    @property
    def passes(self) -> int:
        return 3

    @property
    def channels(self) -> Length:
        return self.length

    @property
    def signature(self) -> str:
        return f"{self.x.dtype}>{self.result} {self.outer}x{self.length}" + (
            " log" if self.logarithmic else ""
        )

    def describe(self, plan: LinePlan) -> Iterator[Launch]:
        term = FLOAT32 if self.x.dtype == FLOAT32 else INT32
        # Exponents count from the element that keeps them all from being positive.
        peak = "min" if float(self.scalars.get("beta", 1)) < 0 else "max"
        return plan.launches(
            "reduction/softmax",
            self.tables,
            self.scalars,
            peak=Reducer.of(peak, self.x.dtype, self.length),
            adder=Reducer.of(
                "sum", term, self.length, wide=is_free(self.length) or self.length > _LONGEST_NARROW_SUM
            ),
            result=self.result,
            logarithmic=self.logarithmic,
        )


register(SoftmaxRows, *VARIANTS)
