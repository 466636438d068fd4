"""Kernel families, their variants, and the choice among them.

One list of variants per family feeds selection, tests and tuning.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

from clbackend.ir.sizes import Length, is_free, key_of, typical
from clbackend.ir.values import Value
from clbackend.kernels.target import Target
from clbackend.kernels.work import Launch, Work

Settings = Mapping[str, int]


class Task(Work):
    """A problem for a kernel family, stated without regard to any device."""

    family: ClassVar[str]

    @property
    @abstractmethod
    def signature(self) -> str:
        """Names what decides the task's speed. Tuning files store it, so new wording needs `former_keys`."""

    def former_keys(self) -> Iterable[str]:
        """Under which earlier releases tuned the same work. They count where it has no entry of its own."""
        return ()

    @property
    def multiply_adds(self) -> Length:
        return 0

    @property
    def occupancy(self) -> Length:
        """1, or for a task that free lengths may empty, 0 in those calls."""
        return 1

    @property
    def likely_contents(self) -> Mapping[Value, int]:
        """For the tuner: the number to fill an input with, where noise would change the amount of work."""
        return {}

    def bytes_used(self, value: Value) -> Length:
        """Of a tensor that one of its launches takes."""
        return value.type.nbytes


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
    suits: Callable[..., Length] = _always


@dataclass(frozen=True)
class Choice:
    family: str
    variant: str
    settings: tuple[tuple[str, int], ...] = ()

    @staticmethod
    def of(family: str, variant: str, settings: Settings) -> Choice:
        return Choice(family, variant, tuple(sorted(settings.items())))

    @property
    def definition(self) -> Variant:
        return next(it for it in FAMILIES[self.family] if it.name == self.variant)

    @property
    def is_portable(self) -> bool:
        return self.variant == FAMILIES[self.family][-1].name

    def __str__(self) -> str:
        settings = ", ".join(f"{name}={value}" for name, value in self.settings)
        return f"{self.family}.{self.variant}" + (f"({settings})" if settings else "")


Tuned = Mapping[str, Choice | None]  # By `tuning_key`. None where the default has won.


class Preference(NamedTuple):
    variant: str
    settings: Settings
    pays: Length = 1  # For free sizes: 1 in the calls where it beats the preferences after it, else 0.


Preferences = Callable[[Any, Target], Iterable[Preference]]
FAMILIES: dict[str, tuple[Variant, ...]] = {}
_PREFERENCES: dict[str, Preferences] = {}


def register(task_type: type[Task], *variants: Variant, preferences: Preferences | None = None) -> None:
    """Declare a family's variants, best first. The last is the portable one, valid for every task.

    Where no one order is best, `preferences(task, target)` names the candidates that go ahead of the others.
    """
    FAMILIES[task_type.family] = variants
    if preferences:
        _PREFERENCES[task_type.family] = preferences


@dataclass
class Selector:
    """Picks a variant for each task: the tuned one, else the family's preference, else the first."""

    target: Target
    tuned: Tuned = field(default_factory=dict)
    rejected: set[tuple[str, Choice]] = field(default_factory=set)  # What the driver could not run.
    has_fallen_back: bool = False  # Whether a program has failed to build, which may not happen again.

    def candidates(self, task: Task) -> Iterator[Choice]:
        key = tuning_key(task) if self.rejected else ""
        for variant in FAMILIES[task.family]:
            if variant.applies(self.target):
                for settings in variant.settings(task, self.target):
                    choice = Choice.of(task.family, variant.name, settings)
                    if (key, choice) not in self.rejected:
                        yield choice

    def tuned_choice(self, task: Task) -> Choice | None:
        if not self.tuned:
            return None
        keys = tuning_key(task), *task.former_keys()
        found = next((self.tuned[key] for key in keys if key in self.tuned), None)
        return found and replace(found, family=task.family)

    def choose(self, task: Task) -> Choice:
        """For a typical call."""
        return next(choice for choice, is_in_use in self.choices(task) if typical(is_in_use))

    def choices(self, task: Task) -> Iterator[tuple[Choice, Length]]:
        """Those that between them serve every call. With each, 1 in the calls that it serves, else 0."""
        unserved, seen = task.occupancy, {key_of(0)}
        for choice, pays in self._in_order(task):
            serves = pays * choice.definition.suits(task, **dict(choice.settings))
            if key_of(serves) not in seen:
                yield choice, unserved * serves
                if not is_free(serves):
                    return
                unserved *= 1 - serves
                seen.add(key_of(serves))

    def _in_order(self, task: Task) -> Iterator[tuple[Choice, Length]]:
        # A stored choice counts only while it is a candidate: the file may come from another release.
        if (tuned := self.tuned_choice(task)) and tuned in self.candidates(task):
            yield tuned, 1
        if preferences := _PREFERENCES.get(task.family):
            for variant, settings, pays in preferences(task, self.target):
                choice = Choice.of(task.family, variant, settings)
                if not self.rejected or (tuning_key(task), choice) not in self.rejected:
                    yield choice, pays
        yield from ((choice, 1) for choice in self.candidates(task))

    def reject(self, task: Task, choice: Choice) -> None:
        self.rejected.add((tuning_key(task), choice))

    def emit(self, task: Task, choice: Choice) -> Sequence[Work]:
        return list(choice.definition.emit(task, self.target, **dict(choice.settings)))

    def carry_out(self, task: Task) -> Iterator[Work]:
        """As part of another task's variant. A launch is empty in the calls that it does not serve."""
        for choice, is_in_use in self.choices(task):
            for work in self.emit(task, choice):
                yield replace(work, items=work.items * is_in_use) if isinstance(work, Launch) else work


def tuning_key(task: Task) -> str:
    return f"{task.family} {task.signature}"
