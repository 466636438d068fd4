"""Limits that other devices have and this one does not. test_variants.py runs the "small gpu" profile."""

import re
from dataclasses import replace

import numpy as np
import pytest

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.kernels.variants import Selector
from clbackend.runtime.opencl import cl, launches
from clbackend.runtime.render import render
from tests.drivers.clang import compile_to_ir, float_divisions, rewrite_sources
from tests.drivers.corpus import DIVIDING_CASES, case_of
from tests.drivers.trials import PROFILES, check, profile_target, source_of, trial, trials, trials_of
from tests.support.cases import Cases
from tests.support.control_flow import put
from tests.support.planning import selection_of
from tests.support.reference import assert_matches

# Those of OpenCL C that clang takes for ordinary names, although a driver need not.
RESERVED_WORD = re.compile(
    r"\b(?:(?:quad|ulonglong)\d*|bool\d+|(?:float|double)\d+x\d+|complex|imaginary|generic|pipe|uniform)\b"
)


@pytest.fixture
def device():
    return clb.default_context().device


@pytest.fixture
def small_gpu(device):
    with clb.Context(device, profile_target(device, "small gpu")) as context:
        yield context


def load_and_check(case, context):
    """Returns the kernels that the model ended up with."""
    content, arrays, expected, _ = case_of(case)
    loaded = clb.load(content, context=context)
    for ours, theirs in zip(loaded(*arrays), expected, strict=True):
        assert_matches(ours, theirs, case)
    return " ".join(step.kernel for step in loaded.plan().steps)


@pytest.mark.parametrize("name", ["mali", "gpu"])
def test_no_variant_asks_for_a_group_beyond_the_device(name, device):
    target = replace(profile_target(device, "small gpu"), name=name)
    assert max(kernel.group or 1 for it in trials(target) for kernel in it.kernels) <= 64


def test_a_small_gpu_gets_no_sub_buffer_mapping_or_large_allocation(small_gpu, monkeypatch):
    """Without sub-buffers, their alignment, 512 bytes on some devices, cannot matter."""
    sizes = []

    class CheckedBuffer(cl.Buffer):
        get_sub_region = __getitem__ = None

        def __init__(self, context, flags, *arguments, **options):
            assert not flags & (cl.mem_flags.ALLOC_HOST_PTR | cl.mem_flags.USE_HOST_PTR)
            super().__init__(context, flags, *arguments, **options)
            sizes.append(self.size)

    monkeypatch.setattr(cl, "Buffer", CheckedBuffer)
    monkeypatch.setattr(cl, "enqueue_map_buffer", None)
    cases = Cases()
    for _ in range(3):
        cases.add("NEG", [cases.given(np.arange(10 * 2**20, dtype=np.int32))], np.int32)
    cases.check(small_gpu)
    assert max(sizes) <= 128 * 2**20 < sum(sizes)


def test_a_tensor_beyond_the_allocation_cap_is_refused(small_gpu):
    with pytest.raises(clb.Error, match="134,217,728"):
        clb.tensor(np.zeros(128 * 2**20 + 1, np.int8), context=small_gpu)


def test_a_variant_that_does_not_build_falls_back_with_a_warning(small_gpu, monkeypatch):
    rewrite_sources(monkeypatch, lambda source: source.replace("barrier(", "no_such_barrier("))
    with pytest.warns(RuntimeWarning, match="local_tiles.* falls back to the portable kernel"):
        assert "convolution.portable" in load_and_check("first layer", small_gpu)


def refusing(monkeypatch, part_of_name):
    """As Apple's driver, which generates code in clCreateKernel."""
    create = cl.Kernel
    monkeypatch.setattr(
        cl, "Kernel", lambda program, name: create(program, "missing" if part_of_name in name else name)
    )


def test_a_kernel_that_is_refused_after_its_build_falls_back_too(small_gpu, monkeypatch):
    refusing(monkeypatch, "gpu_local")
    with pytest.warns(RuntimeWarning, match="local_tiles.* falls back .* refused the kernel"):
        assert "convolution.portable" in load_and_check("first layer", small_gpu)


def test_a_refused_portable_kernel_is_an_error_that_names_it(device, monkeypatch):
    with clb.Context(device, "generic") as context:
        refusing(monkeypatch, "convolution")
        with pytest.raises(clb.DeviceError, match="refused the kernel convolution_portable"):
            load_and_check("first layer", context)


