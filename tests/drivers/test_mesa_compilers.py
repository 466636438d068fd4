"""Kernels as Mesa compiles them for Malis and a Radeon: none spills, and the Mali's loops stay short."""

from contextlib import ExitStack
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from clbackend import Quant
from clbackend.compiler.passes import optimize
from clbackend.compiler.recipe import make_recipe
from clbackend.kernels.variants import Selector
from clbackend.runtime.render import render
from tests.support.compilers import COMPILERS
from tests.support.control_flow import put
from tests.support.mesa import listing
from tests.support.mesa.costs import cost_of
from tests.support.planning import graph_of
from tests.support.weighted import WeightedCases, window

pytestmark = pytest.mark.drivers

BYTES = Quant(0.05, 3)
PLAIN, HALVING = window(dilation=(1, 1), activation="RELU6"), window((2, 2), dilation=(1, 1))


def convolution(kind, depth, taps, options=PLAIN):
    return lambda cases: cases.layer(
        "CONV_2D", kind, (1, 128, 128, depth), (64, taps, taps, depth), **options
    )


def transposed(kind):
    shapes = (1, 64, 64, 128), (64, 3, 3, 128)
    return lambda cases: cases.layer(
        "TRANSPOSE_CONV", kind, *shapes, first=[1, 128, 128, 64], **window((2, 2))
    )


def depthwise(kind, options=PLAIN, taps=3):
    shapes = (1, 128, 128, 64), (1, taps, taps, 64)
    return lambda cases: cases.layer("DEPTHWISE_CONV_2D", kind, *shapes, **options, depth_multiplier=1)


def movement(name, shape, dtype, *constants):
    quant = BYTES if dtype == np.int8 else None
    return lambda cases: cases.add(
        name, [cases.random(shape, dtype, quant), *map(cases.constant, constants)], dtype, quant
    )


def resize(cases):
    x = cases.random((1, 33, 33, 21), np.int8, BYTES)
    cases.add("RESIZE_BILINEAR", [x, cases.constant([257, 257])], np.int8, BYTES)


def layer_with_gelu(cases):
    sums = put(
        cases, "FULLY_CONNECTED", cases.random((512, 64), "f4"), np.ones((256, 64), "f4"), np.ones(256, "f4")
    )
    cases.add("GELU", [sums], np.float32)


def multiply(cases):
    operands = [cases.random(shape, np.int8, BYTES) for shape in ((4, 64, 64, 32), (32,))]
    cases.add("MUL", operands, np.int8, Quant(0.3, -5))


# With each, the most instructions that a G610's loop may take for a multiply-add.
LAYERS = {
    "int8 pointwise": (convolution("int8", 128, 1), 0.42),
    "uint8 pointwise": (convolution("uint8", 128, 1), 0.6),
    "int8 3x3": (convolution("int8", 64, 3), 0.5),
    "uint8 3x3": (convolution("uint8", 64, 3), 0.75),
    "int8 transposed": (transposed("int8"), 0.45),
    "int8 first layer": (convolution("int8", 3, 3, HALVING), 1.0),
    "int8 depthwise": (depthwise("int8"), 2.3),
    "int8 strided depthwise": (depthwise("int8", HALVING), 3.0),
    "int8 7x7 depthwise": (depthwise("int8", taps=7), 3.5),
    "int8 fully connected": (
        lambda cases: cases.layer("FULLY_CONNECTED", "int8", (512, 256), (256, 256)),
        0.5,
    ),
    "int16 pointwise": (convolution("int16", 128, 1), 3.6),
    "int16 depthwise": (depthwise("int16"), 6),
    "float pointwise": (convolution("float32", 128, 1), 1.6),
    "float 3x3": (convolution("float32", 64, 3), 1.6),
    "float transposed": (transposed("float32"), 1.6),
    "float first layer": (convolution("float32", 3, 3, HALVING), 2.2),
    "float depthwise": (depthwise("float32"), 2.5),
}
# With each, the fewest bits in a load. Every store has 128.
MOVEMENTS = {
    "int8 transpose": (movement("TRANSPOSE", (2, 256, 512), np.int8, [0, 2, 1]), 64),
    "float transpose": (movement("TRANSPOSE", (2, 256, 512), np.float32, [0, 2, 1]), 128),
    "to planes": (movement("TRANSPOSE", (1, 128, 128, 3), np.int8, [0, 3, 1, 2]), 128),
    "batch to space": (movement("BATCH_TO_SPACE_ND", (4, 32, 32, 48), np.int8, [2, 2], [[0, 0]] * 2), 128),
    "multiply": (multiply, 128),
}


