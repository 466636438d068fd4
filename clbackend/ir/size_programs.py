"""Many free sizes as plain data: one straight-line program, which works them all out for a call.

The program fills a list of *registers*. Other records name a size by its register.
"""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NewType

import numpy as np
from numpy.typing import NDArray

from clbackend.ir.sizes import Length, Size, key_of
from clbackend.storable import storable
from clbackend.threads import cached_property

Register = NewType("Register", int)
Registers = Sequence[Any]
Lengths = Mapping[int, int]  # The free dimensions of one call, by the number of each one's atom.
_Instruction = tuple[Register, Callable[..., Any], tuple[Register, ...]]  # Its result, and its operands.
_Prepared = tuple[Register, Callable[..., Any], Callable[[Registers], Sequence[Any]]]  # It picks them.
_PARTS_KEPT = 8


@storable
@dataclass(frozen=True, eq=False)
class SizeProgram:
    initial: list[Any]  # The registers, with the constants in place.
    inputs: dict[int, Register]  # By atom.
    instructions: list[_Instruction]

    def __call__(self, lengths: Lengths) -> Registers:
        """It starts from the latest call's registers, since few lengths change from one to the next."""
        latest, changed = self._latest[0], []
        registers = (latest or self.initial).copy()
        for atom, register in self.inputs.items():
            if registers[register] != lengths[atom]:
                registers[register] = lengths[atom]
                changed.append(register)
        for result, function, operands_in in self._following(tuple(changed) if latest else None):
            registers[result] = function(*operands_in(registers))
        self._latest[0] = registers
        return registers

    def _following(self, changed: tuple[Register, ...] | None) -> list[_Prepared]:
        """The instructions whose results follow from those registers. With None, all of them."""
        if (found := self._parts.get(changed)) is None:
            found, stale = [], set(changed or ())
            for result, function, operands in self.instructions:
                if changed is None or not stale.isdisjoint(operands):
                    found.append((result, function, picker(operands)))
                    stale.add(result)
            if len(self._parts) >= _PARTS_KEPT:
                self._parts.clear()
            self._parts[changed] = found
        return found

    @cached_property
    def _latest(self) -> list[list[Any] | None]:
        """A box, whose list no thread changes."""
        return [None]

    @cached_property
    def _parts(self) -> dict[tuple[Register, ...] | None, list[_Prepared]]:
        return {}


@storable
@dataclass(frozen=True, eq=False)
class SizeList:
    """Integers, some of which are free. Layers repeat those, so they have few registers between them."""

    static: NDArray[Any]  # With 0 for each free one.
    free_positions: NDArray[np.int64]
    sources: NDArray[np.int64]  # For each of those, its position in `distinct`.
    distinct: list[Register]

    def __call__(self, registers: Registers) -> NDArray[Any]:
        numbers = self.static.copy()
        if self.distinct:
            numbers[self.free_positions] = np.array(self.distinct_values(registers), numbers.dtype)[
                self.sources
            ]
        return numbers

    @cached_property
    def distinct_values(self) -> Callable[[Registers], Sequence[Any]]:
        return picker(self.distinct)


def picker(positions: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """`itemgetter`, but it gives a sequence for one position or none too."""
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    return operator.itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))


class SizeWriter:
    """Writes a program. Whatever is asked for twice is computed once.

    By the atom of a free dimension, `ties` has that of another with the same value, and `pins` its value.
    """

    def __init__(self, ties: Mapping[int, int] | None = None, pins: Mapping[int, int] | None = None) -> None:
        self.program, self._ties, self._pins = SizeProgram([], {}, []), ties or {}, pins or {}
        self._known: dict[Hashable, Register] = {}

    def register(self, size: Any) -> Register:
        """Of a size, or of a constant of any type."""
        key: Any = type(size), key_of(size)
        if key not in self._known:
            self._known[key] = self._polynomial(size) if isinstance(size, Size) else self._new(size)
        return self._known[key]

    def apply(self, function: Callable[..., Any], *operands: Register) -> Register:
        if (key := (function, *operands, None)) not in self._known:
            self._known[key] = self._new()
            self.program.instructions.append((self._known[key], function, operands))
        return self._known[key]

    def size_list(self, sizes: Iterable[Length]) -> SizeList:
        listed = list(sizes)
        free = {at: self.register(size) for at, size in enumerate(listed) if isinstance(size, Size)}
        return list_of(
            np.array([0 if at in free else size for at, size in enumerate(listed)], np.int64), free
        )

    def _polynomial(self, size: Size) -> Register:
        terms: defaultdict[tuple[Register, ...], int] = defaultdict(int)
        for atoms, coefficient in size.terms.items():
            factors = sorted(self._atom(size, atom) for atom in atoms if atom not in self._pins)
            terms[tuple(factors)] += coefficient * math.prod(self._pins.get(atom, 1) for atom in atoms)
        products = [
            # A lone atom need not be an int, so nothing is multiplied by 1.
            self._folded(
                operator.mul, factors if factors and times == 1 else (*factors, self.register(times))
            )
            for factors, times in terms.items()
            if times
        ]
        return self._folded(operator.add, products) if products else self.register(0)

    def _folded(self, function: Callable[[Any, Any], Any], operands: Sequence[Register]) -> Register:
        return reduce(lambda total, operand: self.apply(function, total, operand), operands)

    def _atom(self, owner: Size, number: int) -> Register:
        number = self._ties.get(number, number)
        if (key := ("atom", number)) not in self._known:
            atom = owner.dimensions.atoms[number]
            if atom.function:
                self._known[key] = self.apply(atom.function, *map(self.register, atom.operands))
            else:
                self._known[key] = self.program.inputs[number] = self._new()
        return self._known[key]

    def _new(self, constant: object = None) -> Register:
        self.program.initial.append(constant)
        return Register(len(self.program.initial) - 1)


def list_of(static: NDArray[Any], free: Mapping[int, Register]) -> SizeList:
    """`free` has the register of each free element, by its position."""
    distinct, sources = np.unique(np.array([*free.values()], np.int64), return_inverse=True)
    return SizeList(static, np.array([*free], np.int64), sources, distinct.tolist())


@storable
def low_word(number: int) -> int:
    """It wraps, since a launch that a call passes over may be given anything."""
    return int(number) & 0xFFFFFFFF


@storable
def float_word(number: float) -> int:
    return int(np.float32(number).view(np.uint32))
