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
from tests.drivers.trials import PROFILES, check, profile_target, trial, trials, trials_of
from tests.support.cases import Cases
from tests.support.reference import assert_matches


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


def test_a_kernel_over_its_own_group_limit_falls_to_a_smaller_tile(small_gpu, monkeypatch):
    """A driver lowers the limit for a kernel that takes many registers, and says so only after the build."""
    assert trial("first layer", Selector(engine_of(small_gpu).target)).kernels[-1].group == 64
    bind = launches.BoundKernel.__init__

    def bind_with_low_limit(bound, engine, program, launch):
        with monkeypatch.context() as patch:
            patch.setattr(cl.Kernel, "get_work_group_info", lambda *_: 32)
            bind(bound, engine, program, launch)

    monkeypatch.setattr(launches.BoundKernel, "__init__", bind_with_low_limit)
    assert re.search(r"local_tiles\(columns=4, pixels=\d, rows=8\)", load_and_check("first layer", small_gpu))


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
