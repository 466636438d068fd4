"""Making the PoCL of the `pocl-binary-distribution` wheel compile for the CPU that it runs on.

It picks its library of built-in functions by the CPU's features, but the instructions for kernels by the name
that LLVM 14 has for the CPU. For a later CPU that name is "generic", for which nothing builds, or one with
narrower vectors, so that kernels and library pass vectors in different registers and results are silently
wrong. This release has no setting for the name, so we replace it in the device's structure.
"""

from __future__ import annotations

import ctypes
import os
from pathlib import Path

from clbackend.runtime import host_cpu
from clbackend.runtime.opencl import cl

_LIBRARY = "libpocl-21062cec.so"  # The digits are a hash of its contents, so this is one binary for certain.
_NAME_WORD = 80  # `llvm_cpu` in `struct _cl_device_id`.

_AVX = "avx cx16 popcnt"
_AVX2 = f"{_AVX} avx2 abm f16c fma bmi1 bmi2"
# For each library, best first: the features that select it, and LLVM's CPUs that suit it, the plainest first.
_LIBRARIES = (
    ("avx512f", b"skylake-avx512 cascadelake cooperlake icelake-client icelake-server tigerlake knl knm"),
    (_AVX2, b"haswell broadwell skylake alderlake znver1 znver2 znver3"),
    (f"{_AVX} xop fma4", b"bdver1 bdver2 bdver3"),
    (_AVX, b"sandybridge"),
    ("sse4_1 cx16", b"penryn"),
    ("ssse3 cx16", b"core2"),
    ("", b"x86-64"),
)


def suitable_name(name: bytes, features: frozenset[str]) -> bytes:
    names = next(names.split() for needed, names in _LIBRARIES if features.issuperset(needed.split()))
    return name if name in names else names[0]


def correct_cpu_name(device: cl.Device) -> None:
    """Must precede the device's first build. Any other PoCL is left alone."""
    if Path(library_of(device)).name == _LIBRARY and (features := host_cpu.features()):
        words = ctypes.cast(device.int_ptr, ctypes.POINTER(ctypes.c_char_p))
        strdup = ctypes.CDLL(None).strdup  # The name must outlive Python's objects.
        strdup.restype = ctypes.c_void_p
        words[_NAME_WORD] = strdup(suitable_name(words[_NAME_WORD], features))


def library_of(device: cl.Device) -> str:
    """The driver's file, or "" where that is unknown. Every OpenCL object starts with a pointer into it."""
    if os.name != "posix":
        return ""
    found = (ctypes.c_char_p * 4)()  # A `Dl_info`.
    dladdr = ctypes.CDLL(cl._cl.__file__).dladdr
    return os.fsdecode(found[0] or b"") if dladdr(ctypes.c_void_p.from_address(device.int_ptr), found) else ""
