"""The free dimensions of one compilation, and the conditions that a call's sizes must meet to use it."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from itertools import chain
from typing import Any, NamedTuple

from clbackend.ir.sizes import Length, Size, Terms, common_divisor, is_free, key_of, least, terms_of
from clbackend.storable import storable


class _Atom(NamedTuple):
    function: Callable[..., Any] | None  # None for a free dimension.
    operands: Sequence[Length]
    least: float


class Sizes:
    """The value of every size in one call."""

    def __init__(self, atoms: Sequence[_Atom] = (), given: dict[int, Any] | None = None) -> None:
        self._atoms, self.atom_values = atoms, {} if given is None else given
        self._values: dict[int, Any] = {}

    def __call__(self, size: Length) -> Any:
        if not isinstance(size, Size):
            return size
        if size.number not in self._values:
            self._values[size.number] = self._polynomial(size.terms)
        return self._values[size.number]

    def shape(self, shape: Sequence[Length]) -> tuple[int, ...]:
        return tuple(map(self, shape))

    def _polynomial(self, terms: Terms) -> Any:
        total = 0
        for atoms, term in terms.items():
            if term == len(atoms) == len(terms) == 1:  # A lone atom need not be an int.
                return self._atom(atoms[0])
            for it in atoms:
                term *= self._atom(it)
            total += term
        return total

    def _atom(self, number: int) -> Any:
        if number not in self.atom_values:
            function, operands, _ = self._atoms[number]
            assert function is not None
            self.atom_values[number] = function(*map(self, operands))
        return self.atom_values[number]


STATIC = Sizes()  # Of a compilation in which nothing is free.


class Dimensions:
    """Makes sizes, answers questions about them from an example call, and notes what each answer assumed."""

    def __init__(self) -> None:
        self.results: dict[Hashable, Length] = {}  # Of arithmetic, which a model's layers repeat.
        self.atoms: list[_Atom] = []
        self._atom_sizes: dict[Hashable, Length] = {}
        self._sizes: dict[Hashable, Size] = {}
        self._examples: dict[int, Any] = {}
        self._typical_values: dict[int, Any] = {}
        self.example = Sizes(self.atoms, self._examples)
        self._typical = Sizes(self.atoms, self._typical_values)
        self.free_atoms: list[int] = []
        self._conditions: dict[tuple[int, Callable[[int], bool]], Size] = {}
        self._equal_to: dict[int, Length] = {}  # By atom.
        self._zeros: set[Hashable] = set()  # Not every equality can be solved for an atom.

    def free(self, example: int, typical: int, at_least: float) -> Length:
        """A new free dimension."""
        number = len(self.atoms)
        self.atoms.append(_Atom(None, (), at_least))
        self.free_atoms.append(number)
        self._examples[number], self._typical_values[number] = example, typical
        return self.size({(number,): 1})

    @property
    def conditions(self) -> list[tuple[Callable[[int], bool], Size]]:
        """In the order to test them in."""
        return [(holds, size) for (_, holds), size in self._conditions.items()]

    def size(self, terms: Terms) -> Length:
        terms = {atoms: it for atoms, it in terms.items() if it}
        if not any(terms):
            return terms.get((), 0)
        key = frozenset(terms.items())
        if key not in self._sizes:
            made = Size()
            made.dimensions, made.terms, made.number = self, terms, len(self._sizes)
            made.least = sum(self._least_term(*it) for it in terms.items())
            made.example = self.example._polynomial(terms)
            self._sizes[key] = made
        return self._sizes[key]

    def atom(self, function: Callable[..., Any], operands: Sequence[Length], at_least: float) -> Length:
        key = function, *map(key_of, operands)
        if key not in self._atom_sizes:
            self.atoms.append(_Atom(function, operands, at_least))
            self._atom_sizes[key] = self.size({(len(self.atoms) - 1,): 1})
        return self._atom_sizes[key]

    def typical(self, size: Size) -> int:
        """Typical dimensions need not suit the model. Where they make no sense, the example stands in."""
        return int(max(self._typical(size), 0) or size.example)

    def is_at_least_zero(self, size: Length) -> bool:
        if not isinstance(size, Size):
            return size >= 0
        answer = bool(size.example >= 0)
        if least(assumed := size if answer else -1 - size) < 0:
            self._require(_is_at_least_zero, assumed)
        return answer

    def is_zero(self, size: Length) -> bool:
        if self.is_known_zero(size):
            return True
        if not isinstance(size, Size) or size.least > 0 or least(-size) > 0:
            return False
        if size.example:
            self._require(bool, size)
        else:
            self.require_zero(size)
        return not size.example

    def require_zero(self, size: Length) -> None:
        """As it is in the example."""
        if isinstance(size, Size) and not self.is_known_zero(size):
            self._require(_is_zero, size)
            self._keep_ties(size)
            self._learn(self.simplified(size))
            self._zeros |= {key_of(size), key_of(-size)}

    def is_known_nonzero(self, size: Size) -> bool:
        return (size.number, bool) in self._conditions

    def is_known_zero(self, size: Length) -> bool:
        """In every call that meets the conditions so far."""
        if not isinstance(size, Size):
            return size == 0
        if size.example:
            return False
        simpler = self.simplified(size)
        return not is_free(simpler) or any(key_of(it) in self._zeros for it in (size, simpler))

    def pinned(self, size: Size) -> int:
        """Its value in the example, which every call must then share."""
        self.require_zero(size - size.example)
        return int(size.example)

    def simplified(self, size: Length) -> Length:
        """With the equalities among the conditions put in."""
        key = "simplified", key_of(size), len(self._equal_to)
        if key not in self.results:
            self.results[key] = self._substituted(size)
        return self.results[key]

    def _substituted(self, size: Length) -> Length:
        total: Length = 0
        term: Length
        for atoms, term in terms_of(size).items():
            for it in atoms:
                term *= self.simplified(self._equal_to[it]) if it in self._equal_to else self.size({(it,): 1})
            total += term
        return total

    def adopted(self, size: Length, owner: Dimensions) -> Length:
        """`size`, with these free dimensions in place of those of `owner`, whose bounds may be higher."""
        total: Length = 0
        term: Length
        for atoms, term in terms_of(size).items():
            for number in atoms:
                function, operands, bound = owner.atoms[number]
                if function is None:
                    term *= self.size({(self.free_atoms[owner.free_atoms.index(number)],): 1})
                else:
                    ours = [self.adopted(it, owner) if is_free(it) else it for it in operands]
                    keeps_bound = all(least(a) == least(b) for a, b in zip(ours, operands, strict=True))
                    term *= self.atom(function, ours, bound if keeps_bound else -math.inf)
            total += term
        return total

    def free_atoms_of(self, size: Length) -> list[int]:
        """Those that it follows from."""
        found, pending = set[int](), [size]
        while pending:
            for number in set(chain(*terms_of(pending.pop()))) - found:
                found.add(number)
                pending += filter(is_free, self.atoms[number].operands)
        return [number for number in self.free_atoms if number in found]

    def _keep_ties(self, zero: Size) -> None:
        """Where an equality rests on the lesser of two free sizes that are equal, they are taken to stay so.

        That ties a decoder's caches to one length, as each layer cuts the mask to its own.
        """
        for number in {number for atoms in zero.terms for number in atoms} - self._equal_to.keys():
            function, operands, _ = self.atoms[number]
            if function in (min, max) and all(map(is_free, operands)):
                first, second = operands
                if self.example(first) == self.example(second) and self.is_zero(first - second):
                    self._equal_to[number] = first

    def _learn(self, zero: Length) -> None:
        """Solve for the oldest atom that stands alone: H == 2 * (H // 2) makes H even from then on.

        A free dimension that is a sum of others comes first, since a difference would have no lower bound.
        """
        if isinstance(zero, Size):
            terms = terms_of(zero // common_divisor(zero))
            solutions = {
                atoms[0]: self.size({it: -sign * factor for it, factor in terms.items() if it != atoms})
                for atoms, sign in sorted(terms.items())
                if len(atoms) == abs(sign) == 1 and sum(atoms[0] in it for it in terms) == 1
            }
            sums = (it for it, rest in solutions.items() if it in self.free_atoms and least(rest) >= 0)
            if (atom := next(chain(sums, solutions), None)) is not None:
                self._equal_to[atom] = solutions[atom]

    def _require(self, holds: Callable[[int], bool], size: Length) -> None:
        assert isinstance(size, Size)
        self._conditions.setdefault((size.number, holds), size)

    def _least_term(self, atoms: tuple[int, ...], coefficient: int) -> float:
        bounds = [self.atoms[it].least for it in atoms]
        if atoms and (coefficient < 0 or (len(atoms) > 1 and min(bounds) < 0)):
            return -math.inf
        return coefficient * math.prod(bounds)


@storable
def _is_zero(number: int) -> bool:
    return number == 0


@storable
def _is_at_least_zero(number: int) -> bool:
    return number >= 0
