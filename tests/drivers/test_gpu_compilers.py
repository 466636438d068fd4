"""Kernels as each vendor's free compiler makes them: all build, none spills, and the loops stay short."""

import re

import pytest

from clbackend.ir.values import FLOAT32, INT32, TensorType, Value
from clbackend.kernels.work import launch
from clbackend.runtime.opencl.targets import target_without_device
from clbackend.runtime.render import render
from tests.drivers.layers import EVERY_CASE, HALVING, compiled
from tests.drivers.test_other_drivers import on_x86
from tests.drivers.trials import trials
from tests.support.compilers.loops import hot_loop

pytestmark = pytest.mark.drivers

N100, RX7900 = (pytest.param(it, marks=on_x86) for it in ("n100", "rx7900"))
# The most instructions for a multiply-add.
LOOPS = {
    "n100": {
        "float pointwise": 1.4,
        "int8 3x3": 0.5,
        "uint8 3x3": 0.5,
        "float 3x3": 1.6,
        "float depthwise": 1.6,
        "int8 depthwise": 1.9,
    },
    "rx7900": {"int8 3x3": 0.5, "float 3x3": 1.25, "float depthwise": 1.1, "int8 depthwise": 1.9},
    "adreno740": {"int8 3x3": 2.8, "float 3x3": 2.1, "float depthwise": 2.7, "int8 depthwise": 3.2},
}


@pytest.mark.parametrize("gpu", [N100, RX7900])
def test_every_template_builds(compiler_for, gpu):
    compiler = compiler_for(gpu)
    kernels = {kernel.template: kernel for it in trials(compiler.target) for kernel in it.kernels}
    assert compiler.resources(compiler.listing(render([*kernels.values()], compiler.target))).registers


def spilling(compiler):
    return [
        name
        for name, add_case in EVERY_CASE.items()
        for _, printed in compiled(compiler, add_case)
        if compiler.resources(printed).spills
    ]


@pytest.mark.parametrize("gpu", ["g610", "g52", "rx6800", "adreno740", N100, RX7900])
def test_nothing_spills(compiler_for, gpu):
    assert spilling(compiler_for(gpu)) == []


def test_nothing_spills_under_an_older_mesa(compiler_for):
    assert spilling(compiler_for("g610", 25)) == []


@pytest.mark.parametrize("gpu", ["g610", "rx6800", "adreno740", N100, RX7900])
def test_a_spill_would_be_noticed(compiler_for, gpu):
    names, compiler = [f"kept{index}" for index in range(80)], compiler_for(gpu)
    source = f"""__kernel void hoard(__global volatile float4 *x) {{
        x += get_global_id(0) * {len(names)};
        {"".join(f"const float4 {name} = x[{index}];" for index, name in enumerate(names))}
        {"".join(f"x[{index}] = {name};" for index, name in enumerate(reversed(names)))}
    }}"""
    assert compiler.resources(compiler.listing(source)).spills


@pytest.mark.parametrize("gpu", ["adreno740", N100, RX7900])
def test_loops_stay_short(compiler_for, gpu):
    compiler = compiler_for(gpu)
    for name, most in LOOPS[gpu].items():
        _, printed = compiled(compiler, EVERY_CASE[name])[-1]
        assert 0.25 < hot_loop(printed, compiler.syntax).cost <= most, name


@on_x86
def test_a_depthwise_tile_of_one_pixel_stays_short_on_intel(compiler_for):
    def add_case(cases):
        cases.layer(
            "DEPTHWISE_CONV_2D", "float32", (1, 7, 7, 128), (1, 3, 3, 128), **HALVING, depth_multiplier=1
        )

    ((step, printed),) = compiled(compiler := compiler_for("n100"), add_case)
    assert "pixels=1" in step.name and hot_loop(printed, compiler.syntax).cost <= 3


@pytest.mark.parametrize(
    ("gpu", "instruction"),
    [
        ("rx6800", "ds_bpermute|v_permlane|ds_swizzle"),
        pytest.param("rx7900", "ds_bpermute", marks=on_x86),
        pytest.param("n100", r"r\[a0", marks=on_x86),  # A register that is chosen at run time.
    ],
)
def test_an_exchange_becomes_an_instruction(compiler_for, gpu, instruction):
    compiler, integers = compiler_for(gpu), Value(TensorType((64,), INT32))
    reads = {"xs": Value(TensorType((64,), FLOAT32)), "words": integers, "factors": integers}
    kernel = launch("lib/self_test_exchange", 64, reads=reads, writes={"results": integers}, group=64).kernel
    assert re.search(instruction, compiler.listing(render([kernel], compiler.target)))


@pytest.mark.parametrize("gpu", ["g610", "adreno740"])
def test_a_named_device_has_the_target_that_its_driver_gives(compiler_for, gpu):
    assert compiler_for(gpu).target == target_without_device(gpu)


@pytest.mark.parametrize(
    ("gpu", "dot_product"),
    [(("g610",), "khr"), (("g610", 25), None), (("g52",), None), (("rx6800",), "khr")],
    ids=str,
)
def test_mesa_says_whether_its_dot_product_is_an_instruction(compiler_for, gpu, dot_product):
    assert compiler_for(*gpu).target.dot_product == dot_product
