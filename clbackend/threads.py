"""The system's own threads and locks, whatever gevent or eventlet has put in their place.

Their locks hang when real threads share them, as in their own pools. So we take real ones, and never wait in
a way that lets another green thread run, which would then block on a lock that its own thread holds.
"""

from __future__ import annotations

import _thread
import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar, cast

Item = TypeVar("Item")


def native(module: str, name: str) -> Any:
    """A function of the standard library, as it was before any patching."""
    if (gevent := sys.modules.get("gevent.monkey")) and gevent.is_module_patched(module):
        return gevent.get_original(module, name)
    if eventlet := sys.modules.get("eventlet.patcher"):
        return getattr(eventlet.original(module), name)
    return getattr(import_module(module), name)


def new_lock() -> _thread.LockType:
    return cast("_thread.LockType", native("_thread", "allocate_lock")())


def new_reentrant_lock() -> _thread.RLock:
    return cast("_thread.RLock", native("_thread", "RLock")())


if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """Without the lock that all instances share before Python 3.12. eventlet makes that a green one."""

        def __get__(self, instance, owner=None):
            return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))


class Watcher:
    """A thread of the system, which the process's exit does not wait for. It must enter no driver."""

    def __init__(self, watch: Callable[[], None]) -> None:
        self._has_ended, self._running = False, new_lock()
        self._running.acquire()
        native("_thread", "start_new_thread")(self._run, (watch,))

    def wait(self, seconds: float = -1) -> bool:
        """Whether it has ended."""
        return self._has_ended or self._running.acquire(timeout=seconds)

    def _run(self, watch: Callable[[], None]) -> None:
        try:
            watch()
        finally:
            self._has_ended = True
            self._running.release()


def read_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """Another thread gets the next one while the caller uses the last. That must enter no driver."""
    remaining, fetched, errors = iter(items), list[Item](), list[Exception]()

    def fetch() -> None:
        try:
            fetched.extend(islice(remaining, 1))
        except Exception as error:
            errors.append(error)

    fetch()
    while fetched:
        item = fetched.pop()
        try:
            watcher = Watcher(fetch)
        except RuntimeError:  # Python is exiting, and starts no thread.
            yield item
            yield from remaining
            return
        try:
            yield item
        finally:
            watcher.wait()
    if errors:
        raise errors[0]
