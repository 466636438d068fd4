"""Many free sizes, worked out at once. A decoder has hundreds, and meets a new length at each step."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from clbackend.ir.sizes import Size, is_free, key_of

AtomValues = Mapping[int, Any]  # By number. It has those of the free dimensions at least.


class SizeProgram:
    """Straight-line Python that yields the sizes in turn. It holds only numbers and names of our own."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self._sizes = sizes

    def __call__(self, atom_values: AtomValues) -> Iterator[Any]:
        return self._function(atom_values) if self._sizes else iter(())

    @cached_property
    def _function(self) -> Callable[[AtomValues], Iterator[Any]]:
        writer = _Writer()
        for size in self._sizes:
            writer.lines.append(f"yield {writer.size(size)}")
        namespace: dict[str, Any] = {"objects": writer.objects}
        exec("\n ".join(["def sizes(given):", *writer.lines]), namespace)
        return cast(Callable[[AtomValues], Iterator[Any]], namespace.pop("sizes"))


class _Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.objects: list[object] = []
        self._written: set[str] = set()

    def size(self, size: int) -> str:
        if not isinstance(size, Size):
            return self._object(size)
        if (name := f"size{size.number}") not in self._written:
            self._written.add(name)
            for position, (atoms, coefficient) in enumerate(size.terms.items()):
                factors = [self._atom(size, it) for it in atoms]
                if coefficient != 1 or not atoms:  # A lone atom need not be an int.
                    factors.append(f"{coefficient:d}")
                self.lines.append(f"{name} {'+=' if position else '='} {' * '.join(factors)}")
        return name

    def _atom(self, owner: Size, number: int) -> str:
        if (name := f"atom{number}") not in self._written:
            self._written.add(name)
            function, operands, _ = owner.dimensions.atoms[number]
            arguments = ", ".join(map(self.size, operands))
            value = f"{self._object(function)}({arguments})" if function else f"given[{number}]"
            self.lines.append(f"{name} = {value}")
        return name

    def _object(self, value: object) -> str:
        self.objects.append(value)
        return f"objects[{len(self.objects) - 1}]"


class SizeList:
    """Integer sizes, of which a call works out only the distinct free ones, as layers repeat them."""

    def __init__(self, sizes: Iterable[int]) -> None:
        listed = list(sizes)
        free = {key_of(it): it for it in listed if is_free(it)}
        numbers = {key: number for number, key in enumerate(free)}
        self.is_free = np.array([is_free(it) for it in listed], bool)
        self._static = np.array([0 if is_free(it) else it for it in listed], np.int64)
        self._program = SizeProgram(list(free.values()))
        self._sources = np.array([numbers[key_of(it)] for it in listed if is_free(it)], int)

    def __call__(self, atom_values: AtomValues) -> NDArray[np.int64]:
        values = self._static.copy()
        values[self.is_free] = np.fromiter(self._program(atom_values), np.int64)[self._sources]
        return values
