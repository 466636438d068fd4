"""Being a guest in the user's process: its environment, signals, forks and exit."""

from __future__ import annotations

import atexit
import ctypes
import logging
import mmap
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import FrameType

from clbackend.errors import DeviceError
from clbackend.threads import Watcher, native

_SIGACTION_BYTES = 256  # More than any system's `struct sigaction`, which starts with the handler.
_PF_FORKNOEXEC, _MADV_WIPEONFORK = 0x40, 18
_RAISED_BY_A_FAULT = ("SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGSEGV", "SIGSYS", "SIGTRAP")

_started_in: int | None = None
# Its byte is 1 in that process alone. `getpid` would take a tenth of a small model's time.
_witness = mmap.mmap(-1, 1, access=mmap.ACCESS_COPY)
_exiting_thread: int | None = None
_last_duties: list[Callable[[], object]] = []


@cache
def warn_once(message: str) -> None:
    logging.getLogger("clbackend").warning("clbackend: %s", message)


@contextmanager
def default_environment(defaults: Mapping[str, str]) -> Iterator[None]:
    """Set the variables that the user has not, and keep them from child processes afterwards."""
    added = {name: it for name, it in defaults.items() if name not in os.environ}
    try:
        os.environ.update(added)
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


@contextmanager
def signals_kept() -> Iterator[None]:
    """Wraps a call in which a driver may start or compile: the LLVM inside it takes over 15 signals.

    Threads that the driver starts meanwhile have signals blocked, and so leave them to the user's threads.
    """
    if os.name != "posix":
        yield
        return
    before = {number: (signal.getsignal(number), _action(number)) for number in signal.valid_signals()}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    faults = {signal.Signals[name] for name in _RAISED_BY_A_FAULT}
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, before.keys() - faults)
        yield
    finally:
        try:
            _restore_actions(before)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _restore_actions(before: Mapping[signal.Signals, tuple[object, ctypes.Array[ctypes.c_void_p]]]) -> None:
    for number, (handler, action) in before.items():
        is_users_change = signal.getsignal(number) != handler  # From another thread.
        if _action(number)[0] != action[0] and not is_users_change:
            libc().sigaction(number, action, None)


def _action(number: int) -> ctypes.Array[ctypes.c_void_p]:
    action = (ctypes.c_void_p * (_SIGACTION_BYTES // ctypes.sizeof(ctypes.c_void_p)))()
    libc().sigaction(number, None, action)
    return action


@cache
def libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def mark_started(process: int | None = None) -> None:
    """Note in which process the drivers have their threads: by default, in this one."""
    global _started_in
    check_process()
    _started_in = os.getpid() if process is None else process
    _witness[0] = 0
    if process is None and sys.platform == "linux":
        with suppress(OSError):
            _witness.madvise(_MADV_WIPEONFORK)
            _witness[0] = 1


def has_forked_without_exec() -> bool:
    """Whether this process began as a copy of another. False where the system does not say."""
    try:
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
    except OSError:
        return False
    return bool(int(flags) & _PF_FORKNOEXEC)


def is_forked() -> bool:
    return _started_in is not None and _started_in != os.getpid()


def check_process() -> None:
    """Comes first in every call of ours that enters a driver."""
    if not _witness[0] and is_forked():
        # A driver's threads do not survive a fork, so the call would hang.
        raise DeviceError(
            "OpenCL cannot be used in a process forked after it started; "
            "use multiprocessing.get_context('spawn'), or fork before the first use of clbackend or pyopencl"
        )
    if _exiting_thread is not None and _exiting_thread != threading.get_native_id():
        raise SystemExit  # Which ends a daemon thread quietly.


def at_very_end(duty: Callable[[], object]) -> None:
    """Call `duty` after all the user's `atexit` handlers, and after the duties that were given earlier."""
    _last_duties.append(duty)


class _AfterExitHandlers:
    """Python drops its exit handlers, and so this one, when all of them have run and threads still can."""

    def __call__(self) -> None:
        self.is_exiting = True

    def __del__(self) -> None:
        global _exiting_thread
        # multiprocessing also drops the handlers in a child that is only starting.
        if getattr(self, "is_exiting", False) and _started_in == os.getpid():
            _exiting_thread = threading.get_native_id()
            _wait_for_daemons()
            for duty in _last_duties:
                duty()


def _wait_for_daemons() -> None:
    """Python ends a daemon thread as it returns from a driver, in a way that pyopencl does not survive."""

    def is_in_a_call(innermost: FrameType) -> bool:
        frames = [frame for frame, _ in traceback.walk_stack(innermost)]
        if any(frame.f_code in (_wait_for_daemons.__code__, Watcher._run.__code__) for frame in frames):
            return False
        return any(str(frame.f_globals.get("__name__")).startswith("clbackend.") for frame in frames)

    # One that has been seen outside cannot get past `check_process` again.
    inside = set(sys._current_frames())
    while inside := {it for it, top in sys._current_frames().items() if it in inside and is_in_a_call(top)}:
        native("time", "sleep")(0.001)


atexit.register(_AfterExitHandlers())
