"""The corpus on other drivers, in child processes: drivers are chosen as a process starts."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from tests.drivers.trials import PROFILES
from tests.support.scenarios import run_scenario

pytestmark = pytest.mark.drivers
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="Intel's runtime is for x86-64")

RUSTICL = {"CLBACKEND_DEVICE": "rusticl", "RUSTICL_ENABLE": "llvmpipe,swrast"}
# scripts/test installs them there.
OCLGRIND = f"{sys.prefix}/bin/oclgrind"
INTEL = {"CLBACKEND_DEVICE": "intel(r) opencl", "OCL_ICD_VENDORS": f"{sys.prefix}/intel/lib/libintelocl.so"}


def run_module(module, *arguments, wrapper=(), **environment):
    command = [*wrapper, sys.executable, "-m", f"tests.drivers.{module}", *arguments]
    root = Path(__file__).parents[2]
    child = subprocess.run(command, cwd=root, env=os.environ | environment, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr[-8000:]


def oclgrind_findings(folder, *arguments):
    """Oclgrind exits with 0 whatever it finds, so its log is the verdict."""
    log = folder / "oclgrind.log"
    wrapper = [OCLGRIND, "--data-races", "--max-errors", "20", "--log", str(log)]
    # Unoptimized, every access in the source takes place. Oclgrind also misreads some optimized vector code.
    wrapper += ["--build-options", "-cl-opt-disable"]
    run_module(*arguments, wrapper=wrapper, CLBACKEND_DEVICE="oclgrind")
    return log.read_text().strip()


# Rusticl never gets the CPU's kernels, and is slow to compile them. Oclgrind runs their portable bodies.
@pytest.mark.parametrize("profile", [name for name, changes in PROFILES.items() if changes["name"] != "cpu"])
def test_rusticl_agrees_with_the_reference(profile):
    run_module("trials", profile, **RUSTICL)


@on_x86
@pytest.mark.parametrize("profile", ["cpu", "mali", "gpu", "generic"])
def test_intels_runtime_agrees_with_the_reference(profile):
    run_module("trials", profile, **INTEL)


@pytest.mark.parametrize(
    "driver", [pytest.param(RUSTICL, id="rusticl"), pytest.param(INTEL, id="intel", marks=on_x86)]
)
@pytest.mark.parametrize("scenario", ["signals_stay", "exit_with_busy_daemons", "finish_waits"])
def test_other_drivers_leave_the_process_alone(driver, scenario, tmp_path):
    log = run_scenario("guest_scenarios", tmp_path, scenario, CLBACKEND_CACHE_DIR=tmp_path, **driver)
    assert "self-test" not in log


@pytest.mark.parametrize("profile", PROFILES)
def test_oclgrind_finds_nothing(profile, tmp_path):
    assert oclgrind_findings(tmp_path, "trials", profile) == ""


@pytest.mark.parametrize(("defect", "finding"), [("overrun", "Invalid write"), ("race", "data race")])
def test_oclgrind_finds_a_faulty_kernel(defect, finding, tmp_path):
    assert finding in oclgrind_findings(tmp_path, "faulty", defect)
