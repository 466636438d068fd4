"""The corpus on Rusticl and under Oclgrind, in child processes: drivers are chosen as a process starts."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.drivers.trials import PROFILES

pytestmark = pytest.mark.drivers


def run_module(module, *arguments, wrapper=(), **environment):
    command = [*wrapper, sys.executable, "-m", f"tests.drivers.{module}", *arguments]
    root = Path(__file__).parents[2]
    child = subprocess.run(command, cwd=root, env=os.environ | environment, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr[-8000:]


def oclgrind_findings(folder, *arguments):
    """Oclgrind exits with 0 whatever it finds, so its log is the verdict."""
    log = folder / "oclgrind.log"
    wrapper = ["oclgrind", "--data-races", "--max-errors", "20", "--log", str(log)]
    # Unoptimized, every access in the source takes place. Oclgrind also misreads some optimized vector code.
    wrapper += ["--build-options", "-cl-opt-disable"]
    run_module(*arguments, wrapper=wrapper, CLBACKEND_DEVICE="oclgrind")
    return log.read_text().strip()


# Rusticl never gets the CPU's kernels, and is slow to compile them. Oclgrind runs their portable bodies.
@pytest.mark.parametrize("profile", [name for name, changes in PROFILES.items() if changes["name"] != "cpu"])
def test_rusticl_agrees_with_the_reference(profile):
    run_module("trials", profile, CLBACKEND_DEVICE="rusticl", RUSTICL_ENABLE="llvmpipe,swrast")


@pytest.mark.parametrize("profile", PROFILES)
def test_oclgrind_finds_nothing(profile, tmp_path):
    assert oclgrind_findings(tmp_path, "trials", profile) == ""


@pytest.mark.parametrize(("defect", "finding"), [("overrun", "Invalid write"), ("race", "data race")])
def test_oclgrind_finds_a_faulty_kernel(defect, finding, tmp_path):
    assert finding in oclgrind_findings(tmp_path, "faulty", defect)
