"""Asking a driver to build a program, in this process."""

from __future__ import annotations

import warnings

from clbackend.errors import DeviceError
from clbackend.kernels.target import Target
from clbackend.runtime.opencl import cl
from clbackend.runtime.opencl.devices import Device
from clbackend.runtime.process import check_process, signals_kept

_PLAIN_OPTIONS = Target().build_options


class BuildError(DeviceError):
    """The driver's compiler refused a program."""


def build(program: cl.Program, device: Device, options: str = _PLAIN_OPTIONS) -> cl.Program:
    check_process()
    try:
        with signals_kept(), warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            program.build(options, [device.handle], cache_dir=False)  # type: ignore[arg-type]
        return program
    except cl.Error as error:
        raise BuildError(f"{device.name} could not build a program: {error}") from error


def binary_of(program: cl.Program, device: Device) -> bytes:
    """PoCL generates and links its machine code only now."""
    with signals_kept():
        return bytes(program.binaries[program.devices.index(device.handle)])
