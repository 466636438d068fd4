"""What the doctor runs in child processes: everything that enters a driver."""

from __future__ import annotations

import ctypes
from typing import Any

from clbackend.api.context import Context
from clbackend.cli import tour
from clbackend.cli.common import CommandError
from clbackend.cli.devices import facts_of
from clbackend.execution.library import setting_of
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Selector
from clbackend.runtime.opencl import cl
from clbackend.runtime.opencl.capabilities import mali_dot_product
from clbackend.runtime.opencl.devices import Device, devices
from clbackend.runtime.opencl.selection import matching
from clbackend.runtime.opencl.self_test import failed_check, has_stored_verdict
from clbackend.runtime.opencl.targets import target_for
from clbackend.tuning.files import load_choices


def list_devices(target: str | None = None) -> list[dict[str, Any]]:
    return [
        {
            **facts_of(it),
            "extensions": it.handle.extensions.split(),
            "mali_dot_product": mali_dot_product(it.name, it.platform, it.driver),
            **_cache_for(it, target_for(it, target)),
        }
        for it in devices()
    ]


def _cache_for(device: Device, target: Target) -> dict[str, Any]:
    setting = setting_of(device, Selector(target, load_choices(device, target)))
    return {"is_in_cache": has_stored_verdict(device, target), "setting": setting}


def select(wanted: str) -> str:
    return matching(wanted)[0].selector


def load_driver(library: str) -> None:
    """The ICD loader passes over a library that does not load, and never says why."""
    try:
        ctypes.CDLL(library)
    except OSError as error:
        raise CommandError(f"does not load: {error}") from error
    devices()


def self_test(selector: str, target: str | None) -> list[str]:
    """What is wrong: in the test that every device takes, which is run anew, or else in the demo's steps."""
    (device,) = matching(selector)
    if device.problem:
        raise CommandError(device.problem)
    if failed := failed_check(device, cl.Context([device.handle]), target_for(device, target), again=True):
        return [failed]
    if device.lacks_linker:  # The demo's kernels are seldom in the cache.
        return []
    with Context(selector, target) as context:
        steps = tour.Tour(context, 1, lambda *_: None)
        steps.take(tour.generated_picture(37, 50))
    return [it.name for it in steps.checks if not it.is_exact]
