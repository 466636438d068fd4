"""One portable kernel whose work-items each run a loop, so that a GPU may need it cut into launches."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from clbackend.ir.sizes import Length
from clbackend.ir.values import Value
from clbackend.kernels.gpu.grid import bounded_launches
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Task, Variant, register
from clbackend.kernels.work import Number, Pointer, Work


@dataclass(frozen=True, eq=False)
class Looping(Task):
    """The arguments of `bounded_launches`. The kernel adds `first` to `item`."""

    family = "looping"
    template: str
    items: Length
    steps_each: Length
    inputs: Mapping[str, Value | Pointer]
    outputs: Mapping[str, Value]
    scalars: Mapping[str, Number]
    constants: Mapping[str, Hashable] = field(default_factory=dict)

    @property
    def reads(self) -> Sequence[Value]:
        return [it.value if isinstance(it, Pointer) else it for it in self.inputs.values()]

    @property
    def writes(self) -> Sequence[Value]:
        return list(self.outputs.values())

    @property
    def signature(self) -> str:
        return f"{self.template} {self.items}x{self.steps_each}"


def _emit(task: Looping, target: Target) -> Iterator[Work]:
    return bounded_launches(
        task.template,
        task.items,
        task.steps_each,
        target,
        reads=task.inputs,
        writes=task.outputs,
        scalars=task.scalars,
        group=None,
        **task.constants,
    )


register(Looping, Variant("portable", _emit))
