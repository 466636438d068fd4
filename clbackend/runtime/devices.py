"""Finding OpenCL devices, and ranking them."""

from __future__ import annotations

import re
import shutil
import threading
from dataclasses import dataclass, field

from clbackend.runtime import pocl
from clbackend.runtime.opencl import check_process, cl, mark_started

_KINDS = ("gpu", "accelerator", "cpu")


@dataclass(frozen=True)
class Device:
    """An OpenCL device. `selector` picks it in `Context(device=...)` and in CLBACKEND_DEVICE."""

    name: str
    kind: str
    platform: str
    selector: str
    driver: str
    handle: cl.Device = field(repr=False)

    @property
    def is_pocl(self) -> bool:
        return self.platform == pocl.PLATFORM_NAME

    @property
    def problem(self) -> str | None:
        """Why the device cannot run kernels, where that is known without trying."""
        if not (self.handle.available and self.handle.compiler_available):
            return "its driver reports it unavailable, or has no compiler"
        if self.is_pocl and self.kind == "cpu" and not shutil.which("ld"):
            return "PoCL links kernels with `ld`, which is not on PATH (install binutils)"
        return None

    def __str__(self) -> str:
        return f"{self.name} ({self.platform} {self.driver})"


_lock = threading.Lock()
_found: list[Device] | None = None


def devices() -> list[Device]:
    """Every OpenCL device, best first."""
    global _found
    check_process()
    with _lock:
        if _found is None:
            mark_started()
            threads = pocl.unnamed_threads()
            with pocl.start_up():
                _found = sorted(_discover(), key=_rank)
            pocl.pin_workers(threads, [it.handle for it in _found if it.is_pocl and it.kind == "cpu"])
        return list(_found)


def describe(handle: cl.Device, selector: str = "") -> Device:
    if handle.type & cl.device_type.CPU:
        kind = "cpu"
    else:
        kind = "gpu" if handle.type & cl.device_type.GPU else "accelerator"
    return Device(
        handle.name.strip(), kind, handle.platform.name.strip(), selector, handle.driver_version, handle
    )


def _discover() -> list[Device]:
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        return []
    found = []
    for platform_index, platform in enumerate(platforms):
        try:
            handles = platform.get_devices()
            found += [describe(handle, f"{platform_index}:{index}") for index, handle in enumerate(handles)]
        except cl.Error:
            continue  # Mesa installs platforms that have no devices.
    return found


def _rank(device: Device) -> tuple[object, ...]:
    if device.kind == "cpu":
        # PoCL before software renderers, and the newest PoCL first.
        version = [-int(number) for number in re.findall(r"\d+", device.driver)[:2]]
        return _KINDS.index("cpu"), not device.is_pocl, version
    handle = device.handle
    return (
        _KINDS.index(device.kind),
        shares_memory(handle),
        -handle.max_compute_units * handle.max_clock_frequency,
    )


def shares_memory(handle: cl.Device) -> bool:
    try:
        return bool(handle.host_unified_memory)
    except cl.Error:  # The query is deprecated, and a driver may drop it.
        return bool(handle.type & cl.device_type.CPU)
