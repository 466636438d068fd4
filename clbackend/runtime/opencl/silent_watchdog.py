"""Noticing a job that a Mali's kernel driver has killed, where Mesa reports it complete.

Later jobs may run normally, so no mark that a kernel leaves can tell. Only the clock can: launches that ended
sooner than the watchdog's time were not killed by it. So the host waits for them, a stretch at a time.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import NamedTuple

import numpy as np

from clbackend.kernels.target import Target
from clbackend.kernels.work import launch
from clbackend.runtime.opencl import cl
from clbackend.runtime.opencl.commands import CommandLog, Event
from clbackend.runtime.opencl.devices import Device
from clbackend.runtime.opencl.programs import Programs
from clbackend.threads import new_lock

_TIMER_MARGIN = 0.95  # The kernel's timer counts in coarse ticks.


class Limit(NamedTuple):
    driver: str
    seconds: float
    launches: int  # In a stretch: few enough to end in time, by the budgets of kernels/gpu/watchdog.py.


PANFROST, PANTHOR = Limit("Panfrost", 0.5, 1), Limit("Panthor", 5.0, 48)


def silent_limit(device: Device) -> Limit | None:
    """Mesa 26.1 does report Panthor's resets, but only at the next flush, after the results were read."""
    if device.platform != "rusticl" or not re.search("Mali|Immortalis", device.name):
        return None
    return PANFROST if re.search(r"Mali-(T\d+|G\d\d)\b", device.name) else PANTHOR


class SilentWatchdog:
    def __init__(self, limit: Limit, commands: CommandLog, programs: Programs, target: Target) -> None:
        self.limit, self._commands, self._programs, self._target = limit, commands, programs, target
        self._lock = new_lock()  # Or another thread's launches would count as ours.
        self._doubted: set[int] = set()  # Queues whose last stretch was not seen to end in time.

    def run(self, queue: cl.CommandQueue, enqueue: Callable[[], list[Event]]) -> list[Event]:
        """Enqueue one stretch and wait for it. Raises if it may have been killed."""
        with self._lock:
            if queue.int_ptr in self._doubted:
                self._launch_nothing(queue)
            queue.finish()
            self._doubted.add(queue.int_ptr)
            moment, start = self._commands.now(), monotonic()
            events = enqueue()
            with suppress(cl.Error):  # The log finds a failure that is reported.
                events[-1].wait()
            seconds, (driver, allowed, _) = monotonic() - start, self.limit
            if seconds >= _TIMER_MARGIN * allowed:
                cause = f"took {seconds:.2f} s, and {driver} kills a job after {allowed:g} s in silence"
                self._commands.lose_since(moment, cause)
            self._doubted.remove(queue.int_ptr)
            return events

    def _launch_nothing(self, queue: cl.CommandQueue) -> None:
        """Panthor refuses the next job after a kill. Mesa then starts afresh, but drops that job too."""
        kernel = launch("lib/nothing", 1, reads={}, writes={}).kernel
        program = self._programs.get([kernel], self._target)
        handle = program.instantiate(0)
        handle.set_arg(0, np.int32(1))
        program.before_launch()
        self._commands.add(cl.enqueue_nd_range_kernel(queue, handle, (1,), (1,)))
