"""Lengths that are not known until a call, and arithmetic on them.

A `Size` stands in for an int, and a `Length` is either. A size is a polynomial in *atoms*: free dimensions,
and functions of other sizes, such as a quotient. Whatever needs a definite answer (a comparison, a hash,
NumPy) gets that of one example call, and leaves a condition with the size's `Dimensions`. A call that breaks
a condition is compiled anew. The functions below ask for no such answer.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Iterable, Mapping
from numbers import Number
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np

from clbackend.storable import storable

if TYPE_CHECKING:
    from typing_extensions import TypeIs

    from clbackend.ir.dimensions import Dimensions

Terms = Mapping[tuple[int, ...], int]  # From a sorted product of atoms, by number, to its coefficient.
Result = TypeVar("Result")
_INTEGERS = int, np.integer


class Size:
    """Made by `Dimensions`, which keeps one object for each polynomial. A constant one is a plain int.

    It is no subclass of int, since C code would read that one's digits, and leave no condition.
    """

    __slots__ = ("dimensions", "example", "least", "number", "terms")
    __array_ufunc__ = None  # So that NumPy's operators defer to ours.

    dimensions: Dimensions
    terms: Terms
    number: int
    example: Any
    least: float  # A lower bound, perhaps minus infinity.

    def __add__(self, other: Length) -> Length:
        return self._combined(_sum, operator.add, other)

    def __sub__(self, other: Length) -> Length:
        return self._combined(_difference, operator.sub, other)

    def __rsub__(self, other: Length) -> Length:
        return -self + other

    def __mul__(self, other: Length) -> Length:
        return self._combined(_product, operator.mul, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Length:
        return self * -1

    def __abs__(self) -> Length:
        return self if self >= 0 else -self

    def __floordiv__(self, other: Length) -> Length:
        return self._combined(_quotient, operator.floordiv, other)

    def __rfloordiv__(self, other: Length) -> Length:
        return _quotient(other, self)

    def __mod__(self, other: Length) -> Length:
        return self - self // other * other

    def __rmod__(self, other: Length) -> Length:
        return other - other // self * self

    def __divmod__(self, other: Length) -> tuple[Length, Length]:
        return self // other, self % other

    def __truediv__(self, other: float) -> float:
        return int(self) / other

    def __rtruediv__(self, other: float) -> float:
        return other / int(self)

    def __eq__(self, other: object) -> Any:
        if other is self:
            return True
        if isinstance(other, Size) and other.dimensions is not self.dimensions:
            return int(self) == int(other)  # As keys of a cache that outlives a compilation.
        if isinstance(other, int | np.integer | Size):
            return self.dimensions.is_zero(self - _length(other))
        if isinstance(other, float | np.floating):
            return other.is_integer() and self == int(other)
        return int(self) == other if isinstance(other, Number | np.generic | np.ndarray) else NotImplemented

    def __ne__(self, other: object) -> Any:
        return int(self) != other if isinstance(other, np.ndarray) else not self == other

    def __ge__(self, other: Any) -> bool:
        return self.dimensions.is_at_least_zero(self - other)

    def __le__(self, other: Any) -> bool:
        return self.dimensions.is_at_least_zero(other - self)

    def __gt__(self, other: Any) -> bool:
        return not self <= other

    def __lt__(self, other: Any) -> bool:
        return not self >= other

    def __bool__(self) -> bool:
        return not self.dimensions.is_zero(self)

    def __hash__(self) -> int:
        """A set compares only what hashes alike, so this has to fix the size. `key_of` leaves it free."""
        return hash(int(self))

    def __index__(self) -> int:
        return self.dimensions.pinned(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(int(self), dtype)

    def __deepcopy__(self, _: object) -> int:
        """A deep copy of any record has no free size left."""
        return int(self)

    def __repr__(self) -> str:
        return repr(self.example)

    def __format__(self, specification: str) -> str:
        return format(self.example, specification)

    def _combined(
        self, symbolic: Callable[[Size, Length], Length], plain: Callable[[int, Any], Length], other: Any
    ) -> Length:
        if type(other) is Size:
            assert other.dimensions is self.dimensions, "a size has outlived its compilation"
            key: Hashable = symbolic, self.number, None, other.number
        elif isinstance(other, _INTEGERS):
            key = symbolic, self.number, (other := int(other))
        else:
            return plain(int(self), other)
        results = self.dimensions.results
        if (result := results.get(key)) is None:
            result = results[key] = symbolic(self, other)
        return result


Length: TypeAlias = int | Size  # May be free. Whatever is annotated `int` is static.
AnyLength = TypeVar("AnyLength", int, Length)  # For arithmetic whose result is static if its operands are.


class Interval(NamedTuple):
    """Like a range, but its ends may be free."""

    start: Length
    stop: Length

    @property
    def size(self) -> Length:
        return self.stop - self.start


def is_free(size: object) -> TypeIs[Size]:
    return isinstance(size, Size)


def key_of(size: Length) -> Hashable:
    """For a set or a dict. Sizes with equal keys are equal in every call."""
    return (size.number,) if isinstance(size, Size) else size


def known_equal(a: object, b: object) -> bool:
    """Whether they are equal in every call. Either may be a size, or tuples and lists that hold sizes.

    False proves nothing. So code may use this to save work, and must be right without it.
    """
    if a is b or type(a) is type(b) is int:
        return a is b or a == b
    if isinstance(a, tuple | list) and isinstance(b, tuple | list):
        return len(a) == len(b) and all(map(known_equal, a, b))
    if isinstance(b, Size):
        a, b = b, a
    if isinstance(a, Size):
        return isinstance(b, int | np.integer | Size) and a.dimensions.is_known_zero(a - _length(b))
    return bool(a == b)


def known_among(size: Length, candidates: Iterable[Length]) -> bool:
    return any(known_equal(size, it) for it in candidates)


def is_empty(count: Length) -> bool:
    """Only a true answer leaves a condition. So whatever follows a false one must allow for 0."""
    return not example_of(count) and count == 0


def occupancy(count: Length) -> Length:
    """1 in the calls where `count` is not 0, and 0 in the others."""
    is_known = isinstance(count, Size) and count.dimensions.is_known_nonzero(count)
    return 1 if is_known else reaches(count, 1)


def example_of(size: Length) -> int:
    """For what decides no result: it leaves no condition."""
    return int(size.example) if isinstance(size, Size) else size


def fixed(sizes: Iterable[Length]) -> tuple[int, ...]:
    """As plain ints. Every call that uses this compilation must then share them."""
    return tuple(map(int, sizes))


def least(size: Length) -> float:
    """A bound that holds in every call. It may be far too low."""
    return size.least if isinstance(size, Size) else size


def typical(size: Length) -> int:
    """A likely value, for choices that decide only speed."""
    return size.dimensions.typical(size) if isinstance(size, Size) else size


def divides(divisor: Length, size: Length) -> bool:
    """Whether it is known to in every call."""
    rest = size % divisor
    return not is_free(rest) and not rest


def common_divisor(*sizes: Length) -> int:
    """The greatest number that is known to divide them all in every call."""
    return math.gcd(*(it for size in sizes for it in terms_of(size).values()))


def volume(lengths: Iterable[Length]) -> Length:
    """`math.prod`, whose stubs take no union."""
    return math.prod(lengths, start=1)


def larger(a: AnyLength, b: AnyLength) -> AnyLength:
    if least(a - b) >= 0:
        return a
    return b if least(b - a) >= 0 else cast(AnyLength, computed(max, a, b, at_least=max(least(a), least(b))))


def smaller(a: AnyLength, b: AnyLength) -> AnyLength:
    if least(b - a) >= 0:
        return a
    return b if least(a - b) >= 0 else cast(AnyLength, computed(min, a, b, at_least=min(least(a), least(b))))


def reaches(size: Length, bound: Length) -> Length:
    """1 in the calls where `size` is at least `bound`, and 0 in the others."""
    return 1 if least(size - bound) >= 0 else computed(_is_at_least_zero, size - bound, at_least=0)


def computed(function: Callable[..., Result], *sizes: Any, at_least: float = -math.inf) -> Result | Size:
    """`function(*sizes)`, put off until each call if one is free. Only an int result allows arithmetic.

    The function must be `storable`. Arguments that are no sizes must be so too, and hashable.
    """
    for size in sizes:
        if isinstance(size, Size):
            return cast("Result | Size", size.dimensions.atom(function, sizes, at_least))
    return function(*sizes)


def computed_each(function: Callable[..., dict[str, int]], *sizes: Any) -> dict[str, Length]:
    """`computed`, for a function that always gives the same names, each with a count of at least 1."""
    whole: Any = computed(function, *sizes)
    if not is_free(whole):
        return dict(whole)
    return {name: computed_item(whole, name, at_least=1) for name in whole.example}


def computed_item(whole: Any, key: object, at_least: float = -math.inf) -> Length:
    """Of what `computed` gave."""
    return computed(operator.getitem, whole, key, at_least=at_least)


def _length(number: Length | np.integer[Any]) -> Length:
    return number if isinstance(number, Size) else int(number)


def terms_of(size: Length) -> Terms:
    return size.terms if isinstance(size, Size) else {(): size}


@storable
def _is_at_least_zero(number: int) -> int:
    return int(number >= 0)


def _sum(a: Size, b: Length) -> Length:
    terms = dict(a.terms)
    for atoms, coefficient in terms_of(b).items():
        terms[atoms] = terms.get(atoms, 0) + coefficient
    return a.dimensions.size(terms)


def _difference(a: Size, b: Length) -> Length:
    return a + -b


def _product(a: Size, b: Length) -> Length:
    terms: dict[tuple[int, ...], int] = {}
    for left, factor in a.terms.items():
        for right, coefficient in terms_of(b).items():
            atoms = tuple(sorted(left + right))
            terms[atoms] = terms.get(atoms, 0) + factor * coefficient
    return a.dimensions.size(terms)


def _quotient(a: Length, b: Length) -> Length:
    if isinstance(b, Size):
        exact = _exact_quotient(a, b) if b else None
        is_natural = least(a) >= 0 and least(b) >= 0
        return computed(_floor, a, b, at_least=0 if is_natural else -math.inf) if exact is None else exact
    assert isinstance(a, Size)
    if b < 0:
        return _quotient(-a, -b)
    # Whole multiples come out, which leaves equal quotients one form.
    whole: Length = a.dimensions.size(
        {atoms: it // b for atoms, it in a.terms.items() if not (atoms and it % b)}
    )
    rest = a - whole * b
    if not isinstance(rest, Size):
        return whole
    shared = common_divisor(b, rest)
    rest, b = a.dimensions.size({atoms: it // shared for atoms, it in rest.terms.items()}), b // shared
    bound = least(rest) // b if math.isfinite(least(rest)) else -math.inf
    return whole + computed(_floor, rest, b, at_least=bound)


@storable
def _floor(a: int, b: int) -> int:
    return a // b if b else 0  # Sizes are also worked out for calls that break their conditions.


def _exact_quotient(a: Length, b: Size) -> Length | None:
    """Long division, by leading terms."""

    def leading(size: Length) -> tuple[list[int], int]:
        atoms = max(terms_of(size), key=lambda it: (len(it), it[::-1]))
        return list(atoms), terms_of(size)[atoms]

    quotient: Length = 0
    divisor_atoms, divisor = leading(b)
    while is_free(a):
        atoms, coefficient = leading(a)
        if coefficient % divisor or any(atoms.count(it) < divisor_atoms.count(it) for it in divisor_atoms):
            return None
        for it in divisor_atoms:
            atoms.remove(it)
        term = b.dimensions.size({tuple(atoms): coefficient // divisor})
        quotient, a = quotient + term, a - term * b
    return None if a else quotient
