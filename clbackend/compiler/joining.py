"""Small independent launches without work-groups, as one. On a GPU a command costs more than their work."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, cast

from clbackend.compiler.dependence import Dependence
from clbackend.compiler.selection import Selection, Step
from clbackend.ir.sizes import Length, is_free, key_of, larger, smaller, typical
from clbackend.ir.values import MAX_TENSOR_BYTES, round_up
from clbackend.kernels.target import Target
from clbackend.kernels.work import Cut, Kernel, Launch, Number, Pointer, as_scalar, launch

_MOST_MEMBERS, _MOST_ARGUMENTS = 8, 256
_MOST_WAITING = 32  # Each keeps its inputs alive meanwhile.
_GRAIN = 64
# A member takes at most this share of the watchdog's budget. A longer launch hides its own command.
_SMALL_SHARE = 64
# Every distinct joined kernel compiles its members again. A model gets this many more than it has kernels.
_SPARE_BODIES = 32


def with_joined_launches(selection: Selection) -> Selection:
    if not selection.target.is_gpu:
        return selection
    levels = _levels(selection.steps, Dependence(selection.schedule))
    steps = [step for level in levels for step in _joined_steps(level, selection.target)]
    affordable = _affordable(steps, len(selection.kernels) + _SPARE_BODIES)
    kept = ([it] if it.members and _launch_of(it).kernel in affordable else it.parts for it in steps)
    return replace(selection, steps=[step for steps in kept for step in steps])


def _can_join(step: Step) -> bool:
    """Products are left out: layers share their large kernels, which each joining would compile again."""
    action = step.action
    if not isinstance(action, Launch) or action.kernel.group or not action.cut or action.cut.stop:
        return False
    multiplies = step.task and typical(step.task.multiply_adds)
    return not multiplies and typical(action.cut.count) * _SMALL_SHARE <= typical(action.cut.most)


def _levels(steps: Sequence[Step], dependence: Dependence) -> Iterator[list[Step]]:
    """The steps in lists of independent ones. One that can join waits until another step needs it."""
    waiting: list[list[Step]] = []
    for step in steps:
        needed = len(waiting)
        while needed and not any(dependence.between(it, step) for it in waiting[needed - 1]):
            needed -= 1
        if _can_join(step):
            if needed == len(waiting):
                waiting.append([])
            waiting[needed].append(step)
            if sum(map(len, waiting)) > _MOST_WAITING:
                yield waiting.pop(0)
        else:
            yield from waiting[:needed]
            del waiting[:needed]
            yield [step]
    yield from waiting


def _joined_steps(level: Sequence[Step], target: Target) -> Iterator[Step]:
    """As few steps as the arguments allow. Those that a typical call runs come together first."""
    if len(level) == 1:
        yield from level
        return
    members: list[Step] = []
    for step in sorted(level, key=lambda it: not typical(_launch_of(it).items)):
        if members and not (len(members) < _MOST_MEMBERS and _joined([*members, step], target)):
            yield from _as_one(members, target)
            members = []
        members.append(step)
    yield from _as_one(members, target)


def _as_one(members: Sequence[Step], target: Target) -> Sequence[Step]:
    are_alternatives = members[0].task and all(it.task is members[0].task for it in members)
    action = None if len(members) == 1 or are_alternatives else _joined(members, target)
    return [Step(action, ()).with_members(members)] if action else members


def _joined(members: Sequence[Step], target: Target) -> Launch | None:
    """Static numbers may be equal by chance, which makes layers differ. So they are shared only at need."""
    most = min(target.argument_bytes // 8, _MOST_ARGUMENTS)
    for shares_numbers in (False, True):
        made = _launch([_launch_of(it) for it in members], shares_numbers)
        if 2 * len(made.pointers) + len(made.scalars) <= most:
            return made if made.items <= MAX_TENSOR_BYTES else None
    return None


def _launch(launches: Sequence[Launch], shares_numbers: bool) -> Launch:
    reads, writes, scalars = _Arguments("x"), _Arguments("y"), _Arguments("n")
    members = []
    items: Length = 0
    for it in launches:
        count, inputs = larger(it.items, 0), len(it.kernel.inputs)
        names = [reads.name(pointer, _pointer_key(pointer)) for pointer in it.pointers[:inputs]]
        names += [writes.name(pointer, _pointer_key(pointer)) for pointer in it.pointers[inputs:]]
        numbers = dict(zip(dict(it.kernel.scalars), it.scalars, strict=True))
        numbers["items"] = as_scalar(count)  # Which is 0 in the calls that it does not serve.
        names += [scalars.name(number, _number_key(number, shares_numbers)) for number in numbers.values()]
        members.append((it.kernel, tuple(names)))
        items += round_up(count, _GRAIN)
    whole = launch(
        "lib/joined",
        items,
        reads=reads.by_name,
        writes=writes.by_name,
        scalars={**scalars.by_name, "first": 0},
        members=tuple(members),
        grain=_GRAIN,
    )
    most = reduce(smaller, (it.cut.most for it in launches if it.cut))
    return replace(whole, cut=Cut(items, most, "first"))


class _Arguments:
    """Those of one kind. Two with equal keys are passed once."""

    def __init__(self, prefix: str) -> None:
        self.by_name: dict[str, Any] = {}
        self._prefix = prefix
        self._names: dict[Hashable, str] = {}

    def name(self, argument: Pointer | Number, key: Hashable) -> str:
        name = self._names.setdefault(key, f"{self._prefix}{len(self._names)}")
        self.by_name[name] = argument
        return name


def _pointer_key(pointer: Pointer) -> Hashable:
    return pointer.value, pointer.dtype, key_of(pointer.offset)


def _number_key(number: Any, is_shared: bool) -> Hashable:
    if is_free(number):
        return key_of(number)
    return (number.dtype, number.tobytes()) if is_shared else object()


def _affordable(steps: Sequence[Step], bodies: int) -> set[Kernel]:
    """The joined kernels that are used most, up to so many members in all."""
    uses = Counter((_launch_of(it).kernel, len(it.members)) for it in steps if it.members)
    kernels = set()
    for (kernel, members), _ in uses.most_common():
        if members <= bodies:
            kernels.add(kernel)
            bodies -= members
    return kernels


def _launch_of(step: Step) -> Launch:
    return cast(Launch, step.action)
