"""Finding OpenCL devices, and ranking them."""

from __future__ import annotations

import ctypes
import os
import re
import shutil
from dataclasses import dataclass, field

from clbackend.errors import DeviceError
from clbackend.runtime import host_cpu, pocl
from clbackend.runtime.cache import cache_folder, key_of
from clbackend.runtime.opencl import cl
from clbackend.runtime.opencl.capabilities import Facts, target_of, version_in
from clbackend.runtime.pocl import wheel, workers, workspace
from clbackend.runtime.process import check_process, default_environment, mark_started, signals_kept
from clbackend.threads import new_lock

_KINDS = ("gpu", "accelerator", "cpu")
_COMPILER_VARIABLES = (
    "PYOPENCL_BUILD_OPTIONS",
    "POCL_EXTRA_BUILD_FLAGS",
    "POCL_KERNELLIB_NAME",
    "POCL_LLVM_CPU_NAME",
    "POCL_WORK_GROUP_METHOD",
)

_PACKED_DOT_ACCELERATION = 0x1075  # A query of cl_khr_integer_dot_product.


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
    def is_pocl_cpu(self) -> bool:
        return self.is_pocl and self.kind == "cpu"

    @property
    def needs_pocl_guards(self) -> bool:
        """Those of runtime/pocl/ around its linker and its files, which take a POSIX system."""
        return self.is_pocl_cpu and os.name == "posix"

    @property
    def identity(self) -> str:
        """A digest of all that decides how the device compiles a program. Machines may share a cache."""
        versions = self.driver, self.handle.version, self.handle.platform.version
        features = sorted(host_cpu.features()) if self.kind == "cpu" else ()
        return key_of(
            self.name, *versions, *features, *(os.environ.get(it, "") for it in _COMPILER_VARIABLES)
        )

    @property
    def problem(self) -> str | None:
        """Why the device cannot run kernels, where that is known without trying."""
        if not (self.handle.available and self.handle.compiler_available):
            return "its driver reports it unavailable, or has no compiler"
        if re.match(r"OpenCL 1\.[01]\b", self.handle.version):
            return "its driver is older than OpenCL 1.2"
        return None

    @property
    def lacks_linker(self) -> bool:
        """Then it runs only the programs that are in the cache."""
        return self.needs_pocl_guards and not shutil.which("ld")

    def check_linker(self) -> None:
        """Precedes whatever makes PoCL link, since it would abort."""
        if self.lacks_linker:
            raise DeviceError(
                f"PoCL links kernels with `ld`, which is not on PATH, and the cache in {cache_folder()} "
                "does not supply them (install binutils)"
            )

    def __str__(self) -> str:
        return f"{self.name} ({self.platform} {self.driver})"


_lock = new_lock()
_found: list[Device] | None = None


def devices() -> list[Device]:
    """Every OpenCL device, best first."""
    global _found
    check_process()
    with _lock:
        if _found is None:
            mark_started()
            _found = sorted(_start_drivers(), key=_rank)
        return list(_found)


def _start_drivers() -> list[Device]:
    threads = workers.unnamed_threads()
    # PoCL reads its settings now. Its handler of SIGFPE would hide every division by zero in the process.
    # Its JIT would compile every kernel again in each process, rather than load our binaries' libraries.
    settings = workers.count_setting() | {"POCL_SIGFPE_HANDLER": "0", "POCL_CPU_JIT": "0"}
    with signals_kept(), default_environment(settings), workspace.offered_to_pocl():
        found = _discover()
    cpus = [it.handle for it in found if it.is_pocl_cpu]
    with signals_kept():
        if workers.were_left_in_parent(threads, cpus):
            mark_started(os.getppid())
            check_process()
    workers.pin_workers(threads, cpus)
    for handle in cpus:
        wheel.correct_cpu_name(handle)
    return found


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
        return _KINDS.index("cpu"), not device.is_pocl, [-number for number in version_in(device.driver)]
    # Makers mean different things by a compute unit, and some drivers give no clock.
    facts = reported_by(device)
    capacity = target_of(facts).threads * max(device.handle.max_clock_frequency, 1)
    return _KINDS.index(device.kind), facts.shared_memory, -capacity, facts.is_mesa or facts.is_pocl


def reported_by(device: Device) -> Facts:
    handle = device.handle
    extensions = frozenset(handle.extensions.split())
    capability: tuple[int, ...] = ()
    # PoCL's CUDA device has the query too, but not NVIDIA's compiler.
    if "cl_nv_device_attribute_query" in extensions and not device.is_pocl:
        capability = (handle.compute_capability_major_nv, handle.compute_capability_minor_nv)
    return Facts(
        name=device.name,
        vendor=handle.vendor,
        platform=device.platform,
        driver=device.driver,
        extensions=extensions,
        compute_units=handle.max_compute_units,
        max_group_size=min(handle.max_work_group_size, handle.max_work_item_sizes[0]),
        local_memory=handle.local_mem_size,
        max_allocation=handle.max_mem_alloc_size,
        argument_bytes=handle.max_parameter_size,
        shared_memory=_shares_memory(handle),
        kind=device.kind,
        vendor_id=handle.vendor_id,
        opencl=version_in(handle.version),
        nvidia_capability=capability,
        accelerates_dot_product=device.platform == "rusticl" and _accelerates_dot_product(handle),
    )


def _accelerates_dot_product(handle: cl.Device) -> bool:
    """pyopencl does not know this query, so it goes to the loader that pyopencl is linked with."""
    answers = (ctypes.c_uint * 6)()  # The first is for signed bytes.
    status = ctypes.CDLL(cl._cl.__file__).clGetDeviceInfo(
        ctypes.c_void_p(handle.int_ptr),
        _PACKED_DOT_ACCELERATION,
        ctypes.c_size_t(ctypes.sizeof(answers)),
        answers,
        None,
    )
    return status == 0 and bool(answers[0])


def _shares_memory(handle: cl.Device) -> bool:
    try:
        return bool(handle.host_unified_memory)
    except cl.Error:  # The query is deprecated, and a driver may drop it.
        return bool(handle.type & cl.device_type.CPU)
