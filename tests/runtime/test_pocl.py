import json
import os
import subprocess
import sys

import pytest

from clbackend.runtime.pocl import usable_cores

AFFINITIES = """
import json, os, clbackend
clbackend.devices()
print(json.dumps([sorted(os.sched_getaffinity(int(it))) for it in os.listdir("/proc/self/task")]))
"""


@pytest.mark.parametrize(("quota", "most"), [("max 100000", None), ("50000 100000", 1), ("150000 100000", 2)])
def test_a_quota_limits_the_workers(tmp_path, quota, most):
    (tmp_path / "cpu.max").write_text(quota)
    allowed = len(os.sched_getaffinity(0))
    assert usable_cores(tmp_path / "cpu.max") == min(allowed, most or allowed)


@pytest.mark.parametrize("pin", ["1", "0"])
def test_each_core_gets_a_worker_unless_that_is_turned_off(pin):
    cores = sorted(os.sched_getaffinity(0))
    environment = os.environ | {"CLBACKEND_PIN_THREADS": pin, "POCL_MAX_PTHREAD_COUNT": str(len(cores))}
    printed = subprocess.check_output([sys.executable, "-c", AFFINITIES], env=environment)
    found = {tuple(it) for it in json.loads(printed)}
    assert found == {tuple(cores)} | ({(core,) for core in cores} if pin == "1" else set())
