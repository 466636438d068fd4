"""Choosing the device that a Context opens."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import Any, NamedTuple

from clbackend.errors import DeviceError
from clbackend.kernels.target import Target
from clbackend.runtime.diagnosis import why_no_gpu
from clbackend.runtime.opencl import cl
from clbackend.runtime.opencl.devices import Device, describe, devices
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.self_test import begin_if_untested, failed_check, safer_targets
from clbackend.runtime.opencl.targets import target_for, target_name
from clbackend.runtime.process import signals_kept, warn_once

_INSTALL_ADVICE = "for the CPU, install PoCL (on Debian: sudo apt-get install pocl-opencl-icd binutils)"


class _Opened(NamedTuple):
    engine: Engine
    failure: str  # Of the target that was asked for, where the engine has a safer one.
    has_its_kernels: bool


def open_engine(wanted: Any = None, target: str | Target | None = None) -> Engine:
    """On the best wanted device that passes the self-test. Only where none is named may a CPU stand in.

    Tests pass a whole Target, to simulate another device's limits.
    """
    if wanted is None:
        wanted = _named_by_environment()
    queue = wanted if isinstance(wanted, cl.CommandQueue) else None
    if queue and queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
        raise DeviceError("Context: the queue must be in-order, and this one is out-of-order")
    if not isinstance(target, Target):
        target = target_name(target)
    failures: list[str] = []
    usable: list[_Opened] = []
    for device in devices() if wanted is None else matching(queue.device if queue else wanted):
        try:
            usable.append(_open(device, queue, target))
        except (cl.Error, DeviceError) as error:
            failures.append(f"{device.name}: {error}")
            continue
        # One that is only right with the portable kernels is far slower than another that passes.
        if usable[-1].has_its_kernels:
            break
        failures.append(f"{device.name}: {usable[-1].failure}")
    if not usable:
        raise DeviceError(
            f"no usable OpenCL device: {'; '.join(failures) or f'{why_no_gpu()}; {_INSTALL_ADVICE}'}"
        )
    engine, failure, _ = next((it for it in usable if it.has_its_kernels), usable[0])
    if wanted is None and engine.device.kind == "cpu":
        warn_once(f"using the CPU, {engine.device}, because {'; '.join(failures) or why_no_gpu()}")
    if failure:
        warn_once(f"using slower kernels on {engine.device}, because {failure}")
    return engine


def begin_opening() -> tuple[Device, Target] | None:
    """What `open_engine()` will choose if a self-test passes, whose build has now begun in another process.

    None where there is no such build to wait for. Whatever is wrong is left for `open_engine` to say.
    """
    with suppress(cl.Error, DeviceError):
        wanted = _named_by_environment()
        best = next(iter(devices() if wanted is None else matching(wanted)), None)
        if best and best.needs_pocl_guards and not (best.problem or best.lacks_linker):
            target = target_for(best)
            return (best, target) if begin_if_untested(best, target) else None
    return None


def _named_by_environment() -> str | None:
    return os.environ.get("CLBACKEND_DEVICE") or None


def _open(device: Device, queue: cl.CommandQueue | None, wanted: str | Target | None) -> _Opened:
    if device.problem:
        raise DeviceError(device.problem)
    with signals_kept():
        context = queue.context if queue else cl.Context([device.handle])
        queue = queue or cl.CommandQueue(context)
    if isinstance(wanted, Target):
        return _Opened(Engine(device, queue, wanted), "", True)
    best, failure = target_for(device, wanted), ""
    for target in safer_targets(best):
        if not (failed := failed_check(device, context, target)):
            return _Opened(Engine(device, queue, target), failure, target.name == best.name)
        failure = failure or f"it fails the self-test of {failed}"
    raise DeviceError(failure)


def _listed(handle: cl.Device) -> Device:
    return next((device for device in devices() if device.handle == handle), None) or describe(handle)


def matching(wanted: Any) -> list[Device]:
    """The devices that `wanted` names, best first."""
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
