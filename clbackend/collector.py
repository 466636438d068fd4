"""Keeping Python's collector of cycles from going over a growing graph again and again."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# Objects made between two collections, where Python's default is 700 or 2,000. No user would choose this one.
_THRESHOLD = 100_003


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Wraps work that makes millions of objects and keeps them. It would spend a quarter of its time so.

    The collector stays on for other threads. Of several that overlap, the first puts the threshold back,
    unless the user has chosen another meanwhile.
    """
    usual = gc.get_threshold()[0]
    is_ours = 0 < usual < _THRESHOLD
    try:
        if is_ours:
            gc.set_threshold(_THRESHOLD)
        yield
    finally:
        if is_ours and gc.get_threshold()[0] == _THRESHOLD:
            gc.set_threshold(usual)
