"""The wheel's PoCL on emulated CPUs that are newer than its LLVM, and the kernels for AVX-512 without it."""

import platform
import subprocess
import sys

import numpy as np
import pytest

from clbackend.runtime import host_cpu
from tests.support.elsewhere import ROOT, check_elsewhere
from tests.support.weighted import WeightedCases, window

pytestmark = [
    pytest.mark.drivers,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="the wheel is for x86-64"),
]

# LLVM 14 takes the first for a CPU without AVX, as it does Intel's 13th generation, and lacks the second.
CPUS = {"raptor lake": "Skylake-Client,model=92,+clflushopt", "zen 5": "EPYC-Milan,family=26,model=68"}

UNCORRECTED = """
from clbackend import Context
from clbackend.runtime.pocl import wheel
wheel.correct_cpu_name = lambda device: None
print(Context().target)
"""


@pytest.fixture
def emulated(monkeypatch, tmp_path):
    (tmp_path / "no drivers").mkdir()
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path / "no drivers"))
    monkeypatch.setenv("CLBACKEND_CACHE_DIR", str(tmp_path / "cache"))
    for name in ("CLBACKEND_DEVICE", "CLBACKEND_TARGET"):
        monkeypatch.delenv(name, raising=False)
    return lambda cpu: ["qemu-x86_64-static", "-cpu", CPUS[cpu], sys.executable]


@pytest.mark.parametrize("cpu", CPUS)
def test_the_tuned_kernels_run_and_are_right(emulated, cpu, tmp_path):
    cases = WeightedCases()
    x = cases.given(cases.rng.uniform(0.1, 9, 64).astype(np.float32))
    for name in ("EXP", "LOG", "SQRT", "TANH", "FLOOR"):
        cases.add(name, [x], np.float32)
    for kind in ("int8", "float32"):
        cases.layer("CONV_2D", kind, (1, 6, 4, 16), (16, 1, 1, 16), **window(dilation=(1, 1)))
    plan = check_elsewhere(emulated(cpu), {"mixed": cases}, tmp_path)["mixed"]
    assert "elementwise.spans" in plan and "portable" not in plan


def test_the_self_test_sees_what_the_wheel_gets_wrong_by_itself(emulated):
    command = [*emulated("raptor lake"), "-c", UNCORRECTED]
    child = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert "fails the self-test of floor" in child.stderr
    assert child.stdout == "generic\n"


@pytest.mark.skipif("avx2" not in host_cpu.features(), reason="the stand-ins are written with AVX2")
def test_the_branches_for_avx_512_are_right():
    tests = (
        "tests/kernels/test_cpu_epilogue.py",
        "tests/kernels/test_copy.py::test_both_widths_of_a_cpu",
        "tests/ops/elementwise/test_activations.py::test_tables_at_many_scales",
    )
    command = [sys.executable, "-m", "pytest", "-p", "tests.drivers.avx_512", *tests]
    child = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert child.returncode == 0, child.stdout[-8000:]
