"""pyopencl, imported so that an unusable cache folder cannot break it, and the guard against forks."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from clbackend.errors import DeviceError

__all__ = ["check_process", "cl", "default_environment", "is_forked", "mark_started"]


@contextmanager
def default_environment(defaults: Mapping[str, str]) -> Iterator[None]:
    """Set the variables that the user has not, and keep them from child processes afterwards."""
    added = [name for name in defaults if name not in os.environ]
    os.environ.update({name: defaults[name] for name in added})
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


# pyopencl's own caches raise when their folder is read-only or damaged, and we keep our own.
with default_environment({"PYOPENCL_NO_CACHE": "1"}):
    import pyopencl as cl

_started_in: int | None = None


def mark_started() -> None:
    global _started_in
    check_process()
    _started_in = os.getpid()


def is_forked() -> bool:
    return _started_in is not None and _started_in != os.getpid()


def check_process() -> None:
    """A driver's threads do not survive a fork, so any call into it from the child would hang."""
    if is_forked():
        raise DeviceError(
            "OpenCL cannot be used in a process forked after it started; "
            "use multiprocessing.get_context('spawn'), or fork before the first use of clbackend"
        )
