"""The Target for a device that is here, for a preset's name, or for a named device."""

from __future__ import annotations

import os
from collections.abc import Collection

from clbackend.errors import DeviceError
from clbackend.kernels.target import TARGET_NAMES, Target
from clbackend.runtime.opencl.capabilities import Facts, target_of, version_in
from clbackend.runtime.opencl.devices import Device, shares_memory
from clbackend.runtime.opencl.named_devices import NAMED_DEVICES

PLANNING_NAMES = (*TARGET_NAMES, *NAMED_DEVICES)


def target_name(name: str | None, known: Collection[str] = TARGET_NAMES) -> str | None:
    """The one that the caller or the environment asks for, if any."""
    name = name or os.environ.get("CLBACKEND_TARGET") or None
    if name is not None and name not in known:
        raise DeviceError(f"target {name!r} must be one of {', '.join(map(repr, known))}")
    return name


def target_for(device: Device, name: str | None = None) -> Target:
    return target_of(reported_by(device), target_name(name))


def target_without_device(name: str | None) -> Target:
    """To plan with: a named device's, or a bare preset."""
    name = target_name(name, PLANNING_NAMES) or "generic"
    return target_of(NAMED_DEVICES[name]) if name in NAMED_DEVICES else Target(name)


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
        shared_memory=shares_memory(handle),
        kind=device.kind,
        vendor_id=handle.vendor_id,
        opencl=version_in(handle.version),
        nvidia_capability=capability,
    )
