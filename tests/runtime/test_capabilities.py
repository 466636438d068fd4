"""What each driver's report comes to, and that kernels can rely on it."""

from dataclasses import replace

import pytest

import clbackend as clb
from clbackend.ir.values import INT32, TensorType, Value
from clbackend.kernels.gpu import watchdog
from clbackend.kernels.work import launch
from clbackend.runtime.opencl.capabilities import target_of
from clbackend.runtime.opencl.devices import reported_by
from clbackend.runtime.opencl.named_devices import NAMED_DEVICES
from clbackend.runtime.opencl.self_test import safer_targets
from clbackend.runtime.opencl.targets import target_for, target_without_device
from clbackend.runtime.render import render

SHUFFLES = "cl_khr_subgroup_shuffle"


def target_like(named, *extensions, **changes):
    facts = NAMED_DEVICES[named]
    return target_of(replace(facts, extensions=facts.extensions | set(extensions), **changes))


@pytest.mark.parametrize(
    ("name", "preset", "registers", "threads", "sub_group", "dot_product", "has_fma"),
    [
        ("g610", "mali", 64, 2048, 1, "khr", True),
        ("adreno740", "mali", 64, 6144, 1, None, False),
        ("n100", "gpu", 120, 1536, 8, "plain", True),
        ("a770", "gpu", 120, 32768, 8, "plain", True),
        ("h100", "gpu", 168, 67584, 32, "nvidia", True),
        ("rx7900", "gpu", 256, 24576, 32, "amd", True),
    ],
)
def test_named_devices(name, preset, registers, threads, sub_group, dot_product, has_fma):
    it = target_like(name)
    assert (it.name, it.registers, it.threads) == (preset, registers, threads)
    assert (it.sub_group, it.dot_product, it.has_fma, it.opencl_c) == (sub_group, dot_product, has_fma, "1.2")


@pytest.mark.parametrize(
    ("target", "dot_product"),
    [
        (target_like("g610", accelerates_dot_product=False), None),
        (target_like("g610", "cl_arm_integer_dot_product_int8", platform="ARM Platform"), "arm"),
        (target_like("adreno740", accelerates_dot_product=True), "khr"),
        (target_like("n100", "cl_intel_motion_estimation"), None),
        (target_like("n100", "cl_khr_integer_dot_product"), "khr"),
        (target_like("h100", nvidia_capability=(6, 0)), None),
        (target_like("rx7900", name="gfx1010:xnack-"), None),
        (target_like("rx7900", name="gfx90a:sramecc+:xnack-"), "amd"),
    ],
)
def test_only_a_real_dot_product_counts(target, dot_product):
    assert target.dot_product == dot_product


@pytest.mark.parametrize(
    ("target", "width", "shuffle"),
    [
        (target_like("g610", SHUFFLES), 16, "khr"),
        (target_like("g610", SHUFFLES, name="Mali-G52"), 1, None),
        (target_like("g610", SHUFFLES, opencl=(2, 1)), 1, None),
        (target_like("g610", SHUFFLES, name="PowerVR B-Series", vendor="Imagination"), 1, None),
        (target_like("a770", "cl_intel_subgroup_2d_block_io"), 16, "intel"),
        (target_like("rx7900", name="Ellesmere"), 1, None),
    ],
)
def test_a_sub_group_needs_a_certain_width(target, width, shuffle):
    assert (target.sub_group, target.shuffle) == (width, shuffle)


def test_opencl_c_3_is_used_only_where_it_unlocks_something():
    assert "-cl-std=CL3.0" in target_like("n100", "cl_khr_integer_dot_product").build_options
    assert "-cl-std=CL1.2" in target_like("n100", "cl_khr_integer_dot_product", opencl=(2, 1)).build_options
    assert "-cl-std=CL3.0" in (target := target_like("g610", SHUFFLES)).build_options
    assert any(it.is_gpu and it.opencl_c == "1.2" for it in safer_targets(target))


def test_a_preset_alone_plans_for_a_gpu_of_a_typical_size():
    assert [target_without_device(it).threads for it in ("mali", "gpu")] == [2048, 16384]


def test_freedrenos_9999_units_do_not_lift_the_watchdogs_budget():
    budget = watchdog.launch_steps(target_like("adreno740", compute_units=9999))
    assert budget <= watchdog.launch_steps(target_like("adreno740"))


def test_a_preset_on_a_device_keeps_only_the_capabilities_that_its_kernels_use():
    facts = NAMED_DEVICES["h100"]
    assert (target_of(facts, "mali").sub_group, target_of(facts, "mali").has_fast_local_memory) == (32, False)
    generic = target_of(facts, "generic")
    assert (generic.is_cpu, generic.is_gpu, generic.sub_group, generic.dot_product) == (False, False, 1, None)
    device = clb.Context("pocl").device
    assert target_for(device, "cpu").relays and not target_of(reported_by(device), "gpu").relays


def test_only_kernels_that_exchange_require_a_sub_groups_size():
    words = Value(TensorType((64,), INT32))
    exchanging, other = (
        launch("lib/self_test_exchange", 64, reads={"words": words}, writes={}, group=group).kernel
        for group in (64, 128)
    )
    # The last finds its functions already written.
    source = render([exchanging, replace(other, template="lib/nothing"), other], target_like("n100"))
    heads = source.split("__kernel")[:-1]
    assert ["intel_reqd_sub_group_size(8)" in it for it in heads] == [True, False, True]
