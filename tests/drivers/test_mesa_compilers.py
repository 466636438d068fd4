"""Kernels as Mesa compiles them for Malis: their loops stay short, and their accesses wide."""

import pytest

from tests.drivers.layers import LAYERS, MOVEMENTS, compiled
from tests.support.mesa import listing
from tests.support.mesa.costs import cost_of

pytestmark = pytest.mark.drivers


def loop_instructions(steps):
    """For one multiply-add. A kernel without a loop counts whole."""
    costs = [cost_of(step.action, it) for step, it in steps]
    return (sum(it.loop for it in costs) or costs[-1].instructions) / steps[-1][0].task.multiply_adds


@pytest.mark.parametrize("name", LAYERS)
def test_loops_stay_short(compiler_for, name):
    add_case, most = LAYERS[name]
    floor = 0.25 if "int8" in name and "depthwise" not in name else 1
    assert floor < loop_instructions(compiled(compiler_for("g610"), add_case)) <= most


@pytest.mark.parametrize("gpu", [("g610", 25), ("g52",)], ids=str)
def test_bytes_stay_cheap_without_the_dot_instruction(compiler_for, gpu):
    steps = compiled(compiler_for(*gpu), LAYERS["int8 pointwise"][0])
    assert 1 < loop_instructions(steps) <= 2


@pytest.mark.parametrize("name", ["float pointwise", "float 3x3"])
def test_halves_take_under_an_instruction_each(compiler_for, name):
    steps = compiled(compiler_for("g610"), LAYERS[name][0], use_fp16=True)
    assert 0.5 < loop_instructions(steps) <= 1
    assert not any(compiler_for("g610").resources(printed).spills for _, printed in steps)


def test_requantizing_and_storing_stay_short(compiler_for):
    ((step, printed),) = compiled(compiler_for("g610"), LAYERS["int8 pointwise"][0])
    assert 3 < cost_of(step.action, printed).after / step.task.y.size <= 6


@pytest.mark.parametrize("name", MOVEMENTS)
def test_accesses_are_wide(compiler_for, name):
    add_case, load_bits = MOVEMENTS[name]
    ((_, printed),) = compiled(compiler_for("g610"), add_case)
    operations = [it for block in listing.instructions(printed).values() for it in block]
    assert set(listing.accesses(operations)) == {("LOAD", load_bits), ("STORE", 128)}


def test_cache_lines_tell_neighbouring_loads_from_scattered_ones(compiler_for):
    def lines(name):
        ((step, printed),) = compiled(compiler_for("g610"), MOVEMENTS[name][0])
        return (cost := cost_of(step.action, printed)).lines / cost.loads

    # A warp's 16 vectors fill 4 lines. To make planes, each work-item takes three vectors in a row.
    assert lines("batch to space") < 6
    assert lines("to planes") == pytest.approx(12, abs=0.5)
