"""Running a module in a child process, since drivers are chosen as a process starts."""

import os
import subprocess
import sys
from pathlib import Path

OCLGRIND = f"{sys.prefix}/bin/oclgrind"  # scripts/test installs it there.


def run_module(module, *arguments, wrapper=(), **environment):
    command = [*wrapper, sys.executable, "-m", f"tests.{module}", *arguments]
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
