"""The device that a test takes. The cpu target's kernels and relays do not build on a real GPU."""

import pytest

import clbackend as clb


def device_for(name, device=None):
    """For the target of that name: the given device or the default one, unless that is a GPU and cannot."""
    device = device or clb.default_context().device
    if name != "cpu" or device.kind == "cpu":
        return device
    cpus = [it for it in clb.devices() if it.kind == "cpu" and not it.problem]
    return cpus[0] if cpus else pytest.skip("the cpu target needs a CPU device")


def new_context(target):
    """`target` is a name or a whole Target."""
    return clb.Context(device_for(getattr(target, "name", target)), target)
