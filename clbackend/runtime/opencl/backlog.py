"""Keeps a host that never waits from running far ahead of the device.

The queue is in order, so its backlog is also how long any other call, or Ctrl-C, may have to wait.
"""

from __future__ import annotations

import time
from collections import deque
from contextlib import suppress

from clbackend.runtime.opencl import cl
from clbackend.runtime.opencl.commands import CommandLog, Event, status_of

MOST_SECONDS = 0.05
MOST_BYTES = 64 * 2**20
_MOST_CALLS = 1024
# Work is counted roughly, in bytes touched. Until it has been timed, the device is taken to be slow.
_FIRST_WORK_PER_SECOND = 10**9
_LEAST_WORK = 2**20


class Backlog:
    """Of the calls that nobody waits for. Threads may lose each other's counts, which are only estimates."""

    def __init__(self, commands: CommandLog) -> None:
        self._commands = commands
        self._calls: deque[tuple[Event, int, int, int]] = deque()  # With the totals before it, and its work.
        self._work = self._bytes = 0
        self._most_work = _FIRST_WORK_PER_SECOND * MOST_SECONDS
        self._last_end: tuple[int, float] = (-1, 0.0)  # The work done by then, and when that was.

    def add(self, event: Event, work: int, nbytes: int) -> None:
        """`nbytes` are those that the call holds on to until it ends."""
        self._calls.append((event, self._work, self._bytes, work))
        self._work += work
        self._bytes += nbytes

    def make_room(self) -> None:
        """Wait until another call may be added. There is always room for two, so the device need not idle."""
        calls = self._calls
        try:
            while len(calls) > 1 and (
                self._work - calls[0][1] > self._most_work
                or self._bytes - calls[0][2] > MOST_BYTES
                or len(calls) > _MOST_CALLS
            ):
                event, work_before, _, work = calls.popleft()
                if status_of(event) > cl.command_execution_status.COMPLETE:
                    self._wait(event, work_before, work)
                self._commands.forget_ended()  # And with them the buffers that the log keeps.
        except IndexError:  # Another thread has emptied it.
            return

    def _wait(self, event: Event, work_before: int, work: int) -> None:
        with suppress(cl.Error):  # Whoever reads its results hears of that.
            event.wait()
        (done, then), now = self._last_end, time.perf_counter()
        self._last_end = work_before + work, now
        if done == work_before:  # Two ends in a row time the second call.
            allowed = work * MOST_SECONDS / max(now - then, 1e-6)
            self._most_work = max(min(allowed, 2 * self._most_work), _LEAST_WORK)
