"""From what a device reports to the Target that kernels are generated for."""

from __future__ import annotations

import os
import platform

from clbackend.errors import DeviceError
from clbackend.kernels.target import PRESETS, TARGET_NAMES, Target
from clbackend.runtime import host_cpu
from clbackend.runtime.diagnosis import mali_dot_product
from clbackend.runtime.opencl.devices import Device, shares_memory

_ARM_VENDOR_ID = 0x13B5
# Tile-based GPUs whose local memory is ordinary cached RAM, or too small to stage through.
_MOBILE_GPUS = ("mali", "immortalis", "adreno", "qualcomm", "powervr", "v3d", "vivante")
_CPU_DOT_PRODUCTS = {"avx_vnni": "vnni", "avx512_vnni": "vnni", "asimddp": "neon"}
_AVX_512 = {"avx512f", "avx512bw", "avx512vl"}


def target_name(name: str | None) -> str | None:
    """The one that the caller or the environment asks for, if any."""
    name = name or os.environ.get("CLBACKEND_TARGET") or None
    if name is not None and name not in TARGET_NAMES:
        raise DeviceError(f"Context: target {name!r} must be one of {', '.join(map(repr, TARGET_NAMES))}")
    return name


def target_for(device: Device, name: str | None = None) -> Target:
    name = target_name(name) or _natural_name(device)
    handle = device.handle
    extensions = handle.extensions.split()
    is_host = name == "cpu" and device.is_pocl_cpu
    flags = _cpu_flags() if is_host else ()
    sub_group, shuffle = _sub_group(device, extensions) if PRESETS[name].is_gpu else (1, None)
    return Target(
        sub_group=sub_group,
        shuffle=shuffle,
        name=name,
        compute_units=handle.max_compute_units,
        max_group_size=min(handle.max_work_group_size, handle.max_work_item_sizes[0]),
        local_memory=handle.local_mem_size,
        max_allocation=handle.max_mem_alloc_size,
        shared_memory=shares_memory(handle),
        dot_product=_CPU_DOT_PRODUCTS[flags[0]] if flags else _dot_product(device, extensions),
        cpu_flags=flags,
        vector_lanes=16 if is_host and host_cpu.features() >= _AVX_512 else 8,
        relays=is_host,
        supports_fp16="cl_khr_fp16" in extensions,
        exact_buffers=device.platform == "Oclgrind",
    )


def _natural_name(device: Device) -> str:
    if device.kind == "cpu":
        # The CPU kernels rely on Clang's vector builtins and on a real stack.
        return "cpu" if device.is_pocl or device.platform.startswith("Intel") else "generic"
    # Names vary between drivers (one calls the G610 Mali-LODX), so the vendor counts too.
    names = f"{device.handle.vendor} {device.name}".lower()
    if device.handle.vendor_id == _ARM_VENDOR_ID or any(name in names for name in _MOBILE_GPUS):
        return "mali"
    return "gpu" if device.kind == "gpu" else "generic"


def _dot_product(device: Device, extensions: list[str]) -> str | None:
    # Mesa's emulation takes more instructions and registers than our sums in float.
    if (mali_dot_product(device.name, device.platform, device.driver) or "").startswith("emulated"):
        return None
    if "cl_arm_integer_dot_product_int8" in extensions:
        return "arm"
    if "cl_khr_integer_dot_product" in extensions:
        return "khr"
    if "cl_nv_device_attribute_query" in extensions and not device.is_pocl:
        capability = (device.handle.compute_capability_major_nv, device.handle.compute_capability_minor_nv)
        return "nvidia" if capability >= (6, 1) else None
    return None


def _sub_group(device: Device, extensions: list[str]) -> tuple[int, str | None]:
    if device.is_pocl:
        return 1, None
    if "cl_nv_device_attribute_query" in extensions:
        return 32, "nvidia"
    if {"cl_intel_subgroups", "cl_intel_required_subgroup_size"} <= set(extensions):
        return (8 if device.kind == "cpu" else 16), "intel"
    return 1, None


def _cpu_flags() -> tuple[str, ...]:
    flags = set(host_cpu.features())
    if not flags >= _AVX_512:
        flags.discard("avx512_vnni")
    if platform.machine() != "aarch64":
        flags.discard("asimddp")
    return tuple(flag for flag in _CPU_DOT_PRODUCTS if flag in flags)
