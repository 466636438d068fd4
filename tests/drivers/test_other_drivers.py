"""The corpus on other drivers, in child processes: drivers are chosen as a process starts."""

import platform
import sys

import pytest

from tests.drivers.children import oclgrind_findings, run_module
from tests.drivers.trials import PROFILES
from tests.support.scenarios import run_scenario

pytestmark = pytest.mark.drivers
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="Intel's runtime is for x86-64")

RUSTICL = {"CLBACKEND_DEVICE": "rusticl", "RUSTICL_ENABLE": "llvmpipe,swrast"}
# scripts/test installs it there.
INTEL = {"CLBACKEND_DEVICE": "intel(r) opencl", "OCL_ICD_VENDORS": f"{sys.prefix}/intel/lib/libintelocl.so"}


# Rusticl never gets the CPU's kernels, and is slow to compile them. Oclgrind runs their portable bodies.
@pytest.mark.parametrize("profile", ["mali", "gpu", "generic"])
def test_rusticl_agrees_with_the_reference(profile):
    run_module("drivers.trials", profile, **RUSTICL)


@on_x86
@pytest.mark.parametrize("profile", ["cpu", "mali", "gpu", "small gpu", "generic"])
def test_intels_runtime_agrees_with_the_reference(profile):
    run_module("drivers.trials", profile, **INTEL)


@on_x86
def test_intels_runtime_keeps_the_order_of_an_lstms_moments():
    run_module("drivers.ordered_sums", **INTEL)


@on_x86
def test_intels_runtime_runs_the_capabilities_of_gpus():
    run_module("drivers.capable", **INTEL)


@pytest.mark.parametrize(
    "driver", [pytest.param(RUSTICL, id="rusticl"), pytest.param(INTEL, id="intel", marks=on_x86)]
)
@pytest.mark.parametrize("scenario", ["signals_stay", "exit_with_busy_daemons", "finish_waits"])
def test_other_drivers_leave_the_process_alone(driver, scenario, tmp_path):
    log = run_scenario("guest_scenarios", tmp_path, scenario, CLBACKEND_CACHE_DIR=tmp_path, **driver)
    assert "self-test" not in log


@pytest.mark.parametrize("profile", PROFILES)
def test_oclgrind_finds_nothing(profile, tmp_path):
    assert oclgrind_findings(tmp_path, "drivers.trials", profile) == ""


def test_joined_launches_have_no_race_and_run_on_rusticl(tmp_path):
    assert oclgrind_findings(tmp_path, "drivers.joined") == ""
    run_module("drivers.joined", **RUSTICL)


@pytest.mark.parametrize(("defect", "finding"), [("overrun", "Invalid write"), ("race", "data race")])
def test_oclgrind_finds_a_faulty_kernel(defect, finding, tmp_path):
    assert finding in oclgrind_findings(tmp_path, "drivers.faulty", defect)
