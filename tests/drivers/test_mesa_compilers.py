"""Kernels as Mesa compiles them for Malis and a Radeon: none spills, and the Mali's loops stay short."""

import pytest

from tests.drivers.layers import LAYERS, MOVEMENTS, compiled, layer_with_gelu, resize
from tests.support.mesa import listing
from tests.support.mesa.costs import cost_of

pytestmark = pytest.mark.drivers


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
