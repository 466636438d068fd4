"""One function on a device: which of its lengths are free, and what has been built for them."""

from __future__ import annotations

import logging
from _thread import RLock
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from clbackend.bounded_cache import BoundedCache
from clbackend.compiler.schedule import Graph
from clbackend.compiler.specialization import Contents, Infer, with_free_lengths
from clbackend.compiler.stored_limits import check_memory
from clbackend.errors import DeviceError
from clbackend.execution.executable import Executable
from clbackend.execution.plan import Plan
from clbackend.ir.dimensions import STATIC, Dimensions, Sizes
from clbackend.ir.outline import Axis, Outline
from clbackend.ir.sizes import is_free
from clbackend.ir.values import Shape
from clbackend.threads import new_reentrant_lock

log = logging.getLogger("clbackend")

PLANS_KEPT, PLAN_BYTES_KEPT = 256, 64 * 2**20
SPECIALIZATIONS_KEPT, SPECIALIZATION_BYTES_KEPT = 32, 64 * 2**20
# Beside those bytes, so many times what the largest specialization holds: weights may have several layouts.
_LAYOUTS_KEPT = 3


@dataclass(frozen=True, eq=False)
class Specialization:
    """A function compiled for the calls whose sizes match `pattern`, and meet its dimensions' conditions."""

    graph: Graph
    executable: Executable
    pattern: Sequence[Sequence[int]]  # Each input's shape, and then each of the contents.
    dimensions: Dimensions

    def sizes_for(self, numbers: Sequence[Sequence[int]]) -> Sizes | None:
        if list(map(len, numbers)) != list(map(len, self.pattern)):
            return None
        free = []
        for expected, given in zip(self.pattern, numbers, strict=True):
            for wanted, number in zip(expected, given, strict=True):
                if is_free(wanted):
                    free.append(number)
                elif wanted != number:
                    return None
        return self.dimensions.sizes_for(free) if free else STATIC


class Call(NamedTuple):
    """All that it takes to run on inputs of certain sizes."""

    executable: Executable
    plan: Plan
    graph: Graph


class CompiledFunction:
    """An axis is free if it is in `declared_free`, or once calls have given it two lengths. Thread-safe."""

    def __init__(
        self,
        infer: Infer,
        build: Callable[[Graph], Executable],
        declared_free: Collection[Axis] = (),
        lock: RLock | None = None,
    ) -> None:
        self.calls = BoundedCache[Hashable, Call](PLANS_KEPT, PLAN_BYTES_KEPT)
        self._infer, self._build = infer, build
        self._lock = lock or new_reentrant_lock()
        self._free = frozenset(declared_free)
        self._first_shapes: Sequence[Shape] = ()
        self._specializations: list[Specialization] = []  # The latest to be used last.
        self._specialization_bytes = 0

    @property
    def nbytes(self) -> int:
        return self._specialization_bytes + self.calls.nbytes

    def call_for(self, shapes: tuple[Shape, ...], contents: Contents) -> Call | Outline:
        """An outline that `infer` gives is passed on."""
        key = (shapes, *map(tuple, contents.values())) if contents else shapes
        if call := self.calls.get(key):
            return call
        with self._lock:
            found = self._find([*shapes, *contents.values()]) or self._add(shapes, contents)
            if isinstance(found, Outline):
                return found
            specialization, sizes = found
            plan = specialization.executable.plan(sizes)
            steps = specialization.executable.recipe.steps
            check_memory(plan.arena.peak_live_bytes, ((it.labels, it.action.writes) for it in steps))
            call = Call(specialization.executable, plan, specialization.graph)
            self.calls.keep(key, call, plan.nbytes)
            return call

    def _find(self, numbers: Sequence[Sequence[int]]) -> tuple[Specialization, Sizes] | None:
        for it in reversed(self._specializations):
            if sizes := it.sizes_for(numbers):
                self._specializations = [*(other for other in self._specializations if other is not it), it]
                return it, sizes
        return None

    def _add(self, shapes: tuple[Shape, ...], contents: Contents) -> tuple[Specialization, Sizes] | Outline:
        free = self._free.union(_changed(self._first_shapes or shapes, shapes))
        made = self._specialize_freely(shapes, contents, free) if free or contents else None
        if made is None:
            if isinstance(graph := self._infer(shapes, contents), Outline):
                return graph
            made = Specialization(graph, self._build(graph), [*shapes, *contents.values()], Dimensions())
        if isinstance(made, Outline):
            return made
        sizes = made.sizes_for([*shapes, *contents.values()])
        assert sizes is not None
        # What it supersedes goes, and with that the weights' layouts that only those use.
        kept = [it for it in self._specializations if free == self._free or not made.sizes_for(_example(it))]
        self._keep([*kept, made])
        self._free, self._first_shapes = free, self._first_shapes or shapes
        return made, sizes

    def _keep(self, specializations: Sequence[Specialization]) -> None:
        """As many of the last ones as there is room for, and only their plans."""
        kept = list(specializations[-SPECIALIZATIONS_KEPT:])
        room = SPECIALIZATION_BYTES_KEPT + _LAYOUTS_KEPT * max(_bytes_held([it]) for it in kept)
        while (held := _bytes_held(kept)) > room:
            del kept[0]
        self._specializations, self._specialization_bytes = kept, held
        executables = {it.executable for it in kept}
        for key in [key for key, call in self.calls.items() if call.executable not in executables]:
            self.calls.drop(key)

    def _specialize_freely(
        self, shapes: Sequence[Shape], contents: Contents, free: Collection[Axis]
    ) -> Specialization | Outline | None:
        """None if anything stands in the way that static lengths may not meet."""
        try:
            if isinstance(made := with_free_lengths(self._infer, shapes, contents, free), Outline):
                return made
            graph, pattern, dimensions = made
            return Specialization(graph, self._build(graph), pattern, dimensions)
        except DeviceError:
            raise
        except Exception as error:
            failure = error
        self._infer(shapes, contents)  # If the lengths themselves are wrong, this says so.
        log.info("compiling for fixed lengths, since free ones failed", exc_info=failure)
        return None


def _bytes_held(specializations: Sequence[Specialization]) -> int:
    holdings = {holder: size for it in specializations for holder, size in it.executable.holdings.items()}
    return sum(holdings.values())


def _changed(before: Sequence[Shape], after: Sequence[Shape]) -> Iterator[Axis]:
    for position, (old, new) in enumerate(zip(before, after, strict=True)):
        if len(old) == len(new):
            yield from ((position, axis) for axis, length in enumerate(new) if length != old[axis])


def _example(specialization: Specialization) -> list[Shape]:
    return [specialization.dimensions.example.shape(it) for it in specialization.pattern]
