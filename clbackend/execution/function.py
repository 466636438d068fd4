"""One function on a device: which of its lengths are free, and what has been built for them."""

from __future__ import annotations

from _thread import RLock
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import NamedTuple

from clbackend.bounded_cache import BoundedCache
from clbackend.compiler.guard import Contents, Order
from clbackend.execution.executable import Executable, bytes_held
from clbackend.execution.plan import Plan
from clbackend.ir.outline import Axis, Outline
from clbackend.ir.size_programs import Lengths
from clbackend.ir.sizes import Length
from clbackend.ir.values import Shape
from clbackend.threads import new_reentrant_lock

PLANS_KEPT, PLAN_BYTES_KEPT = 256, 64 * 2**20
COMPILATIONS_KEPT, COMPILATION_BYTES_KEPT = 32, 64 * 2**20
# Beside those bytes, so many times what the largest compilation holds: weights may have several layouts.
_LAYOUTS_KEPT = 3


class Call(NamedTuple):
    """All that it takes to run on inputs of certain sizes."""

    executable: Executable
    plan: Plan
    order: Order  # With its own shapes and contents.

    @property
    def output_indices(self) -> Sequence[int]:
        return self.executable.compilation.output_indices


class CompiledFunction:
    """An axis is free if it is in `declared_free`, or once calls have given it two lengths. Thread-safe."""

    def __init__(
        self,
        name: Hashable,
        make: Callable[[Order], Executable | Outline],
        declared_free: Collection[Axis] = (),
        lock: RLock | None = None,
        cores: tuple[int, ...] = (),
    ) -> None:
        self.calls = BoundedCache[Hashable, Call](PLANS_KEPT, PLAN_BYTES_KEPT)
        self._name, self._make, self._cores = name, make, cores
        self._lock = lock or new_reentrant_lock()
        self._free = frozenset(declared_free)
        self._first_shapes: Sequence[Shape] = ()
        self.executables: list[Executable] = []  # The latest to be used last.
        self._executable_bytes = 0

    @property
    def nbytes(self) -> int:
        return self._executable_bytes + self.calls.nbytes

    def call_for(self, shapes: tuple[Shape, ...], contents: Contents) -> Call | Outline:
        """An outline that `make` gives is passed on."""
        key = (shapes, *map(tuple, contents.values())) if contents else shapes
        if call := self.calls.get(key):
            return call
        with self._lock:
            order = Order(self._name, shapes, contents, cores=self._cores)
            if isinstance(found := self._find(order.numbers) or self._add(order), Outline):
                return found
            executable, lengths = found
            call = Call(executable, executable.plan(lengths), order)
            self.calls.keep(key, call, call.plan.nbytes)
            return call

    def _find(self, numbers: Sequence[Sequence[Length]]) -> tuple[Executable, Lengths] | None:
        for found in reversed(self.executables):
            if (lengths := found.compilation.guard.lengths_for(numbers)) is not None:
                self.executables = [*(it for it in self.executables if it is not found), found]
                return found, lengths
        return None

    def _add(self, order: Order) -> tuple[Executable, Lengths] | Outline:
        first_shapes = self._first_shapes or order.shapes
        free = self._free.union(_changed(first_shapes, order.shapes))
        if isinstance(made := self._make(order._replace(free=free)), Outline):
            return made
        lengths_for = made.compilation.guard.lengths_for
        lengths, kept = lengths_for(order.numbers), self.executables
        assert lengths is not None
        if free != self._free:  # What it supersedes goes, and with that the layouts that only those use.
            kept = [it for it in kept if lengths_for(it.compilation.guard.order.numbers) is None]
        self._keep([*kept, made])
        self._free, self._first_shapes = free, first_shapes
        return made, lengths

    def _keep(self, executables: Sequence[Executable]) -> None:
        """As many of the last ones as there is room for, and only their plans."""
        kept = list(executables[-COMPILATIONS_KEPT:])
        room = COMPILATION_BYTES_KEPT + _LAYOUTS_KEPT * max(bytes_held([it.compilation]) for it in kept)
        while (held := bytes_held(it.compilation for it in kept)) > room:
            del kept[0]
        self.executables, self._executable_bytes = kept, held
        for key in [key for key, call in self.calls.items() if call.executable not in kept]:
            self.calls.drop(key)


def _changed(before: Sequence[Shape], after: Sequence[Shape]) -> Iterator[Axis]:
    for position, (old, new) in enumerate(zip(before, after, strict=True)):
        if len(old) == len(new):
            yield from ((position, axis) for axis, length in enumerate(new) if length != old[axis])
