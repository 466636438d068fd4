"""The GPUs and the OpenCL drivers that a Linux machine's files show. Makes no OpenCL call."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

VENDORS = "/etc/OpenCL/vendors"
_LIBRARY_ROOTS = ("usr/lib", "usr/lib64", "usr/local/lib", "usr/local/lib64", "opt/*/lib", "opt/*[Mm]ali*")
# Within those, there may be a folder for the architecture, and one for each build: mali/, libmali-x11/.
_LIBRARY_FOLDERS = ("", "*-linux-*/")
_MALI_FOLDERS = (*_LIBRARY_FOLDERS, "*[Mm]ali*/**/", "*-linux-*/*[Mm]ali*/**/")
# Kernel drivers whose OpenCL drivers use a node of their own, and no render node.
_OWN_NODES = {"mali": "dev/mali[0-9]*", "nvidia": "dev/nvidia[0-9]*", "kgsl": "dev/kgsl-3d[0-9]*"}


@dataclass(frozen=True)
class Machine:
    """The files and settings that decide which GPUs OpenCL lists. Paths are absolute within `root`."""

    root: Path = Path("/")
    environment: Mapping[str, str] = field(default_factory=lambda: os.environ)

    def file(self, path: str) -> Path:
        return self.root / path.lstrip("/")

    def find(self, pattern: str, under: str = "/") -> list[str]:
        if os.name != "posix":  # Windows keeps its drivers in the registry.
            return []
        try:
            return sorted(f"/{it.relative_to(self.root)}" for it in self.file(under).glob(pattern))
        except OSError:
            return []

    def icd_files(self) -> dict[str, str]:
        """Each file that registers a driver with the loader, and the library that it names."""
        chosen = os.path.abspath(self.environment.get("OCL_ICD_VENDORS") or VENDORS)
        libraries = {}
        for path in [chosen] if chosen.endswith(".icd") else self.find("*.icd", chosen):
            with suppress(OSError):
                libraries[path] = self.file(path).read_text(errors="replace").strip()
        return libraries

    def registered_libraries(self) -> list[str]:
        named = self.environment.get("OCL_ICD_FILENAMES", "").split(":")
        return [*self.icd_files().values(), *filter(None, named)]

    def libraries(self, name: str, folders: Sequence[str] = _LIBRARY_FOLDERS) -> list[str]:
        """The files that match the pattern `name`, in the usual places and in LD_LIBRARY_PATH."""
        roots = [*_LIBRARY_ROOTS, *map(glob.escape, self.environment.get("LD_LIBRARY_PATH", "").split(":"))]
        patterns = [f"{root}/{folder}{name}" for root in roots if root.strip("/") for folder in folders]
        found = dict.fromkeys(path for pattern in patterns for path in self.find(pattern.lstrip("/")))
        return [it for it in found if os.path.exists(self.file(it))]

    def mali_libraries(self) -> list[str]:
        usable = [it for it in self.libraries("lib[Mm]ali*.so*", _MALI_FOLDERS) if "hook" not in it]
        # Some packages split the OpenCL entry points off, into libMaliOpenCL.
        return sorted(usable, key=lambda path: "OpenCL" not in path)

    def gpu_nodes(self) -> dict[str, str]:
        """Each GPU's device node, and its kernel driver. A container may lack a node that is listed."""
        nodes = {node: driver for driver, pattern in _OWN_NODES.items() for node in self.find(pattern)}
        if self.find("sys/bus/pci/drivers/nvidia/*:*") and "nvidia" not in nodes.values():
            nodes["/dev/nvidia0"] = "nvidia"
        for path in self.find("sys/class/drm/renderD*"):
            driver = os.path.basename(os.path.realpath(self.file(f"{path}/device/driver")))
            if driver not in _OWN_NODES:
                nodes[f"/dev/dri/{os.path.basename(path)}"] = driver
        return nodes

    def mali_nodes(self) -> dict[str, str]:
        return {node: it for node, it in self.gpu_nodes().items() if it in ("mali", "panthor", "panfrost")}
