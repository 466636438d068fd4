"""Acting on an object's end without running Python code.

Python raises Ctrl-C in whatever code runs next, and ignores what a finalizer raises. So a `__del__` method,
`weakref.finalize` and the weak containers all swallow interrupts now and then. These call only built-ins.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from functools import partial
from typing import Generic, TypeVar

Key = TypeVar("Key")
Item = TypeVar("Item")


class OnDrop(partial[object]):
    """Calls a built-in function with these arguments when it is dropped, along with whatever holds it."""

    __del__ = partial.__call__


class WeakKeys(Generic[Key, Item]):
    """A mapping whose entries end with their keys."""

    def __init__(self) -> None:
        self._items: dict[weakref.ref[Key], Item] = {}

    def __setitem__(self, key: Key, item: Item) -> None:
        self._items[weakref.ref(key, self._items.pop)] = item

    def __getitem__(self, key: Key) -> Item:
        return self._items[weakref.ref(key)]

    def __contains__(self, key: Key) -> bool:
        return weakref.ref(key) in self._items

    def __iter__(self) -> Iterator[Key]:
        keys = (reference() for reference in self._items.copy())
        return iter([key for key in keys if key is not None])

    def __len__(self) -> int:
        return len(self._items)


class WeakSet(WeakKeys[Key, None]):
    def add(self, member: Key) -> None:
        self[member] = None
