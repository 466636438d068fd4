"""The reduction of one axis."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from clbackend.kernels.reducer import Reducer
from clbackend.kernels.reduction.lines import VARIANTS, LinePlan, Lines
from clbackend.kernels.variants import register
from clbackend.kernels.work import Launch


@dataclass(frozen=True, eq=False)
class Reduce(Lines):
    """Gives [outer, inner] results of type `reducer.result`."""

    family = "reduction"
    reducer: Reducer

    @property
    def channels(self) -> int:
        return self.inner

    @property
    def signature(self) -> str:
        return f"{self.reducer} {self.outer}x{self.length}x{self.inner}"

    def describe(self, plan: LinePlan) -> Iterator[Launch]:
        return plan.launches(
            "reduction/rows" if self.inner == 1 else "reduction/columns", {}, {}, reducer=self.reducer
        )


register(Reduce, *VARIANTS)
