"""Tasks that finish each result with an elementwise expression before they store it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

from clbackend.ir.sizes import Length, computed, known_among, known_equal
from clbackend.ir.values import Value, ceil_div
from clbackend.kernels.cpu.epilogue import for_cpu
from clbackend.kernels.expression import Expression, Formula, flatten, operands_of
from clbackend.kernels.variants import Task
from clbackend.storable import storable


@dataclass(frozen=True, eq=False)
class Producer(Task):
    """Computes rows of `channels` results, and stores `epilogue` of each in `y`.

    The epilogue reads the result through a `Result` leaf. Its tensors have the size of `y`, one element,
    one element per channel, or else a last axis of 1 and an element for each of some equal runs of rows.
    Fusion extends it, and replaces `y` with a tensor of the same size, so take the
    geometry from the task's own fields and the stored type from `y`.
    """

    y: Value
    epilogue: Expression

    @property
    @abstractmethod
    def channels(self) -> Length: ...

    @property
    @abstractmethod
    def sources(self) -> Sequence[Value]:
        """What the task reads, apart from its epilogue."""

    @property
    def reads(self) -> Sequence[Value]:
        return [*self.sources, *operands_of(self.epilogue)]

    @property
    def writes(self) -> Sequence[Value]:
        return [self.y]

    def can_read(self, operand: Value, y: Value) -> bool:
        """Whether an epilogue that stores to `y` can read `operand`."""
        rows = (operand.size,), operand.shape[-1:], y.shape[-1:]
        return known_among(operand.size, (1, y.size)) or all(known_equal(it, [self.channels]) for it in rows)

    def access(self, operand: Value) -> str:
        """How the epilogue reads one of its tensors."""
        if known_equal(operand.size, 1):
            return "single"
        if not known_equal(operand.size, self.y.size) and known_equal(operand.shape[-1], 1):
            return "run"
        return "row" if known_equal(operand.size, self.channels) else "flat"

    def formula(self, prefix: str = "e") -> Formula:
        formula = flatten(self.epilogue, self.access, prefix)
        for name in (f"{line.name}_in" for line in formula.lines if line.kind == "run"):
            factor, shift = division_by(self.y.size // formula.reads[name].size)
            formula.scalars |= {f"{name}_factor": factor, f"{name}_shift": shift}
        return formula

    def cpu_formula(self) -> Formula:
        return replace(self, epilogue=for_cpu(self.epilogue)).formula()


def division_by(divisor: Length) -> tuple[Length, Length]:
    """A factor and a shift: below 2^31, n // divisor is n * uint(factor) >> (31 + shift)."""
    return computed(_factor, divisor), computed(_shift, divisor)


@storable
def _shift(divisor: int) -> int:
    return (divisor - 1).bit_length()


@storable
def _factor(divisor: int) -> int:
    return ceil_div(2 ** (31 + _shift(divisor)), divisor) - 2**32 if divisor else 0
