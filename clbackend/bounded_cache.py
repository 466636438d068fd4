"""A dict that forgets its oldest entries."""

from __future__ import annotations

from typing import TypeVar

Key = TypeVar("Key")
Item = TypeVar("Item")


class BoundedCache(dict[Key, Item]):
    """Read it as a dict, without a lock. One thread at a time may `keep` or `drop`.

    The newest entry always stays, however large it is.
    """

    def __init__(self, most_entries: int, most_bytes: int) -> None:
        self._most_entries, self._most_bytes = most_entries, most_bytes
        self._entry_bytes: dict[Key, int] = {}  # Oldest first. Whatever Ctrl-C does, it has every key.

    @property
    def nbytes(self) -> int:
        return sum(self._entry_bytes.values())

    def keep(self, key: Key, item: Item, nbytes: int) -> None:
        """As the newest entry, also if it was there before."""
        self.drop(key)
        while self._entry_bytes and (
            len(self._entry_bytes) >= self._most_entries or self.nbytes + nbytes > self._most_bytes
        ):
            self.drop(next(iter(self._entry_bytes)))
        self._entry_bytes[key] = nbytes
        self[key] = item

    def drop(self, key: Key) -> None:
        self.pop(key, None)
        self._entry_bytes.pop(key, None)

    def clear(self) -> None:
        super().clear()
        self._entry_bytes.clear()
