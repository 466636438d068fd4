"""Why a board's GPU is not among the OpenCL devices, or is slow. Makes no OpenCL call."""

from __future__ import annotations

import glob
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

_VENDORS = "/etc/OpenCL/vendors"
_LIBRARY_ROOTS = ("usr/lib", "usr/lib64", "usr/local/lib", "usr/local/lib64", "opt/*/lib", "opt/*[Mm]ali*")
# Within those, vendors use a folder for the architecture, and one for each build: mali/, libmali-x11/.
_LIBRARY_FOLDERS = ("", "*-linux-*/", "*[Mm]ali*/**/", "*-linux-*/*[Mm]ali*/**/")
# Arm's own kernel driver serves libmali; these two serve Mesa, and exclude it.
_OPEN_DRIVERS = ("panthor", "panfrost")


@dataclass(frozen=True)
class Finding:
    cause: str
    fix: str

    def __str__(self) -> str:
        return f"{self.cause} (fix: {self.fix})"


@dataclass(frozen=True)
class Machine:
    """The files and settings that decide which GPUs OpenCL lists. Paths are absolute within `root`."""

    root: Path = Path("/")
    environment: Mapping[str, str] = field(default_factory=lambda: os.environ)

    def file(self, path: str) -> Path:
        return self.root / path.lstrip("/")

    def find(self, pattern: str, under: str = "/") -> list[str]:
        try:
            return sorted(f"/{it.relative_to(self.root)}" for it in self.file(under).glob(pattern))
        except OSError:
            return []

    def icd_files(self) -> dict[str, str]:
        """Each file that registers a driver with the loader, and the library that it names."""
        chosen = os.path.abspath(self.environment.get("OCL_ICD_VENDORS") or _VENDORS)
        libraries = {}
        for path in [chosen] if chosen.endswith(".icd") else self.find("*.icd", chosen):
            with suppress(OSError):
                libraries[path] = self.file(path).read_text(errors="replace").strip()
        return libraries

    def mali_libraries(self) -> list[str]:
        roots = [*_LIBRARY_ROOTS, *map(glob.escape, self.environment.get("LD_LIBRARY_PATH", "").split(":"))]
        patterns = [
            f"{root}/{it}lib[Mm]ali*.so*" for root in roots if root.strip("/") for it in _LIBRARY_FOLDERS
        ]
        found = dict.fromkeys(it for pattern in patterns for it in self.find(pattern.lstrip("/")))
        usable = [it for it in found if "hook" not in it and os.path.exists(self.file(it))]
        # Some packages split the OpenCL entry points off, into libMaliOpenCL.
        return sorted(usable, key=lambda path: "OpenCL" not in path)

    def mali_nodes(self) -> dict[str, str]:
        """Each Mali GPU's device node, and its kernel driver: "mali", "panthor" or "panfrost"."""
        nodes = dict.fromkeys(self.find("dev/mali[0-9]*"), "mali")
        for path in self.find("sys/class/drm/renderD*"):
            driver = os.path.basename(os.path.realpath(self.file(f"{path}/device/driver")))
            if driver in _OPEN_DRIVERS:
                nodes[f"/dev/dri/{os.path.basename(path)}"] = driver
        return nodes


def why_no_gpu(machine: Machine | None = None) -> str:
    """One clause with the likeliest cause and its fix."""
    findings = diagnose(machine or Machine())
    return str(findings[0]) if findings else "no OpenCL driver lists a GPU"


def diagnose(machine: Machine) -> list[Finding]:
    """Given that no GPU is listed: all that seems to stand in the way, in the order to put it right."""
    nodes = machine.mali_nodes()
    if not nodes:
        return list(_without_mali_node(machine))
    node, driver = next(iter(nodes.items()))
    if driver == "mali":
        findings = [*_with_arms_driver(machine, node)]
        last_resort = Finding(
            f"{node} exists and libmali is registered, but it lists no GPU",
            "run `clbackend doctor`; libmali must be the build for this GPU and this kernel's driver",
        )
    else:
        findings = [*_with_open_driver(machine, driver)]
        last_resort = Finding(
            f"the {driver} kernel driver is loaded and Rusticl is enabled, but it lists no GPU",
            "install a newer Mesa; Panthor needs 24.1 or later",
        )
    if vendors := machine.environment.get("OCL_ICD_VENDORS"):
        hidden = set(Machine(machine.root, {}).icd_files().values()) - set(machine.icd_files().values())
        if hidden:
            cause = f"OCL_ICD_VENDORS={vendors} hides the drivers in {_VENDORS}"
            findings = [Finding(cause, "unset OCL_ICD_VENDORS")]
    return [*_access(machine, node), *findings] or [last_resort]


def _access(machine: Machine, node: str) -> Iterator[Finding]:
    file = machine.file(node)
    if not os.path.exists(file):
        yield Finding(f"{node} is missing, as in a container", f"start the container with --device {node}")
    elif not os.access(file, os.R_OK | os.W_OK):
        cause = f"this user may not open {node}"
        if (group := _group_with_access(file)) is not None:
            yield Finding(cause, f"sudo usermod -aG {group} $USER, then log in again")
        else:
            rule = f'KERNEL=="{file.name}", GROUP="video", MODE="0660"'
            yield Finding(
                cause,
                f"echo '{rule}' | sudo tee /etc/udev/rules.d/50-mali.rules && "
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
        return
    if not libraries:
        yield Finding(
            f"{node} exists, but libmali, its OpenCL driver, is not installed",
            "install the libmali package that the board's vendor builds for this GPU",
        )
        return
    icd = next(iter(registered), f"{_VENDORS}/mali.icd")
    yield Finding(
        f"{icd} names {registered[icd]}, which does not exist" if registered else "libmali has no .icd file",
        f"sudo mkdir -p {_VENDORS} && echo {shlex.quote(libraries[0])} | sudo tee {shlex.quote(icd)}",
    )


def _with_open_driver(machine: Machine, driver: str) -> Iterator[Finding]:
    if not any("rusticl" in library.lower() for library in machine.icd_files().values()):
        excluded = ", which libmali cannot use," if machine.mali_libraries() else ""
        yield Finding(
            f"the GPU has the {driver} kernel driver{excluded} and Mesa's Rusticl is not installed",
            "sudo apt-get install mesa-opencl-icd",
        )
    # Rusticl calls its driver as the kernel does, and an entry may end in the number of a device.
    if driver not in re.split("[,:]", machine.environment.get("RUSTICL_ENABLE", "")):
        yield Finding(
            f"the GPU has the {driver} kernel driver, and Rusticl lists it only when asked to",
            "export RUSTICL_ENABLE=panfrost,panthor",
        )


def _without_mali_node(machine: Machine) -> Iterator[Finding]:
    if machine.mali_libraries():
        yield Finding(
            "libmali is installed, but there is no /dev/mali0",
            "boot the vendor's kernel, or start the container with --device /dev/mali0",
        )
    elif machine.find("dev/nvidia[0-9]*") and "nvidia" not in " ".join(machine.icd_files().values()):
        yield Finding(
            "there is an NVIDIA GPU, but its driver has no .icd file",
            f"sudo mkdir -p {_VENDORS} && echo libnvidia-opencl.so.1 | sudo tee {_VENDORS}/nvidia.icd",
        )
