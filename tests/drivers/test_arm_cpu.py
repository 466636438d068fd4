"""The CPU's kernels on Arm: run on an emulated Cortex-A76, and read as clang compiles them."""

import re

import pytest

from clbackend.kernels.target import Target
from clbackend.kernels.variants import Selector
from tests.drivers.clang import ARM, compile_for_cpu, relay_source
from tests.drivers.trials import trial
from tests.support.elsewhere import ROOT, check_elsewhere
from tests.support.weighted import WeightedCases, layers_of_whole_numbers, window

pytestmark = pytest.mark.drivers


def layers(kind):
    cases = WeightedCases()
    cases.layer("CONV_2D", kind, (1, 13, 11, 3), (16, 3, 3, 3), **window((2, 2), "SAME", (1, 1), "RELU6"))
    cases.layer("CONV_2D", kind, (1, 10, 10, 40), (32, 3, 3, 40), **window(dilation=(1, 1)))
    depthwise = window(dilation=(1, 1)) | {"depth_multiplier": 1}
    cases.layer("DEPTHWISE_CONV_2D", kind, (1, 6, 9, 19), (1, 3, 3, 19), **depthwise)
    return cases


def assembly_of(case, dot_product):
    target = Target("cpu", local_memory=2**20, dot_product=dot_product, cpu_flags=("asimddp",))
    source = relay_source(trial(case, Selector(target)).kernels, target)
    return compile_for_cpu(source, ARM, "-mcpu=cortex-a76", "-S", "-o-").decode()


def test_models_agree_with_the_reference_on_a_cortex_a76(tmp_path, monkeypatch):
    monkeypatch.delenv("CLBACKEND_TARGET", raising=False)
    models = {kind: layers(kind) for kind in ("int8", "uint8", "float32")}
    # What a core without sdot runs for bytes too.
    models["int16"] = WeightedCases()
    for filters in (16, 2):
        models["int16"].layer(
            "CONV_2D", "int16", (1, 5, 7, 32), (filters, 1, 1, 32), **window(dilation=(1, 1))
        )
    models["fp16"] = layers_of_whole_numbers()
    plans = check_elsewhere([ROOT / "scripts/arm-root", "cortex-a76"], models, tmp_path)
    assert {kind: re.findall(r"(?:convolution|depthwise)\.(\w+)", plan) for kind, plan in plans.items()} == {
        "int8": ["byte_quads", "byte_quads", "sweeps"],
        "uint8": ["byte_quads", "byte_quads", "sweeps"],
        "float32": ["float_tiles", "winograd", "sweeps"],
        "fp16": ["float_pairs"] * 5,
        "int16": ["short_pairs", "short_pairs"],
    }


@pytest.mark.parametrize(
    ("case", "dot_product", "instruction"),
    [("first layer", "neon", ".inst"), ("pointwise", None, "smlal"), ("3x3 floats", None, "fmla")],
)
def test_the_inner_loop_is_mostly_multiplications_and_spills_nothing(case, dot_product, instruction):
    assembly = assembly_of(case, dot_product)
    loops = re.findall(r"(?ms)^(\.LBB\w+):((?:(?!^\.LBB).)*?b\.\w+\s+\1)\b", assembly)
    loop = max((body for _, body in loops), key=lambda body: body.count(instruction) ** 2 / len(body))
    instructions = re.findall(r"(?m)^\t(?:[a-z]|\.inst)", loop)
    assert loop.count(instruction) >= 0.6 * len(instructions) > 12
    assert "[sp" not in loop and "[x29" not in loop


@pytest.mark.parametrize("case", ["pointwise", "depthwise int8"])
def test_requantizing_by_channel_stays_in_vector_registers(case):
    blocks = [it for it in assembly_of(case, "neon").split("\n.LBB") if "sqrdmulh" in it]
    assert blocks
    for block in blocks:
        assert block.count("srshl") == block.count("sqrdmulh")
        assert not re.search(r"(?:fmov|smov|umov|mov)\s+x\d+, [dv]\d", block)
