"""The Target for a device that is here, for a preset's name, or for a named device."""

from __future__ import annotations

import os
from collections.abc import Collection

from clbackend.errors import DeviceError
from clbackend.kernels.target import TARGET_NAMES, Target
from clbackend.runtime.opencl.capabilities import target_of
from clbackend.runtime.opencl.devices import Device, reported_by
from clbackend.runtime.opencl.named_devices import NAMED_DEVICES

PLANNING_NAMES = (*TARGET_NAMES, *NAMED_DEVICES)
_TYPICAL_UNITS = {"mali": 4, "gpu": 32}


def target_name(name: str | None, known: Collection[str] = TARGET_NAMES) -> str | None:
    """The one that the caller or the environment asks for, if any."""
    name = name or os.environ.get("CLBACKEND_TARGET") or None
    if name is not None and name not in known:
        raise DeviceError(f"target {name!r} must be one of {', '.join(map(repr, known))}")
    return name


def target_for(device: Device, name: str | None = None) -> Target:
    return target_of(reported_by(device), target_name(name))


def target_without_device(name: str | None) -> Target:
    """To plan with: a named device's, or a preset's for a device of a typical size."""
    name = target_name(name, PLANNING_NAMES) or "generic"
    if name in NAMED_DEVICES:
        return target_of(NAMED_DEVICES[name])
    return Target(name, compute_units=_TYPICAL_UNITS.get(name, 1))
