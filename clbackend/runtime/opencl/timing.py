"""Timing launches: by the device's clock, or by the host's where the driver offers no profiling queue."""

from __future__ import annotations

import time
from collections.abc import Iterable
from functools import partial

from clbackend.runtime.opencl import cl
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.launches import BoundKernel, enqueue_on

Run = Iterable[BoundKernel]  # Of one kernel at least.


def time_runs(engine: Engine, runs: Iterable[Run]) -> list[tuple[int, int]]:
    """Run the kernels, and return when each run of them started and ended, in nanoseconds."""
    engine.finish()
    try:
        if engine.profiling_queue is None:
            return [_by_host_clock(engine, run) for run in runs]
        return _by_device_clock(engine, engine.profiling_queue, runs)
    except cl.Error as error:
        raise engine.failure(error) from error


def _by_host_clock(engine: Engine, run: Run) -> tuple[int, int]:
    """The time includes one round trip to the device."""
    moment, start = engine.begin(), time.perf_counter_ns()
    engine.wait(enqueue_on(engine.queue, engine, run)[-1], moment)
    return start, time.perf_counter_ns()


def _by_device_clock(engine: Engine, queue: cl.CommandQueue, runs: Iterable[Run]) -> list[tuple[int, int]]:
    try:
        events_by_run = list(map(partial(enqueue_on, queue, engine), runs))
    finally:
        queue.finish()
    engine.finish()
    return [(events[0].profile.start, events[-1].profile.end) for events in events_by_run]
