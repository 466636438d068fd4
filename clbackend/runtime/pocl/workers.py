"""How many threads PoCL starts, and where they run."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import numpy as np

from clbackend.runtime.host_cpu import usable_cores
from clbackend.runtime.opencl import cl
from clbackend.runtime.process import has_forked_without_exec
from clbackend.threads import native

# The first is known to every release and overrides the others, which are its names from PoCL 4 and 7 on.
_COUNT_VARIABLES = ("POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT", "POCL_MAX_COMPUTE_UNITS")
_SECONDS_TO_ANSWER = 5

_cores_of_workers: list[set[int]] = []


def count_setting() -> dict[str, str]:
    """By itself PoCL counts the machine's cores, even those that affinity or a quota rules out."""
    counts = [it for name in _COUNT_VARIABLES if (it := os.environ.get(name, "")).isdecimal() and int(it)]
    if not counts and hasattr(os, "sched_getaffinity"):
        counts = [str(usable_cores())]
    return {_COUNT_VARIABLES[0]: counts[0]} if counts else {}


def pin_workers(threads_before: set[int], devices: Sequence[cl.Device]) -> None:
    """Give each worker of PoCL's `devices` a core of its own; unpinned, they often queue up on one.

    POCL_AFFINITY would do it by absolute core numbers, which is wrong in a container. We pin only where there
    is a worker for every allowed core, so that several processes still spread evenly.
    """
    if not (devices and hasattr(os, "sched_getaffinity")):
        return
    threads, cores = sorted(unnamed_threads() - threads_before), sorted(os.sched_getaffinity(0))
    may_pin = os.environ.get("CLBACKEND_PIN_THREADS") != "0" and "POCL_AFFINITY" not in os.environ
    if not may_pin or any(it.max_compute_units != len(cores) for it in devices):
        _cores_of_workers[:] = [set(cores)] * max(it.max_compute_units for it in devices)
        return
    _cores_of_workers[:] = [{core} for core in cores]
    # Newer releases start one more thread, for callbacks. Any others are not PoCL's.
    if len(threads) <= len(devices) * (len(cores) + 1):
        for thread, core in zip(threads, cycle(cores)):
            with suppress(OSError):
                os.sched_setaffinity(thread, {core})


def cores_of_workers() -> Sequence[set[int]]:
    """Where each of them may run. Empty unless the system is Linux."""
    return _cores_of_workers


def were_left_in_parent(threads_before: set[int], devices: Sequence[cl.Device]) -> bool:
    """Whether the user's own code started PoCL, and then forked. Any wait for it would never end."""
    has_just_started = bool(unnamed_threads() - threads_before)
    return not has_just_started and has_forked_without_exec() and not all(map(_answers, devices))


def _answers(device: cl.Device) -> bool:
    context = cl.Context([device])
    queue, deadline = cl.CommandQueue(context), time.monotonic() + _SECONDS_TO_ANSWER
    event = cl.enqueue_fill_buffer(
        queue, cl.Buffer(context, cl.mem_flags.READ_WRITE, 1), np.zeros(1, np.uint8), 0, 1
    )
    queue.flush()
    while event.command_execution_status > cl.command_execution_status.COMPLETE:
        if time.monotonic() > deadline:
            return False
        native("time", "sleep")(0.001)
    return True


def unnamed_threads() -> set[int]:
    """Those that kept their creator's name, as PoCL's do. Other drivers name theirs."""
    try:
        own = Path("/proc/thread-self/comm").read_bytes()
        return {int(it.name) for it in Path("/proc/self/task").iterdir() if (it / "comm").read_bytes() == own}
    except OSError:
        return set()