@pytest.fixture(scope="module")
def compiler_for():
    with ExitStack() as stack:
        yield cache(lambda gpu, mesa=26: stack.enter_context(COMPILERS[gpu](mesa)))


def compiled(compiler, add_case, **changes):
    """Each step of a case, with its kernel's listing."""
    cases, target = WeightedCases(), replace(compiler.target, **changes)
    add_case(cases)
    plan = make_recipe(optimize(graph_of(cases.build())), Selector(target))
    return [(step, compiler.listing(render([step.action.kernel], target))) for step in plan.steps]


def loop_instructions(steps):
    """For one multiply-add."""
    return sum(cost_of(step.action, it).loop for step, it in steps) / steps[-1][0].task.multiply_adds


@pytest.mark.parametrize(("gpu", "mesa"), [("g610", 26), ("g610", 25), ("g52", 26), ("rx6800", 26)])
def test_nothing_spills(compiler_for, gpu, mesa):
    spilling = [
        name
        for name, (add_case, _) in (
            LAYERS | MOVEMENTS | {"resize": (resize, None), "gelu": (layer_with_gelu, None)}
        ).items()
        for _, printed in compiled(compiler_for(gpu, mesa), add_case)
        if compiler_for(gpu, mesa).resources(printed).spills
    ]
    assert spilling == []


@pytest.mark.parametrize("gpu", ["g610", "rx6800"])
def test_a_spill_would_be_noticed(compiler_for, gpu):
    names = [f"kept{index}" for index in range(80)]
    source = f"""__kernel void hoard(__global volatile float4 *x) {{
        x += get_global_id(0) * {len(names)};
        {"".join(f"const float4 {name} = x[{index}];" for index, name in enumerate(names))}
        {"".join(f"x[{index}] = {name};" for index, name in enumerate(reversed(names)))}
    }}"""
    assert compiler_for(gpu).resources(compiler_for(gpu).listing(source)).spills


@pytest.mark.parametrize("name", LAYERS)
def test_loops_stay_short(compiler_for, name):
    add_case, most = LAYERS[name]
    floor = 0.25 if "int8" in name and "depthwise" not in name else 1
    assert floor < loop_instructions(compiled(compiler_for("g610"), add_case)) <= most


@pytest.mark.parametrize(("gpu", "mesa"), [("g610", 25), ("g52", 26)])
def test_bytes_stay_cheap_without_the_dot_instruction(compiler_for, gpu, mesa):
    steps = compiled(compiler_for(gpu, mesa), LAYERS["int8 pointwise"][0])
    assert 1 < loop_instructions(steps) <= 2


@pytest.mark.parametrize("name", ["float pointwise", "float 3x3"])
def test_halves_take_under_an_instruction_each(compiler_for, name):
    steps = compiled(compiler_for("g610"), LAYERS[name][0], use_fp16=True)
    assert 0.5 < loop_instructions(steps) <= 1
    assert not any(compiler_for("g610").resources(printed).spills for _, printed in steps)


def test_requantizing_and_storing_stay_short(compiler_for):
    ((step, printed),) = compiled(compiler_for("g610"), LAYERS["int8 pointwise"][0])
    assert 6 < cost_of(step.action, printed).after / step.task.y.size <= 18


@pytest.mark.parametrize("name", MOVEMENTS)
def test_accesses_are_wide(compiler_for, name):
    add_case, load_bits = MOVEMENTS[name]
    ((_, printed),) = compiled(compiler_for("g610"), add_case)
    operations = [it for block in listing.instructions(printed).values() for it in block]
    assert set(listing.accesses(operations)) == {("LOAD", load_bits), ("STORE", 128)}
