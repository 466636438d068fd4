"""Which calls a compilation serves."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from clbackend.ir.dimensions import Dimensions
from clbackend.ir.outline import Axis
from clbackend.ir.size_programs import Lengths, SizeProgram, SizeWriter, picker
from clbackend.ir.sizes import is_free
from clbackend.ir.values import Shape
from clbackend.storable import storable

Contents = Mapping[int, Sequence[int]]  # The elements of the inputs that decide shapes, by position.


@storable
class Order(NamedTuple):
    """What a compilation is made for: one call, and the axes in which other calls may differ from it."""

    function: Hashable
    shapes: tuple[Shape, ...]
    contents: Contents
    free: frozenset[Axis] = frozenset()

    @property
    def numbers(self) -> list[Sequence[int]]:
        return [*self.shapes, *self.contents.values()]


class _BrokenCondition(Exception):
    pass


@storable
@dataclass(frozen=True, eq=False)
class Guard:
    """A call's *numbers* are each input's shape, and then each of the contents. Positions count them all."""

    order: Order
    free_positions: list[int]
    atoms: list[int]  # For each of those.
    bounds: list[float]  # Likewise.
    conditions: SizeProgram

    @staticmethod
    def of(order: Order, pattern: Sequence[Sequence[int]], dimensions: Dimensions) -> Guard:
        """`pattern` is the order's numbers, with the free dimensions in their places."""
        writer = SizeWriter()
        for holds, size in dimensions.conditions:
            writer.apply(_require, writer.apply(holds, writer.register(size)))
        positions = [at for at, number in enumerate(chain(*pattern)) if is_free(number)]
        bounds = [dimensions.atoms[atom].least for atom in dimensions.free_atoms]
        return Guard(order, positions, list(dimensions.free_atoms), bounds, writer.program)

    def lengths_for(self, numbers: Sequence[Sequence[int]]) -> Lengths | None:
        """None if it does not serve that call."""
        counts, pick_fixed, fixed, pick_free = self._prepared
        flat = [*chain(*numbers)]
        if [*map(len, numbers)] != counts or pick_fixed(flat) != fixed:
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
    def _prepared(self) -> tuple[list[int], Callable[..., Any], Sequence[int], Callable[..., Any]]:
        example = [*chain(*self.order.numbers)]
        pick_fixed = picker(sorted({*range(len(example))} - {*self.free_positions}))
        return [*map(len, self.order.numbers)], pick_fixed, pick_fixed(example), picker(self.free_positions)


UNGUARDED = Guard.of(Order(None, (), {}), [], Dimensions())  # For a schedule that is no function's.


@storable
def _require(holds: bool) -> None:
    """Ends the program, whose later functions may count on the condition."""
    if not holds:
        raise _BrokenCondition
