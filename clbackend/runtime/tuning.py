"""The choices that `clbackend tune` stored for a device."""

from __future__ import annotations

from clbackend.kernels.target import Target
from clbackend.kernels.variants import Choice
from clbackend.runtime.devices import Device


def load_choices(device: Device, target: Target) -> dict[str, Choice]:
    """The stored winners, by `tuning_key`."""
    return {}
