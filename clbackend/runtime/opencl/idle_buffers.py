"""The buffers that wait to be used again."""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from typing import Any

from clbackend.ir.values import ceil_div

_PLACES = 256

# A buffer after its size and its `id`, which is far quicker to compare. Or None, in each further place that a
# large buffer takes.
Entry = tuple[int, int, Any] | None


class IdleBuffers:
    """A queue whose places each stand for an equal share of `most_bytes`. The oldest buffers fall out of it.

    So a finalizer returns a buffer and keeps the bound with one built-in call, `extend`. No lock is needed.
    """

    def __init__(self, most_bytes: int) -> None:
        self._bytes_a_place = most_bytes // _PLACES
        self._places: deque[Entry] = deque(maxlen=_PLACES)
        self.extend, self.clear = self._places.extend, self._places.clear

    @property
    def nbytes(self) -> int:
        return sum(size for size, _, _ in filter(None, self._places.copy()))

    def entries_for(self, buffer: Any, size: int) -> list[Entry]:
        """What `extend` takes to return a buffer."""
        places = ceil_div(size, self._bytes_a_place)
        return [(size, id(buffer), buffer), *[None] * (places - 1)] if places <= _PLACES else []

    def take(self, size: int) -> Any:
        """The latest buffer of just that size, or None."""
        for entry in reversed(self._places.copy()):
            if entry and entry[0] == size:
                with suppress(ValueError):  # Another thread was first.
                    self._places.remove(entry)
                    self._vacate(ceil_div(size, self._bytes_a_place) - 1)
                    return entry[2]
        return None

    def close(self) -> None:
        """Keep no buffer from now on."""
        deque.__init__(self._places, maxlen=0)

    def _vacate(self, count: int) -> None:
        for _ in range(count):
            self._places.remove(None)
