"""Kernels for extensions that no driver here has: compiled by clang, run with the instruction emulated."""

import re
from dataclasses import replace

import numpy as np
import pytest

import clbackend as clb
from clbackend.execution.weights import WeightStore
from clbackend.ir.values import Value
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Selector
from clbackend.runtime.render import render
from clbackend.tolerance import relative_error
from tests.drivers import clang
from tests.drivers.clang import compile_to_ir, rewrite_sources
from tests.drivers.trials import check, profile_target, run, trial, trials

ARM = "cl_arm_integer_dot_product_int8"
ARM_ACCUMULATE = "cl_arm_integer_dot_product_accumulate_int8"
KHRONOS = "__opencl_c_integer_dot_product_input_4x8bit_packed"
# Target.dot_product, the macros that the driver defines, and the instruction that must be used.
DOT_PRODUCTS = [
    ("arm", [ARM], "arm_dot"),
    ("arm", [ARM, ARM_ACCUMULATE], "arm_dot_acc"),
    ("khr", [KHRONOS], "dot_4x8packed_ss_int"),
    ("nvidia", [], "dp4a"),
]
BYTE_CASES = ["first layer", "pointwise"]
FLOAT_CASES = ["grouped", "depthwise float32"]

INSTRUCTIONS = """
int emulated(const char4 a, const char4 b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
#define arm_dot(a, b) emulated(a, b)
#define arm_dot_acc(a, b, c) (emulated(a, b) + (c))
#define dot_4x8packed_ss_int(a, b) emulated(as_char4(a), as_char4(b))
"""
PTX = r'__asm__\("dp4a.s32.s32 %0, %1, %2, %3;" : "=r"\((.+?)\) : "r"\((.+?)\), "r"\((.+?)\), "r"\((.+?)\)\);'
# Floats stand in for halves, and each multiply-add is rounded to 11 bits by Veltkamp's splitting.
HALF_MAD = """
#undef mad
#define ROUNDED(x) ((x) * 8193.0f - ((x) * 8193.0f - (x)))
#define mad(a, b, c) ROUNDED(ROUNDED(a) * (b) + (c))
"""


def source_for(target, cases):
    kernels = (kernel for it in trials(target, cases) for kernel in it.kernels)
    return render(list(dict.fromkeys(kernels)), target)


def simulated(**changes):
    device = clb.default_context().device
    target = replace(profile_target(device, "mali"), **changes)
    return clb.Context(device, target), Selector(target)


@pytest.mark.drivers
@pytest.mark.parametrize(("dot_product", "macros", "instruction"), DOT_PRODUCTS)
def test_dot_products_compile(dot_product, macros, instruction):
    source = source_for(Target("gpu", dot_product=dot_product), BYTE_CASES)
    # Clang's header declares the Khronos function from OpenCL C 2.0 on, and clang has no pragma for Arm's.
    source = "int __attribute__((overloadable)) dot_4x8packed_ss_int(uint, uint);\n" + source
    source = f"#undef {ARM_ACCUMULATE}\n" * (ARM_ACCUMULATE not in macros) + source
    flags = ["-cl-no-stdinc", "-include", "opencl-c.h", *(f"-D{it}" for it in macros)]
    ir = compile_to_ir(source, *flags, triple="nvptx64-nvidia-nvcl" if dot_product == "nvidia" else "spir64")
    assert re.search(rf'call .*(\d{instruction}(Dv4_c|jj)|asm "{instruction})', ir)


@pytest.mark.parametrize(("dot_product", "macros", "instruction"), DOT_PRODUCTS)
def test_emulated_dot_products_agree_with_the_reference(dot_product, macros, instruction, monkeypatch):
    def emulate(source):
        assert instruction in source
        # Spoil the plain body, so that only the instruction can give the right answer.
        source, plain_bodies = re.subn(r"return sum \+ a\.s0 \* b\.s0.*", "return 0;", source)
        source, assembly = re.subn(PTX, r"\1 = emulated(as_char4(\2), as_char4(\3)) + \4;", source)
        assert plain_bodies + assembly == 1
        return "".join(f"#define {macro} 1\n" for macro in macros) + INSTRUCTIONS + source

    rewrite_sources(monkeypatch, emulate)
    context, selector = simulated(dot_product=dot_product)
    with context:
        check(context, [trial("first layer", selector)])


@pytest.mark.drivers
def test_half_kernels_compile():
    ir = compile_to_ir(source_for(Target("gpu", supports_fp16=True, use_fp16=True), FLOAT_CASES))
    assert re.search(r"call .*<4 x half> @_Z3fma", ir)


def test_emulated_half_kernels_come_close_to_the_reference(monkeypatch):
    def emulate(source):
        source = source.replace("#pragma OPENCL EXTENSION cl_khr_fp16 : enable", HALF_MAD)
        return re.sub(r"(\b|convert_)half(\d*)\b", r"\1float\2", source)

    def widened(shared, values, constants=WeightStore.constants):
        twins = [Value.constant(it.data.astype("f4")) if it.dtype == np.float16 else it for it in values]
        return constants(shared, twins)

    rewrite_sources(monkeypatch, emulate)
    monkeypatch.setattr(WeightStore, "constants", widened)
    context, selector = simulated(supports_fp16=True, use_fp16=True, has_fma=False)
    with context:
        results = run(context, [trial(case, selector) for case in FLOAT_CASES])
    for label, actual, expected in results:
        # A few roundings to 11 bits: far more than float32's error, and no more than half's.
        assert 2**-14 < relative_error(actual, expected) < 2**-9, label


@pytest.mark.drivers
@pytest.mark.parametrize(
    ("dot_product", "cpu_flag", "machine", "encoding"),
    [
        ("vnni", "avx512_vnni", clang.X86, rb"\x62..\x28\x50"),
        ("vnni", "avx_vnni", clang.X86, rb"\xc4[\x42\x62\xc2\xe2].\x50"),
        ("vnni", "avx512_vnni", clang.AVX_512, rb"\x62..[\x40\x48]\x50"),
        ("neon", "asimddp", clang.ARM, rb"[\xe0-\xe3][\x80-\x9f]\x4f"),
    ],
)
def test_cpu_dot_products_assemble_even_for_an_older_cpu(dot_product, cpu_flag, machine, encoding):
    def instructions(cpu_flags):
        lanes = 16 if machine == clang.AVX_512 else 8
        target = Target("cpu", dot_product=dot_product, cpu_flags=cpu_flags, vector_lanes=lanes)
        kernels = [kernel for it in trials(target, BYTE_CASES) for kernel in it.kernels]
        code = clang.compile_for_cpu(clang.relay_source(kernels, target), machine, "-c", "-o-")
        return len(re.findall(encoding, code, re.DOTALL))

    assert instructions((cpu_flag,)) >= instructions(()) + 8


@pytest.mark.drivers
def test_bfloat16_products_assemble():
    target = Target("cpu", float_pairs="bfloat16", cpu_flags=("avx512_bf16",), vector_lanes=16, use_bf16=True)
    source = clang.relay_source(trial("3x3 floats", Selector(target)).kernels, target)
    code = clang.compile_for_cpu(source, clang.AVX_512, "-c", "-o-")
    assert len(re.findall(rb"\x62..[\x40\x48]\x52", code, re.DOTALL)) >= 8
