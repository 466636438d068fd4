"""Weeks of real use, in brief. Each scenario runs in a process of its own."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tests.runtime.scenarios import X
from tests.support.builder import ModelBuilder

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(tmp_path):
    model = ModelBuilder()
    x = model.input(X.shape, np.float32)
    squared, y = model.tensor(X.shape, np.float32), model.tensor(X.T.shape, np.float32)
    model.op("MUL", [x, x], [squared])
    model.op("TRANSPOSE", [squared, model.constant([1, 0])], [y])
    model.output(y)
    path = tmp_path / "model.tflite"
    path.write_bytes(model.build())

    def run(scenario, status=0, **variables):
        """The scenario's log. A variable set to None is removed."""
        environment = {name: str(it) for name, it in (os.environ | variables).items() if it is not None}
        command = [sys.executable, "-m", "tests.runtime.scenarios", scenario, path]
        done = subprocess.run(
            command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=240, check=False
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done.stderr

    return run


@pytest.mark.parametrize("scenario", ["memory_is_steady", "threads", "spawn", "fork", "interrupts"])
def test_survives(run, scenario):
    run(scenario)


def test_a_shared_cache_through_a_kill_a_race_and_damage(run, tmp_path):
    cache = tmp_path / "cache"

    def builds():
        return "building" in run("infer", CLBACKEND_CACHE_DIR=cache)

    run("killed_while_writing", -signal.SIGKILL, CLBACKEND_CACHE_DIR=cache)
    assert list(cache.rglob("*.partial"))
    with ThreadPoolExecutor() as pool:
        assert True in list(pool.map(lambda _: builds(), range(2)))
    assert not builds()
    assert not list((cache / "work").iterdir())  # Not even the killed process's folder is left.
    for entry in cache.rglob("*.entry"):
        entry.write_bytes(entry.read_bytes()[:-100])
    assert builds()
    assert not builds()


def test_a_full_disk_costs_only_time(run, tmp_path):
    assert "building" in run("full_disk", CLBACKEND_CACHE_DIR=tmp_path / "cache")


def test_an_unwritable_home_costs_only_time(run, tmp_path):
    home = tmp_path / "file"  # Permissions do not stop root, but nobody can make a folder inside a file.
    home.touch()
    assert "building" in run("infer", HOME=home, XDG_CACHE_HOME=None, CLBACKEND_CACHE_DIR=None)
