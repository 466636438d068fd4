import json
import os
import signal
import time

import numpy as np
import pytest

import clbackend as clb
from clbackend.child import ChildError, call_in_child
from clbackend.cli import cache_report, doctor, probes, survey
from clbackend.cli.tour.transformer import Encoder
from clbackend.execution import library
from clbackend.runtime.cache import DiskCache
from clbackend.runtime.machine import Machine
from clbackend.tolerance import mismatch
from tests.support.commands import command, reported
from tests.support.reference import run_reference
from tests.support.small_models import accumulator


def test_a_working_device_passes_even_in_a_checkout_that_is_not_installed(monkeypatch):
    version = doctor.metadata.version
    monkeypatch.setattr(doctor.metadata, "version", lambda name: version(name.replace("clbackend", "absent")))
    selector = clb.Context().device.selector
    report = reported("doctor", "--device", selector)
    (device,) = report["devices"]
    assert report["healthy"] and device["self_test"]["passed"]
    assert device["selector"] == selector and device["extensions"]
    assert report["packages"]["pyopencl"] and report["packages"]["clbackend"] == clb.__version__


def test_the_bench_times_and_checks_each_device_and_survives_one_that_dies(monkeypatch):
    def with_a_fragile_gpu(function, *arguments, **options):
        if function is probes.list_devices:
            real = next(it for it in function() if it["selector"] == clb.Context().device.selector)
            return [real | {"selector": "9:9", "kind": "gpu", "name": "Fragile"}, real]
        if "9:9" in arguments:
            raise ChildError("crashed: Killed")
        return function(*arguments) if function is survey.measure else []

    monkeypatch.setattr(doctor, "call_in_child", with_a_fragile_gpu)
    monkeypatch.setattr(survey, "_SECONDS_FOR_EACH", 0)
    status, out, _ = command("doctor", "--bench")
    heading, _, *rows = (line.split("|")[1:-1] for line in out.splitlines() if line.startswith("|"))
    assert status == 1 and "Fragile" in heading[1] and "crashed: Killed" in out
    assert [row[0].split()[0] for row in rows] == [
        *("copy,", "transpose,", "batch_to_space_nd,", "mul,", "transpose_conv,", "MobileNet", "transformer,")
    ]
    assert all(row[1].strip() == "failed" and row[2].strip().endswith("/s") for row in rows)


def test_the_benchs_transformer_is_one_that_litert_agrees_on():
    tokens = np.random.default_rng(0).standard_normal((1, 5, 16), np.float32)
    encoder = Encoder(tokens, layers=2, heads=4)
    assert mismatch(encoder.expected, *run_reference(encoder.file, [tokens])) is None
    assert encoder.multiply_adds == 2 * (12 * 5 * 16 * 16 + 2 * 5 * 5 * 16)


@pytest.mark.parametrize(("given", "expected"), [(np.int32([1]), [1]), (np.float32([1]), [-1.001])])
def test_the_bench_marks_a_wrong_result(monkeypatch, given, expected):
    job = survey.Job("neg", lambda: clb.neg(given), np.array(expected, given.dtype), 8, "B")
    monkeypatch.setattr(survey, "_SECONDS_FOR_EACH", 0)
    monkeypatch.setattr(survey, "_jobs", lambda it: [job])
    device = {"kind": "cpu", "name": "CPU", "bench": survey.measure(None, None)}
    assert "WRONG" in survey.table([device])


def test_problems_are_named_with_their_fixes(tmp_path, monkeypatch):
    (tmp_path / "broken.icd").write_text("/nowhere/libbroken.so\n")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    monkeypatch.setenv("CLBACKEND_CACHE_DIR", str(tmp_path / "broken.icd" / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path))
    status, out, _ = command("doctor")
    assert status == 1
    for expected in ("broken.icd does not load", "binutils", "export CLBACKEND_CACHE_DIR"):
        assert expected in out


def test_the_doctor_says_whom_the_cache_serves(tmp_path, monkeypatch):
    def causes(is_filled=True):
        return " ".join(
            it.cause for it in cache_report.findings(cache_report.survey(), [{"is_in_cache": is_filled}])
        )

    monkeypatch.setenv("CLBACKEND_CACHE_DIR", str(tmp_path))
    programs = tmp_path / "programs"
    DiskCache(programs).put("key", b"payload")
    assert not causes(is_filled=False)
    assert "1 entries, writable; other users cannot read it" in cache_report.summary(cache_report.survey())
    with monkeypatch.context() as patch:
        patch.setattr(cache_report, "_write_error", lambda _: "Read-only file system")
        assert not causes() and "every start will compile again" in causes(is_filled=False)
    programs.chmod(0o777)
    assert "programs is not trusted, as other users can write" in causes()


def test_the_doctor_counts_the_models_that_are_for_another_machine(tmp_path, monkeypatch, earlier_loads):
    def causes():
        listed = probes.list_devices()
        return " ".join(it.cause for it in cache_report.findings(cache_report.survey(), listed))

    context, path = clb.Context(), tmp_path / "model.tflite"
    path.write_bytes(accumulator().build())
    clb.load(path, context=context)
    monkeypatch.setattr(cache_report, "_write_error", lambda _: "Read-only file system")
    monkeypatch.setattr(cache_report, "_refusal", lambda _: None)
    assert not causes()
    monkeypatch.setattr(library, "code_digest", lambda: "another release")
    assert "every start will compile 1 of the 1 models" in causes()


def test_a_missing_gpu_is_explained_beside_one_that_works(tmp_path, monkeypatch):
    def with_gpus(function, *arguments, **options):
        working = {
            "selector": "0:0",
            "name": "Intel(R) UHD",
            "kind": "gpu",
            "platform": "Any",
            "problem": None,
        }
        too_old = working | {"name": "AMD Radeon", "problem": "only OpenCL 1.1"}
        return [working, too_old] if function is probes.list_devices else []

    nodes = {"/dev/dri/renderD128": "i915", "/dev/dri/renderD129": "amdgpu"}
    monkeypatch.setattr(Machine, "gpu_nodes", lambda _: nodes)
    monkeypatch.setattr(doctor, "Machine", lambda: Machine(tmp_path, {}))
    monkeypatch.setattr(doctor, "call_in_child", with_gpus)
    report = reported("doctor")
    assert report["gpu_nodes"] == nodes
    assert "export RUSTICL_ENABLE=radeonsi" in [it["fix"] for it in report["findings"]]


def test_a_crashing_driver_is_reported(monkeypatch):
    def crash_in_the_self_test(function, *arguments, **options):
        if function is probes.self_test:
            return call_in_child(signal.raise_signal, signal.SIGKILL)
        return [{"selector": "0:0", "name": "Fragile", "kind": "gpu", "platform": "Any", "problem": None}]

    monkeypatch.setattr(doctor, "call_in_child", crash_in_the_self_test)
    status, out, _ = command("doctor", "--json")
    assert status == 1
    assert json.loads(out)["devices"][0]["self_test"]["error"] == "crashed: Killed"


@pytest.mark.parametrize(
    ("function", "argument", "timeout", "message"),
    [
        (time.sleep, 600, 0.2, "no answer within 0.2 s"),
        (os._exit, 3, None, "status 3"),
        (int, "x", None, "Value"),
    ],
)
def test_a_child_that_fails(function, argument, timeout, message):
    with pytest.raises(ChildError, match=message):
        call_in_child(function, argument, timeout=timeout)
