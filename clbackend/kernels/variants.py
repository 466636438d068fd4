"""Kernel families, their variants, and the choice among them.

One list of variants per family feeds selection, tests and tuning.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, ClassVar

from clbackend.ir.sizes import is_free
from clbackend.kernels.target import Target
from clbackend.kernels.work import Work

Settings = Mapping[str, int]


class Task(Work):
    """A problem for a kernel family, stated without regard to any device."""

    family: ClassVar[str]

    @property
    @abstractmethod
    def signature(self) -> str:
        """Names what decides the task's speed. Tuning files store it, so new wording needs a migration."""

    @property
    def multiply_adds(self) -> int:
        return 0


def anywhere(target: Target) -> bool:
    return True


def on_cpu(target: Target) -> bool:
    return target.is_cpu


def on_gpu(target: Target) -> bool:
    return target.is_gpu


def with_local_memory(target: Target) -> bool:
    return target.has_fast_local_memory


def _always(task: Any, **settings: int) -> int:
    return 1


def _no_settings(task: Any, target: Target) -> Iterable[Settings]:
    return [{}]


@dataclass(frozen=True)
class Variant:
    """One way to carry out a family's tasks.

    `settings(task, target)` lists the tile and work-group sizes worth trying, the default first. It is empty
    where the variant's preconditions fail. `emit(task, target, **settings)` returns launches, or other tasks.
    `applies(target)` says whether the device has what the variant needs.

    Neither of the first two may let a free size decide the kernel or the weights' layout, except through
    its `typical` value.
    A kernel that needs a free length to reach some bound says so in `suits(task, **settings)`, which is 1 in
    the calls that it serves and 0 in the others. Those go to the next candidate.
    """

    name: str
    emit: Callable[..., Iterable[Work]]
    settings: Callable[[Any, Target], Iterable[Settings]] = _no_settings
    applies: Callable[[Target], bool] = anywhere
    suits: Callable[..., int] = _always


FAMILIES: dict[str, tuple[Variant, ...]] = {}


def register(task_type: type[Task], *variants: Variant) -> None:
    """Declare a family's variants, best first. The last is the portable one, valid for every task."""
    FAMILIES[task_type.family] = variants


@dataclass(frozen=True)
class Choice:
    family: str
    variant: str
    settings: tuple[tuple[str, int], ...] = ()

    @property
    def definition(self) -> Variant:
        return next(it for it in FAMILIES[self.family] if it.name == self.variant)

    @property
    def is_portable(self) -> bool:
        return self.variant == FAMILIES[self.family][-1].name

    def __str__(self) -> str:
        settings = ", ".join(f"{name}={value}" for name, value in self.settings)
        return f"{self.family}.{self.variant}" + (f"({settings})" if settings else "")


@dataclass
class Selector:
    """Picks a variant for each task: the tuned one if there is one, else the first that applies."""

    target: Target
    tuned: Mapping[str, Choice] = field(default_factory=dict)  # By `tuning_key`.
    rejected: set[tuple[str, Choice]] = field(default_factory=set)  # What the driver could not run.

    def candidates(self, task: Task) -> Iterator[Choice]:
        key = tuning_key(task) if self.rejected else ""
        for variant in FAMILIES[task.family]:
            if variant.applies(self.target):
                for settings in variant.settings(task, self.target):
                    choice = Choice(task.family, variant.name, tuple(sorted(settings.items())))
                    if (key, choice) not in self.rejected:
                        yield choice

    def choose(self, task: Task) -> Choice:
        tuned = self.tuned.get(tuning_key(task)) if self.tuned else None
        # A stored choice counts only while it is a candidate: the file may come from another release.
        if tuned is not None and tuned in self.candidates(task):
            return tuned
        return next(self.candidates(task))

    def choices(self, task: Task) -> Iterator[tuple[Choice, int]]:
        """Those that between them serve every call. With each, 1 in the calls that it serves, else 0."""
        unserved, seen = 1, {0}
        for choice in chain([self.choose(task)], self.candidates(task)):
            suits = choice.definition.suits(task, **dict(choice.settings))
            if suits not in seen:
                yield choice, unserved * suits
                if not is_free(suits):
                    return
                unserved *= 1 - suits
                seen.add(suits)

    def reject(self, task: Task, choice: Choice) -> None:
        self.rejected.add((tuning_key(task), choice))

    def emit(self, task: Task, choice: Choice) -> Sequence[Work]:
        return list(choice.definition.emit(task, self.target, **dict(choice.settings)))


def tuning_key(task: Task) -> str:
    return f"{task.family} {task.signature}"
