"""Weeks of real use, in brief. Each scenario runs in a process of its own."""

import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.support.scenarios import run_scenario


@pytest.fixture
def run(tmp_path):
    return partial(run_scenario, "scenarios", tmp_path)


@pytest.mark.parametrize("scenario", ["memory_is_steady", "threads", "spawn", "fork", "interrupts"])
def test_survives(run, scenario):
    run(scenario)


def test_a_shared_cache_through_a_kill_a_race_and_damage(run, tmp_path):
    cache, temporary = tmp_path / "cache", tmp_path / "temporary"
    temporary.mkdir()
    run = partial(run, CLBACKEND_CACHE_DIR=cache, TMPDIR=temporary)

    def builds():
        return "building" in run("infer")

    run("killed_while_writing", -signal.SIGKILL)
    assert list(cache.rglob("*.partial"))
    with ThreadPoolExecutor() as pool:
        assert True in list(pool.map(lambda _: builds(), range(2)))
    assert not builds()
    assert not list(temporary.iterdir())  # Not even the killed process's folder is left.
    for entry in cache.rglob("*.entry"):
        entry.write_bytes(entry.read_bytes()[:-100])
    assert builds()
    assert not builds()


def test_a_full_disk_costs_only_time(run, tmp_path):
    assert "building" in run("full_cache", CLBACKEND_CACHE_DIR=tmp_path / "cache")


def test_an_unwritable_home_costs_only_time(run, tmp_path):
    home = tmp_path / "file"  # Permissions do not stop root, but nobody can make a folder inside a file.
    home.touch()
    assert "building" in run("infer", HOME=home, XDG_CACHE_HOME=None, CLBACKEND_CACHE_DIR=None)
