"""What this process may use of the host's CPU: which instructions, and how many cores."""

from __future__ import annotations

import ctypes
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from clbackend.ir.values import ceil_div

# Where CPUID reports each x86 feature that matters here: glibc's number for the leaf, the register, the bit.
_LEAF_1, _LEAF_7, _LEAF_80000001, _LEAF_7_1 = 0, 1, 2, 6
_EAX, _EBX, _ECX = 0, 1, 2
_CPUID_BITS = {
    "ssse3": (_LEAF_1, _ECX, 9),
    "fma": (_LEAF_1, _ECX, 12),
    "cx16": (_LEAF_1, _ECX, 13),
    "sse4_1": (_LEAF_1, _ECX, 19),
    "popcnt": (_LEAF_1, _ECX, 23),
    "avx": (_LEAF_1, _ECX, 28),
    "f16c": (_LEAF_1, _ECX, 29),
    "bmi1": (_LEAF_7, _EBX, 3),
    "avx2": (_LEAF_7, _EBX, 5),
    "bmi2": (_LEAF_7, _EBX, 8),
    "avx512f": (_LEAF_7, _EBX, 16),
    "avx512bw": (_LEAF_7, _EBX, 30),
    "avx512vl": (_LEAF_7, _EBX, 31),
    "avx512_vnni": (_LEAF_7, _ECX, 11),
    "avx512_bf16": (_LEAF_7_1, _EAX, 5),
    "avx_vnni": (_LEAF_7_1, _EAX, 4),
    "abm": (_LEAF_80000001, _ECX, 5),
    "xop": (_LEAF_80000001, _ECX, 11),
    "fma4": (_LEAF_80000001, _ECX, 16),
}


@cache
def features() -> frozenset[str]:
    """The instruction sets that kernels may use, as Linux names them."""
    with suppress(AttributeError, OSError, TypeError):  # It takes x86 and glibc 2.33.
        # Under an emulator or Valgrind, /proc/cpuinfo describes another CPU than the one that runs our code.
        leaf_of = getattr(ctypes.CDLL(None), "__x86_get_cpuid_feature_leaf")
        leaf_of.restype = ctypes.POINTER(ctypes.c_uint32)
        usable = 4  # The registers come twice: as reported, then less what the system has not enabled.
        return frozenset(
            name
            for name, (leaf, register, bit) in _CPUID_BITS.items()
            if leaf_of(leaf)[usable + register] >> bit & 1
        )
    listed = re.search(r"^(?:flags|Features)\s*:(.*)", _text(Path("/proc/cpuinfo")), re.MULTILINE)
    return frozenset(listed[1].split() if listed else ())


def usable_cores(root: Path = Path("/")) -> int:
    """Those that the process's affinity allows, and the CPU quota of each control group that it is within."""
    cores = len(os.sched_getaffinity(0))
    for group in _control_groups(root):
        words = _text(group / "cpu.max").split() or [
            _text(group / name) for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")
        ]
        with suppress(ValueError):  # Without a quota, version 2 says "max" and version 1 says -1.
            quota, period = map(int, words)
            cores = min(cores, ceil_div(quota, period)) if quota > 0 else cores
    return cores


def _control_groups(root: Path) -> Iterator[Path]:
    """The folders of the process's own groups and of their ancestors, in either version of cgroups."""
    memberships = re.findall(r"^\d+:([^:]*):(.*)", _text(root / "proc/self/cgroup"), re.MULTILINE)
    mounts = re.findall(
        r"^\S+ \S+ \S+ (\S+) /(\S*) .* - (cgroup2?) \S* (\S+)",
        _text(root / "proc/self/mountinfo"),
        re.MULTILINE,
    )
    for top, mount_point, version, options in mounts:
        for controllers, path in memberships:
            has_cpu = "cpu" in set(options.split(",")) & set(controllers.split(","))
            if has_cpu if version == "cgroup" else not controllers:
                # A container may have only its own part of the tree mounted.
                own, top = PurePosixPath(path), _unescaped(top)
                inside = own.relative_to(top) if own.is_relative_to(top) else PurePosixPath()
                yield from (root / _unescaped(mount_point) / it for it in (inside, *inside.parents))


def _unescaped(mount_field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), mount_field)


def _text(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return ""