def most_arguments(kernels):
    """None takes over 8 bytes, so the 128 that OpenCL guarantees also fit its 1,024 bytes."""
    return max(2 * len(it.inputs + it.outputs) + len(it.scalars) for it in kernels)


@pytest.mark.parametrize("profile", PROFILES)
def test_no_kernel_has_too_many_arguments_or_a_reserved_word(profile, device):
    kernels = {kernel for it in trials_of(device, profile) for kernel in it.kernels}
    assert most_arguments(kernels) <= 128
    source = "\n".join(source_of(it, profile_target(device, profile)) for it in kernels)
    assert not set(RESERVED_WORD.findall(re.sub(r"//.*", "", source)))


def test_long_chains_and_lists_keep_within_the_arguments_of_any_device(context):
    cases = Cases()

    def apply(name, *inputs, **options):
        return put(cases, name, *inputs, **options)

    def given(*shape):
        return cases.given(cases.rng.uniform(-1, 1, shape).astype(np.float32))

    def with_terms(x, *shapes):
        for shape in shapes:
            x = apply("ADD", x, given(*shape))
        return x

    scattered = with_terms(given(2, 3, 2, 3, 2, 3), *[(2, 1, 2, 1, 2, 1), (3, 1, 3, 1, 3)] * 15)
    convolved = apply("CONV_2D", given(1, 5, 5, 4), given(8, 3, 3, 4), given(8), stride_w=1, stride_h=1)
    scores = apply("BATCH_MATMUL", given(2, 2, 5, 8), given(2, 2, 8, 6))
    attended = apply("SOFTMAX", with_terms(scores, *[(2, 1, 1, 6)] * 16), beta=1.0)
    many = [given(2, 3) for _ in range(70)]
    cases.output(
        scattered,
        with_terms(convolved, *[(8,)] * 34),
        apply("BATCH_MATMUL", attended, given(2, 2, 6, 8)),
        apply("ADD_N", *many),
        apply("CONCATENATION", *many, axis=1),
        apply("PACK", *many, axis=1, values_count=len(many)),
    )
    assert most_arguments(selection_of(cases.build(), Selector(engine_of(context).target)).kernels) <= 128
    if context.target == "gpu":
        cases.check(context)


def test_a_kernel_over_its_own_group_limit_falls_to_another_tile(small_gpu, monkeypatch):
    """A driver lowers the limit for a kernel that takes many registers, and says so only after the build."""
    assert trial("first layer", Selector(engine_of(small_gpu).target)).kernels[-1].group == 64
    bind = launches.BoundKernel.__init__

    def bind_with_low_limit(bound, engine, program, launch):
        with monkeypatch.context() as patch:
            patch.setattr(cl.Kernel, "get_work_group_info", lambda *_: 32)
            bind(bound, engine, program, launch)

    monkeypatch.setattr(launches.BoundKernel, "__init__", bind_with_low_limit)
    assert "convolution.register_tiles" in load_and_check("first layer", small_gpu)


@pytest.mark.drivers
@pytest.mark.parametrize("profile", PROFILES)
def test_every_kernel_is_opencl_c_1_2_without_fp64(profile, device):
    kernels = dict.fromkeys(kernel for it in trials_of(device, profile) for kernel in it.kernels)
    ir = compile_to_ir(render(list(kernels), profile_target(device, profile)))
    assert "spir_kernel" in ir
    assert not re.search(r"\bdouble\b", ir)


@pytest.mark.drivers
def test_an_unsuffixed_literal_would_be_noticed():
    with pytest.raises(AssertionError, match="double precision"):
        compile_to_ir("float tenth(float x) { return x * 0.1; }")


@pytest.mark.drivers
@pytest.mark.parametrize("factor", ["0x1.000004p0f", "0x1.fffff8p-1f"])
def test_inexact_division_changes_no_integer(factor, small_gpu, monkeypatch):
    """Every float quotient and square root is moved by 2 to 4 ulp; OpenCL allows 2.5 and 3."""

    def perturb(source):
        lines, divisions = source.split("\n"), float_divisions(source)
        assert divisions
        for line, column in reversed(divisions):
            before, after = lines[line][:column], lines[line][column:]
            assert after.startswith("/ "), lines[line]
            lines[line] = f"{before}* {factor} {after}"
        return re.sub(r"\bsqrt\(", f"{factor} * sqrt(", "\n".join(lines))

    target = engine_of(small_gpu).target
    rewrite_sources(monkeypatch, perturb)
    check(small_gpu, [trial(case, Selector(target)) for case in DIVIDING_CASES])
