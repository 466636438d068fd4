"""The gated family: two layers of the same rows, of which one is only read by the other's epilogue."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from clbackend.ir.sizes import Length
from clbackend.ir.values import Value
from clbackend.kernels.convolution import gpu
from clbackend.kernels.expression import Expression, Result, results_of, substitute
from clbackend.kernels.products import Layer
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Task, Variant, register, tuning_key
from clbackend.kernels.work import Work
from clbackend.threads import cached_property


@dataclass(frozen=True, eq=False)
class Gated(Task):
    """The layers are of one kind, and have the same even number of filters."""

    family = "gated"
    gate: Layer
    gated: Layer
    links: Sequence[Value]  # As which the epilogue of `gated` reads the gate's results.

    @property
    def reads(self) -> Sequence[Value]:
        return [it for it in (*self.gate.reads, *self.gated.reads) if it not in self.links]

    @property
    def writes(self) -> Sequence[Value]:
        return self.gated.writes

    @property
    def multiply_adds(self) -> Length:
        return self.gate.multiply_adds + self.gated.multiply_adds

    @property
    def signature(self) -> str:
        return f"{self.gated.family} {self.gated.signature}"

    def former_keys(self) -> Iterator[str]:
        """On a GPU it has a convolution's variants."""
        return (tuning_key(it) for it in self.gated.as_convolution()[-1:] if isinstance(it, Task))

    @property
    def epilogue(self) -> Expression:
        """Of both sums."""
        second = Result(self.gate.accumulator, position=1)
        gate = substitute(self.gate.epilogue, dict.fromkeys(results_of(self.gate.epilogue), second))
        return substitute(self.gated.epilogue, dict.fromkeys(self.links, gate))

    @cached_property
    def paired(self) -> Layer:
        both = self.gated.with_filters_of([self.gated, self.gate], run=2)
        return replace(both, epilogue=self.epilogue, is_paired=True)


def _apart(task: Gated, target: Target) -> list[Work]:
    return [task.gate, task.gated]


_ON_GPU, _PREFERENCES = gpu.borrowed(lambda task: task.paired.as_convolution())
register(Gated, *_ON_GPU, Variant("apart", _apart), preferences=_PREFERENCES)
