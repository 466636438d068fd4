"""Bounded access to a model's bytes.

The bindings fail when they read outside the file, but a small file can still point thousands of tables at one
long vector. So whatever is copied out is charged to an allowance in proportion to the file's size.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clbackend.errors import ModelError
from clbackend.importers.mapping import Content
from clbackend.importers.tflite.schemas import Table
from clbackend.ir.values import Array

# Generous, because writers may share equal strings and vectors.
_ALLOWANCE_PER_BYTE = 4
_LEAST_ALLOWANCE = 2**20


def damaged(problem: str) -> ModelError:
    return ModelError(f"the model is truncated or damaged: {problem}")


def checked_index(owner: str, kind: str, index: int, count: int) -> int:
    if not 0 <= index < count:
        raise damaged(f"{owner} refers to {kind} {index}, but there are {count}")
    return index


class Source:
    """The content of one file, while it is being read. Fields go by their accessors' names."""

    def __init__(self, content: Content) -> None:
        self.content = content
        self._allowance = _LEAST_ALLOWANCE + _ALLOWANCE_PER_BYTE * len(content)
        self._visited: set[int] = set()

    def charge(self, nbytes: int) -> None:
        self._allowance -= nbytes
        if self._allowance < 0:
            raise damaged(f"its overlapping parts hold far more than its {len(self.content)} bytes")

    def length(self, table: Table, field: str) -> int:
        """The length of a vector of tables."""
        length: int = getattr(table, f"{field}Length")()
        if 4 * length > len(self.content):
            raise damaged(f"{length} {field.lower()} cannot fit in {len(self.content)} bytes")
        return length

    def tables(self, table: Table, field: str) -> Iterator[Table]:
        """The elements of a vector of tables, none of which may have been listed before."""
        for index in range(self.length(table, field)):
            element = getattr(table, field)(index)
            if element._tab.Pos in self._visited:
                raise damaged(f"entry {index} of its {field.lower()} overlaps another")
            self._visited.add(element._tab.Pos)
            yield element

    def view(self, table: Table, field: str, dtype: DTypeLike) -> Array:
        """A vector of numbers, in place and free of charge; empty where it is absent."""
        vector = getattr(table, f"{field}AsNumpy")()
        return vector if isinstance(vector, np.ndarray) else np.frombuffer(b"", dtype)

    def vector(self, table: Table, field: str, dtype: DTypeLike) -> Array:
        """`view`, for a vector that will be gone through."""
        vector = self.view(table, field, dtype)
        self.charge(vector.nbytes)
        return vector

    def numbers(self, table: Table, field: str) -> tuple[Any, ...]:
        return tuple(self.vector(table, field, np.int32).tolist())

    def text(self, stored: bytes | None) -> str:
        if not stored:
            return ""
        # The bindings cut a string short at the end of the file; a whole one is followed by a zero byte.
        if self.content[-len(stored) :] == stored:
            raise damaged("a string runs past the end of the file")
        self.charge(len(stored))
        return stored.decode(errors="replace")

    def outside(self, owner: str, offset: int, size: int) -> Array | None:
        """Bytes stored after the flatbuffer, in place. Offsets 0 and 1 both mean that there are none."""
        if offset <= 1:
            return None
        if offset + size > len(self.content):
            raise damaged(f"{owner} ends at byte {offset + size}, but the file has {len(self.content)}")
        return np.frombuffer(self.content, np.uint8, size, offset)
