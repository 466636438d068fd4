"""A pytest plugin, with which a CPU that has only AVX2 runs the kernels for AVX-512, VNNI and bfloat16.

    scripts/test -p tests.drivers.avx_512 tests/models

QEMU has no AVX-512. But the compiler splits wide vectors by itself, so only the built-ins need stand-ins.
Assembly gives way to the portable code that follows it.
"""

import re
from dataclasses import replace

import pytest

from clbackend.runtime.opencl import capabilities
from tests.drivers.clang import rewrite_sources

STAND_INS = """
#define BY_HALVES(Wide, name, a, b) (Wide)(name((a).lo, (b).lo), name((a).hi, (b).hi))
#define __builtin_ia32_pmuldq512(a, b) BY_HALVES(long8, __builtin_ia32_pmuldq256, a, b)
#define __builtin_ia32_pmaddwd512(a, b) BY_HALVES(int16, __builtin_ia32_pmaddwd256, a, b)
#define __builtin_ia32_vpermi2vard512(a, index, b) shuffle2(a, b, as_uint16(index))
"""
BRANCH_WITHOUT_ASSEMBLY = re.compile(r"#ifdef __AVX512BW__(?=\n(?:(?!#|.*__asm__).*\n)*#)")


def for_avx2(source):
    source, branches = BRANCH_WITHOUT_ASSEMBLY.subn("#ifdef __AVX2__", source)
    return STAND_INS + source if branches else source


def pytest_configure():
    patch, on_this_host = pytest.MonkeyPatch(), capabilities._with_host_capabilities
    wide = {"vector_lanes": 16, "dot_product": "vnni", "float_pairs": "bfloat16", "cpu_flags": ()}
    patch.setattr(capabilities, "_with_host_capabilities", lambda it: replace(on_this_host(it), **wide))
    rewrite_sources(patch, for_avx2)
