"""inspect --kernels."""

import re
from pathlib import Path

import numpy as np
import pytest

import clbackend as clb
from clbackend.runtime.opencl import cl
from tests.support.builder import ModelBuilder
from tests.support.cases import Cases
from tests.support.commands import printed, refusal, reported
from tests.support.control_flow import put
from tests.support.weighted import WeightedCases


@pytest.fixture
def model(tmp_path):
    """Three launches, of which two share a kernel. They are too long to be joined."""
    cases = Cases()
    for name, size in (("NEG", 2**22), ("ABS", 2**22), ("NEG", 2**22 + 64)):
        cases.add(name, [cases.random((size,), np.float32)], np.float32)
    (tmp_path / "model.tflite").write_bytes(cases.build())
    return tmp_path / "model.tflite"


def test_each_distinct_kernel_builds_alone(model, tmp_path):
    folder = tmp_path / "new" / "kernels"
    report = reported("inspect", model, "--target", "mali", "--kernels", folder)
    assert sorted(report["kernels"]) == sorted(map(str, folder.glob("*.cl")))
    sources = [path.read_text() for path in sorted(folder.iterdir())]
    assert [(it.count(" NEG\n"), it.count(" ABS\n")) for it in sources] == [(2, 0), (0, 1)]
    for source in sources:
        program = cl.Program(clb.default_context().queue.context, source)
        assert (
            len(program.build(re.search("Build with: (.*)", source)[1], cache_dir=False).all_kernels()) == 1
        )


def test_a_device_is_only_asked_about_itself(model, tmp_path, monkeypatch):
    context = clb.default_context()
    monkeypatch.setattr(cl, "CommandQueue", None)
    assert "2 written" in printed(
        "inspect", model, "--device", context.device.selector, "--kernels", tmp_path
    )
    assert all(f"For the {context.target} target" in it.read_text() for it in tmp_path.glob("*.cl"))


def test_a_model_that_cannot_run_has_no_kernels(model, tmp_path):
    cases = Cases()
    cases.add("Strange", [cases.random((1,), np.float32)], np.float32)
    model.write_bytes(cases.build())
    assert "Strange" in refusal("inspect", model, "--kernels", tmp_path / "kernels")
    assert not (tmp_path / "kernels").exists()


def test_a_model_with_control_flow_has_steps_and_kernels(tmp_path):
    model = ModelBuilder()
    x = model.input((5,), np.float32)
    model.output(put(model, "NEG", put(model, "GATHER_ND", x, put(model, "WHERE", x, dtype=np.int64))))
    (path := tmp_path / "model.tflite").write_bytes(model.build())
    report = reported("inspect", path, "--kernels", tmp_path / "kernels")
    assert report["steps"] >= 3 and any(" NEG\n" in Path(it).read_text() for it in report["kernels"])


def kernel_sources(model, folder, *options):
    return [
        Path(it).read_text() for it in reported("inspect", model, "--kernels", folder, *options)["kernels"]
    ]


def test_the_environment_names_the_target_unless_the_option_does(model, tmp_path, monkeypatch):
    monkeypatch.setenv("CLBACKEND_TARGET", "g610")
    assert all("For the mali target" in it for it in kernel_sources(model, tmp_path))
    assert all("For the cpu target" in it for it in kernel_sources(model, tmp_path, "--target", "cpu"))
    monkeypatch.setenv("CLBACKEND_TARGET", "npu")
    assert "'npu' must be one of" in refusal("inspect", model)


def test_a_named_device_has_its_own_instructions(tmp_path):
    cases = WeightedCases()
    cases.layer("FULLY_CONNECTED", "int8", (64, 64), (64, 64))
    (path := tmp_path / "model.tflite").write_bytes(cases.build())
    for name, instruction in (("h100", "dp4a"), ("rx7900", "amdgcn_sudot4"), ("g610", "dot_4x8packed")):
        assert any(instruction in it for it in kernel_sources(path, tmp_path / name, "--target", name))


def test_a_named_device_is_held_to_what_it_has(model):
    assert "which h100 lacks" in refusal("inspect", model, "--target", "h100", "--precision", "fp16")
    assert "leave out --device" in refusal("inspect", model, "--target", "h100", "--device", "cpu")
