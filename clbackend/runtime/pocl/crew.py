"""The threads that help a calling thread through a relay; see lib/crew.cl.mako.

A command takes PoCL's queue 50 to 300 microseconds, since it wakes the workers and then the caller. A caller
that is a worker itself starts at once, and finds its helpers awake if it has just called before.
"""

from __future__ import annotations

import ctypes
import platform
import warnings
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from clbackend.errors import DeviceError
from clbackend.ir.values import CACHE_LINE, INT64
from clbackend.kernels.cpu.scratch import MOST_SCRATCH_BYTES
from clbackend.kernels.work import launch
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.pocl import workers
from clbackend.runtime.pocl.host_memory import HostMemory, cache_lines
from clbackend.runtime.process import libc, signals_kept

_LIBC_FUNCTIONS = (
    *("clock_gettime", "sched_getcpu", "sem_post", "sem_wait"),
    *("pthread_mutex_lock", "pthread_mutex_unlock", "pthread_cond_wait", "pthread_cond_broadcast"),
)
_SHARED = ("door", "turns", "streak", "mutex", "condition")  # Each has a line of the cache.
# Every field is a 64-bit number or address, and starts as 0 unless it is given.
_RECORDS = {
    "Crew": ("size", "seats", *_SHARED, *_LIBC_FUNCTIONS),
    "Seat": ("crew", "core", "scratch", "semaphore", "is_asleep"),  # Of one helper.
    "Door": ("state", "order", "leader", "workers"),
    "Turns": ("asked", "served"),
    "Streak": ("last_end", "helped_from", "credit"),
    "Order": (
        *("crew", "relay", "script", "addresses", "counters", "first_step", "end_step", "scratch"),
        *("workers", "is_short", "timed_runs", "time_alone"),
    ),
}

Native = Callable[..., None]


def address_of(function: object) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0  # type: ignore[arg-type]


class Crew:
    """A helper for each of PoCL's workers, with the cores that it may use."""

    def __init__(self, lead: Native, helper: Native, cores: Sequence[set[int]]) -> None:
        self.size, self._lead, self._helper, self._cores = len(cores), lead, helper, cores
        self._memory: list[HostMemory] = []
        crew, self._seats = self._new(_bytes_of("Crew")), self._new(self.size * _bytes_of("Seat"))
        self._address = crew.address
        for position, allowed in enumerate(cores):
            semaphore, scratch = self._new(CACHE_LINE).address, self._new(MOST_SCRATCH_BYTES).address
            libc().sem_init(ctypes.c_void_p(semaphore), 0, 0)
            core = min(allowed) if len(allowed) == 1 else -1
            _fill(
                self._seats,
                "Seat",
                position,
                crew=crew.address,
                core=core,
                scratch=scratch,
                semaphore=semaphore,
            )
        shared = {name: self._new(CACHE_LINE).address for name in _SHARED}
        functions = {name: address_of(libc()[name]) for name in _LIBC_FUNCTIONS}
        _fill(crew, "Crew", size=self.size, seats=self._seats.address, **shared, **functions)

    def start(self) -> None:
        """A helper that the system refuses never comes, which costs only time."""
        # The helpers use its memory even while Python exits.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        with signals_kept():
            self._start_threads()

    def _start_threads(self) -> None:
        thread = ctypes.c_ulong()
        for position, allowed in enumerate(self._cores):
            seat = ctypes.c_void_p(self._seats.address + position * _bytes_of("Seat"))
            if not libc().pthread_create(ctypes.byref(thread), None, self._helper, seat):
                mask = _core_mask(allowed)
                libc().pthread_setaffinity_np(thread, ctypes.c_size_t(len(mask)), mask)
                libc().pthread_setname_np(thread, b"clbackend")

    def order(self, **fields: int) -> Callable[[], None]:
        """What runs a relay in the thread that calls it. The memory that `fields` name must outlive it."""
        order = cache_lines(_bytes_of("Order"))
        _fill(order, "Order", crew=self._address, **fields)
        pointer = ctypes.c_void_p(order.address)
        vars(pointer)["memory"] = order
        return partial(self._lead, pointer)

    def _new(self, nbytes: int) -> HostMemory:
        self._memory.append(memory := cache_lines(nbytes))
        return memory


_crews: dict[str, Crew | None] = {}  # By the device's identity.


def crew_of(engine: Engine) -> Crew | None:
    """None where this PoCL hides its kernels' code, or the system is no 64-bit Linux on x86 or Arm."""
    identity = engine.device.identity
    if identity not in _crews:
        crew = _built(engine)
        if _crews.setdefault(identity, crew) is crew and crew and crew.size > 1:
            crew.start()
    return _crews[identity]


def _built(engine: Engine) -> Crew | None:
    cores = workers.cores_of_workers()
    has_calls = platform.machine() in ("x86_64", "aarch64") and engine.device.handle.address_bits == 64
    if not (cores and has_calls and engine.device.needs_pocl_guards):
        return None
    scalars, layouts = {"order": np.int64(0), "seat": np.int64(0)}, tuple(_RECORDS.items())
    kernel = launch("lib/crew", 1, reads={}, writes={}, scalars=scalars, group=1, layouts=layouts).kernel
    try:
        program = engine.programs.get([kernel], engine.target)
    except DeviceError as error:
        warnings.warn(f"every call goes through PoCL's queue: {error}", RuntimeWarning, stacklevel=2)
        return None
    lead, helper = program.exported("lead"), program.exported("help")
    return Crew(lead, helper, cores) if lead and helper else None


def _bytes_of(record: str) -> int:
    return len(_RECORDS[record]) * INT64.itemsize


def _fill(memory: HostMemory, record: str, position: int = 0, /, **fields: int) -> None:
    names, words = _RECORDS[record], memory.contents.view(INT64)
    for name, number in fields.items():
        words[position * len(names) + names.index(name)] = number


def _core_mask(cores: set[int]) -> bytes:
    return sum(1 << core for core in cores).to_bytes(max(cores) // 64 * 8 + 8, "little")
