"""Choosing the device that a Context opens."""

from __future__ import annotations

import logging
import os
import re
from functools import cache
from typing import Any

from clbackend.errors import DeviceError
from clbackend.runtime.devices import Device, describe, devices
from clbackend.runtime.diagnosis import why_no_gpu
from clbackend.runtime.opencl import cl

log = logging.getLogger("clbackend")

_INSTALL_ADVICE = "for the CPU, install PoCL (on Debian: sudo apt-get install pocl-opencl-icd binutils)"


def open_queue(wanted: Any = None) -> tuple[Device, cl.CommandQueue]:
    """An in-order queue on the wanted device. Only where none is named does the CPU stand in for a GPU."""
    if wanted is None:
        wanted = os.environ.get("CLBACKEND_DEVICE") or None
    if isinstance(wanted, cl.CommandQueue):
        if wanted.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            raise DeviceError("Context: the queue must be in-order, and this one is out-of-order")
        device = _listed(wanted.device)
        if device.problem:
            raise DeviceError(f"{device.name}: {device.problem}")
        return device, wanted
    failures: list[str] = []
    for device in devices() if wanted is None else _matching(wanted):
        try:
            queue = _queue_on(device)
        except (cl.Error, DeviceError) as error:
            failures.append(f"{device.name}: {error}")
            continue
        if wanted is None and device.kind == "cpu":
            _log_fallback(str(device), "; ".join(failures) or why_no_gpu())
        return device, queue
    raise DeviceError(
        f"no usable OpenCL device: {'; '.join(failures) or f'{why_no_gpu()}; {_INSTALL_ADVICE}'}"
    )


def _queue_on(device: Device) -> cl.CommandQueue:
    if device.problem:
        raise DeviceError(device.problem)
    return cl.CommandQueue(cl.Context([device.handle]))


def _listed(handle: cl.Device) -> Device:
    return next((device for device in devices() if device.handle == handle), None) or describe(handle)


def _matching(wanted: Any) -> list[Device]:
    if isinstance(wanted, Device):
        return [wanted]
    if isinstance(wanted, cl.Device):
        return [_listed(wanted)]
    if not isinstance(wanted, str) or not wanted.strip():
        raise DeviceError(f"Context: device must be a name, a device or a command queue, not {wanted!r}")
    text, listed = wanted.strip().lower(), devices()
    if text in ("gpu", "cpu"):
        found = [device for device in listed if device.kind == text]
    elif re.fullmatch(r"\d+:\d+", text):
        found = [device for device in listed if device.selector == text]
    else:
        found = [it for it in listed if text in f"{it.platform} {it.name} {'pocl' * it.is_pocl}".lower()]
    if not found:
        available = ", ".join(f"{device.selector} {device.name}" for device in listed) or "none"
        advice = {"gpu": f" ({why_no_gpu()})", "cpu": f" ({_INSTALL_ADVICE})"}.get(text, "")
        raise DeviceError(f"no OpenCL device matches {wanted!r}{advice}; available: {available}")
    return found


@cache
def _log_fallback(device: str, reason: str) -> None:
    log.warning("clbackend: using the CPU, %s, because %s", device, reason)
