"""Why a machine's GPU is not among the OpenCL devices. Makes no OpenCL call."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from clbackend.runtime.machine import VENDORS, Machine

_NVIDIA_LIBRARY = "libnvidia-opencl.so.1"


@dataclass(frozen=True)
class Finding:
    cause: str
    fix: str
    is_last_resort: bool = False  # Worth saying only where nothing else is wrong with that GPU.

    def __str__(self) -> str:
        return f"{self.cause} (fix: {self.fix})"


class _Gpu(NamedTuple):
    listed_as: str  # A pattern for its platform's and its own name in OpenCL.
    rusticl_drivers: str = ""  # As RUSTICL_ENABLE spells them. Empty where Mesa cannot use the kernel driver.
    advice: str = ""  # For when Rusticl is enabled in vain.
    makers_driver: str = ""  # The other way, if there is one.


_MALI = _Gpu("mali|immortalis", "panfrost,panthor", "install a newer Mesa; Panthor needs 24.1 or later")
_INTEL = _Gpu(
    "intel",
    "iris",
    "install a newer Mesa; a GPU before Broadwell has no driver",
    "Intel's own driver: sudo apt-get install intel-opencl-icd",
)
_AMD = _Gpu(
    r"amd|radeon|gfx\d",
    "radeonsi",
    "install a newer Mesa; 25.0 has this driver",
    "AMD's own driver, which also needs access to /dev/kfd: sudo apt-get install rocm-opencl-icd",
)
_ADRENO = _Gpu(r"adreno|qualcomm|\bFD\d", "freedreno", "install a newer Mesa; 25.0 has this driver")
_NVIDIA = _Gpu(r"nvidia|\bNV\w+")
# By kernel driver. An Adreno's render node belongs to its display's driver, if there is a display.
_GPUS = {
    "mali": _Gpu(_MALI.listed_as),
    "panfrost": _MALI,
    "panthor": _MALI,
    "nvidia": _NVIDIA,
    "nouveau": _Gpu(
        _NVIDIA.listed_as,
        "nouveau",
        "install a newer Mesa",
        "NVIDIA's own driver: sudo apt-get install nvidia-driver nvidia-opencl-icd, then reboot",
    ),
    "i915": _INTEL,
    "xe": _INTEL,
    "amdgpu": _AMD,
    "kgsl": _Gpu(_ADRENO.listed_as),
    **dict.fromkeys(("msm", "msm_dpu", "msm_mdp", "adreno"), _ADRENO),
    "v3d": _Gpu("v3d", "v3d", "install a newer Mesa; 25.0 has this driver"),
}


def why_no_gpu(machine: Machine | None = None) -> str:
    """One clause with the likeliest cause and its fix."""
    findings = diagnose(machine or Machine())
    return str(findings[0]) if findings else "no OpenCL driver lists a GPU"


def diagnose(machine: Machine, listed: Sequence[str] = ()) -> list[Finding]:
    """All that seems to keep a GPU from being among those `listed` by name, in the order to put it right."""
    nodes: dict[str, str] = {}
    for node, driver in machine.gpu_nodes().items():
        if driver in _GPUS:
            nodes.setdefault(driver, node)
    if not nodes and not listed and machine.mali_libraries():
        cause = "libmali is installed, but there is no /dev/mali0"
        return [Finding(cause, "boot the vendor's kernel, or start the container with --device /dev/mali0")]
    missing = [it for it in nodes if not re.search(_GPUS[it].listed_as, " ".join(listed), re.IGNORECASE)]
    findings: list[Finding] = []
    for driver in missing:
        node = nodes[driver]
        found = [*_access(machine, node), *(_hidden(machine) or _of_driver(machine, node, driver, missing))]
        findings += [it for it in found if not it.is_last_resort] or found
    return list(dict.fromkeys(findings))


def _hidden(machine: Machine) -> list[Finding]:
    vendors = machine.environment.get("OCL_ICD_VENDORS")
    if vendors and set(Machine(machine.root, {}).icd_files().values()) - set(machine.icd_files().values()):
        return [Finding(f"OCL_ICD_VENDORS={vendors} hides the drivers in {VENDORS}", "unset OCL_ICD_VENDORS")]
    return []


def _of_driver(machine: Machine, node: str, driver: str, missing: Sequence[str]) -> Iterator[Finding]:
    if driver == "mali":
        yield from _with_arms_driver(machine, node)
    elif driver == "nvidia":
        yield _with_nvidias_driver(machine)
    elif driver == "kgsl":
        yield Finding(
            f"{node} is Qualcomm's kernel driver, and no OpenCL driver lists its GPU",
            f"install the Adreno OpenCL package of the board's vendor, with an .icd file in {VENDORS}",
        )
    else:
        yield from _with_open_driver(machine, driver, missing)


def _access(machine: Machine, node: str) -> Iterator[Finding]:
    file = machine.file(node)
    if not os.path.exists(file):
        option = "--gpus all" if "nvidia" in node else f"--device {node}"
        yield Finding(f"{node} is missing, as in a container", f"start the container with {option}")
    elif not os.access(file, os.R_OK | os.W_OK):
        cause = f"this user may not open {node}"
        if (group := _group_with_access(file)) is not None:
            yield Finding(cause, f"sudo usermod -aG {group} $USER, then log in again")
        else:
            rule = f'KERNEL=="{file.name}", GROUP="video", MODE="0660"'
            yield Finding(
                cause,
                f"echo '{rule}' | sudo tee /etc/udev/rules.d/50-gpu.rules && "
                "sudo usermod -aG video $USER, then reboot",
            )


def _group_with_access(file: Path) -> str | None:
    status = file.stat()
    if status.st_mode & 0o060 != 0o060 or status.st_gid == 0:
        return None
    try:
        return file.group()
    except KeyError:
        return str(status.st_gid)


def _with_arms_driver(machine: Machine, node: str) -> Iterator[Finding]:
    libraries = machine.mali_libraries()
    registered = {icd: it for icd, it in machine.icd_files().items() if "mali" in it.lower()}

    def exists(library: str) -> bool:
        return os.path.exists(machine.file(library)) if library.startswith("/") else bool(libraries)

    if any(map(exists, registered.values())):
        yield _lists_none(
            f"{node} exists and libmali is registered",
            "run `clbackend doctor`; libmali must be the build for this GPU and this kernel's driver",
        )
        return
    if not libraries:
        yield Finding(
            f"{node} exists, but libmali, its OpenCL driver, is not installed",
            "install the libmali package that the board's vendor builds for this GPU",
        )
        return
    icd = next(iter(registered), f"{VENDORS}/mali.icd")
    yield Finding(
        f"{icd} names {registered[icd]}, which does not exist" if registered else "libmali has no .icd file",
        _registering(libraries[0], icd),
    )


def _with_nvidias_driver(machine: Machine) -> Finding:
    if not (libraries := machine.libraries(_NVIDIA_LIBRARY)):
        return Finding(
            f"there is an NVIDIA GPU, but no {_NVIDIA_LIBRARY}",
            "sudo apt-get install nvidia-opencl-icd (on Ubuntu, libnvidia-compute-VERSION); "
            "in a container, add compute to NVIDIA_DRIVER_CAPABILITIES instead",
        )
    if not _is_registered(machine, "nvidia"):
        return Finding(
            f"NVIDIA's driver, {libraries[0]}, has no .icd file, as is usual in a container",
            f"{_registering(_NVIDIA_LIBRARY, f'{VENDORS}/nvidia.icd')}; "
            f"or, without root, export OCL_ICD_FILENAMES={_NVIDIA_LIBRARY}",
        )
    return _lists_none(
        "NVIDIA's driver is registered",
        "see that nvidia-smi works, that /dev/nvidia-uvm exists and that CUDA_VISIBLE_DEVICES hides nothing; "
        "reboot if the driver was updated",
    )


def _with_open_driver(machine: Machine, driver: str, missing: Sequence[str]) -> Iterator[Finding]:
    gpu = _GPUS[driver]
    otherwise = f"; or use {gpu.makers_driver}" if gpu.makers_driver else ""
    if not _is_registered(machine, "rusticl"):
        excluded = ", which libmali cannot use," if gpu is _MALI and machine.mali_libraries() else ""
        yield Finding(
            f"the GPU has the {driver} kernel driver{excluded} and Mesa's Rusticl is not installed",
            f"sudo apt-get install mesa-opencl-icd{otherwise}",
        )
        otherwise = ""
    # An entry may end in the number of a device. Rusticl calls a Mali's driver as the kernel does.
    enabled = machine.environment.get("RUSTICL_ENABLE", "")
    if (driver if gpu is _MALI else gpu.rusticl_drivers) not in re.split("[,:]", enabled):
        # One line serves every missing GPU, and keeps those that were enabled.
        wanted = ",".join([*(_GPUS[it].rusticl_drivers for it in missing), enabled]).split(",")
        yield Finding(
            f"the GPU has the {driver} kernel driver, and Rusticl lists it only when asked to",
            f"export RUSTICL_ENABLE={shlex.quote(','.join(dict.fromkeys(filter(None, wanted))))}{otherwise}",
        )
    yield _lists_none(f"the {driver} kernel driver is loaded and Rusticl is enabled", gpu.advice + otherwise)


def _lists_none(although: str, fix: str) -> Finding:
    return Finding(f"{although}, but it lists no GPU", fix, is_last_resort=True)


def _is_registered(machine: Machine, part_of_name: str) -> bool:
    return any(part_of_name in it.lower() for it in machine.registered_libraries())


def _registering(library: str, icd: str) -> str:
    return f"sudo mkdir -p {VENDORS} && echo {shlex.quote(library)} | sudo tee {shlex.quote(icd)}"
