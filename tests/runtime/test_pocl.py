import json
import os
import subprocess
import sys

import pytest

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
