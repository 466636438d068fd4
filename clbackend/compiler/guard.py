"""Which calls a compilation serves."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from clbackend.ir.dimensions import Dimensions
from clbackend.ir.outline import Axis
from clbackend.ir.size_programs import Lengths, SizeProgram, SizeWriter, picker
from clbackend.ir.sizes import Length, is_free, key_of
from clbackend.ir.values import Shape
from clbackend.storable import storable
from clbackend.threads import cached_property

Contents = Mapping[int, Sequence[Length]]  # The elements of the inputs that decide shapes, by position.


@storable
class Order(NamedTuple):
    """What a compilation is made for: one call, and the axes in which other calls may differ from it."""

    function: Hashable
    shapes: tuple[Shape, ...]
    contents: Contents
    free: frozenset[Axis] = frozenset()
    # A CPU's number of cores, if it is free like a length. Then what is stored serves other machines too.
    cores: tuple[int, ...] = ()

    @property
    def numbers(self) -> list[Sequence[Length]]:
        return [*self.shapes, *self.contents.values(), self.cores]


class _BrokenCondition(Exception):
    pass


@storable
@dataclass(frozen=True, eq=False)
class Guard:
    """A call's *numbers* are each input's shape, each of the contents, and the cores. Positions count all."""

    order: Order
    # What each number must equal: one of the call's, or of the order's after those. A free one has itself.
    twins: list[int]
    free: list[int]  # By position.
    atoms: list[int]  # For each of them.
    bounds: list[float]  # Likewise.
    conditions: SizeProgram

    @staticmethod
    def of(order: Order, pattern: Sequence[Sequence[Length]], dimensions: Dimensions) -> Guard:
        """`pattern` is the order's numbers, with the free dimensions in their places."""
        numbers, atoms = [*chain(*pattern)], list(dimensions.free_atoms)
        free = [position for position, number in enumerate(numbers) if is_free(number)]
        twins = [at if is_free(it) else at + len(numbers) for at, it in enumerate(numbers)]
        ties, pins = dict[int, int](), dict[int, int]()
        # A decoder's caches have a hundred lengths, of which all but two are tied to those.
        by_size = {
            key_of(numbers[position]): (position, atom) for position, atom in zip(free, atoms, strict=True)
        }
        for position, atom in by_size.values():
            if not is_free(simpler := dimensions.simplified(numbers[position])):
                twins[position], pins[atom] = position + len(numbers), simpler
            elif twin := by_size.get(key_of(simpler)):
                twins[position], ties[atom] = twin
        writer = SizeWriter(ties, pins)
        for holds, size in dimensions.conditions:
            writer.apply(_require, writer.apply(holds, writer.register(size)))
        return Guard(
            order, twins, free, atoms, [dimensions.atoms[atom].least for atom in atoms], writer.program
        )

    def lengths_for(self, numbers: Sequence[Sequence[Length]]) -> Lengths | None:
        """None if it does not serve that call."""
        counts, example, pick_twins, pick_free = self._prepared
        flat = [*chain(*numbers)]
        if [*map(len, numbers)] != counts or [*pick_twins(flat + example)] != flat:
            return None
        free = pick_free(flat)
        if any(map(operator.lt, free, self.bounds)):
            return None
        try:
            self.conditions(lengths := dict(zip(self.atoms, free, strict=True)))
        except _BrokenCondition:
            return None
        return lengths

    @cached_property
    def _prepared(self) -> tuple[list[int], list[Length], Callable[..., Any], Callable[..., Any]]:
        numbers = self.order.numbers
        return [*map(len, numbers)], [*chain(*numbers)], picker(self.twins), picker(self.free)


UNGUARDED = Guard.of(Order(None, (), {}), [], Dimensions())  # For a schedule that is no function's.


@storable
def _require(holds: bool) -> None:
    """Ends the program, whose later functions may count on the condition."""
    if not holds:
        raise _BrokenCondition
