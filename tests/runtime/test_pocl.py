import json
import os
import re
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest

import clbackend as clb
from clbackend.runtime.opencl import devices, programs
from clbackend.runtime.pocl import binaries, compiler, workspace
from clbackend.runtime.pocl.wheel import suitable_name

AFFINITIES = """
import json, os, clbackend
clbackend.devices()
print(json.dumps([sorted(os.sched_getaffinity(int(it))) for it in os.listdir("/proc/self/task")]))
"""
AVX2 = "ssse3 sse4_1 cx16 popcnt avx avx2 abm f16c fma bmi1 bmi2"


@pytest.mark.parametrize(
    ("guess", "features", "name"),
    [
        pytest.param(b"goldmont", AVX2, b"haswell", id="Raptor Lake"),
        pytest.param(b"znver3", AVX2, b"znver3", id="Zen 3"),
        pytest.param(b"znver3", f"{AVX2} avx512f", b"skylake-avx512", id="Zen 4"),
        pytest.param(b"generic", f"{AVX2} avx512f", b"skylake-avx512", id="Zen 5"),
        pytest.param(b"cascadelake", AVX2, b"haswell", id="AVX-512 hidden from a guest"),
        pytest.param(b"athlon-xp", "cx16", b"x86-64", id="QEMU's own"),
    ],
)
def test_the_wheel_compiles_for_a_cpu_that_suits_its_library(guess, features, name):
    assert suitable_name(guess, frozenset(features.split())) == name


@pytest.mark.parametrize("variable", ["POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"])
def test_the_user_sets_the_number_of_workers(variable):
    program = "import clbackend; print(clbackend.Context('pocl').device.handle.max_compute_units)"
    assert (
        int(subprocess.check_output([sys.executable, "-c", program], env=os.environ | {variable: "3"})) == 3
    )


@pytest.mark.parametrize("pin", ["1", "0"])
def test_each_core_gets_a_worker_unless_that_is_turned_off(pin):
    cores = sorted(os.sched_getaffinity(0))
    environment = os.environ | {"CLBACKEND_PIN_THREADS": pin, "POCL_MAX_PTHREAD_COUNT": str(len(cores))}
    printed = subprocess.check_output([sys.executable, "-c", AFFINITIES], env=environment)
    found = {tuple(it) for it in json.loads(printed)}
    assert found == {tuple(cores)} | ({(core,) for core in cores} if pin == "1" else set())


def hides_bitcode(driver):
    """Whether a PoCL of that version is given the edited binary. Either way, the kernel must run."""
    device = next(it for it in clb.devices() if it.is_pocl_cpu)
    check = binaries.can_hide_bitcode
    with pytest.MonkeyPatch.context() as patch, clb.Context(device) as context:
        patch.setattr(programs, "can_hide_bitcode", lambda content, _: check(content, driver))
        np.testing.assert_array_equal(clb.neg(clb.tensor(np.int32([1, 2]), context=context)), [-1, -2])
        (program,) = context._engine.programs._built.values()
        return program.binary is not None


def test_pocl_is_started_without_its_jit(monkeypatch):
    seen = []
    monkeypatch.delenv("POCL_CPU_JIT", raising=False)
    monkeypatch.setattr(workspace, "offered_to_pocl", nullcontext)
    monkeypatch.setattr(devices, "_discover", lambda: seen.append(os.environ["POCL_CPU_JIT"]) or [])
    devices._start_drivers()
    assert seen == ["0"] and "POCL_CPU_JIT" not in os.environ


@pytest.mark.parametrize(
    ("driver", "is_started_by_us", "setting", "is_hidden"),
    [
        ("8.0-pre", True, None, True),
        ("8.0-pre", False, None, False),
        ("8.0-pre", False, "0", True),
        ("8.0-pre", True, "1", False),
        ("7.1", False, "1", True),
    ],
)
def test_the_bitcode_stays_where_a_jit_may_need_it(monkeypatch, driver, is_started_by_us, setting, is_hidden):
    monkeypatch.setattr(binaries, "is_started_by_us", lambda: is_started_by_us)
    monkeypatch.delenv("POCL_CPU_JIT", raising=False)
    if setting:
        monkeypatch.setenv("POCL_CPU_JIT", setting)
    assert hides_bitcode(driver) == is_hidden


@pytest.mark.parametrize(
    ("name", "other"), [("_BITCODE", "other.bc"), ("_FOLDER_NAME", re.compile(b"other"))]
)
def test_a_binary_of_an_unknown_form_is_not_edited(monkeypatch, name, other):
    assert hides_bitcode("3.0")
    monkeypatch.setattr(binaries, name, other)
    with pytest.warns(RuntimeWarning, match="unknown form"):
        assert not hides_bitcode("3.0")


def test_a_build_begins_although_the_one_before_has_not_been_asked_for():
    context = clb.Context("pocl")
    compiler.prepare(context.device)
    compiler._idle[context.device].child.close()  # As when it has been idle for long.
    sources = {name: f"kernel void {name}(global int *y) {{ *y = 1; }}" for name in ("earlier", "later")}
    for source in sources.values():
        compiler.prepare(context.device, source)
    assert compiler._idle[context.device].building == sources["later"]
    for name, source in sources.items():
        assert name.encode() in compiler.compile_binary(context.queue.context, context.device, source)
