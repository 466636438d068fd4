"""Weeks of real use, in brief. Each scenario runs in a process of its own."""

import ast
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.support.scenarios import ROOT, run_scenario


@pytest.fixture
def run(tmp_path):
    return partial(run_scenario, "scenarios", tmp_path)


@pytest.mark.parametrize(
    "scenario", ["memory_is_steady", "threads", "spawn", "fork", "interrupts", "dead_context"]
)
def test_survives(run, scenario):
    run(scenario)


def test_no_loop_stands_where_ctrl_c_would_skip_a_release():
    """In Python 3.13, an interrupt at a loop's jump back can pass by the `with` or `finally` around it."""
    loops = ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp

    def must_release(node):
        if isinstance(node, ast.With):
            return not ast.unparse(node.items[0]).startswith(("suppress(", "np.errstate(", "as_"))
        return isinstance(node, ast.Try) and node.finalbody

    found = [
        f"{path}:{inner.lineno}"
        for package in ("api", "execution", "runtime")
        for path in (ROOT / "clbackend" / package).rglob("*.py")
        for block in filter(must_release, ast.walk(ast.parse(path.read_bytes())))
        for statement in block.body
        for inner in ast.walk(statement)
        if isinstance(inner, loops)
    ]
    assert not found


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
    run("as_a_service", PATH=temporary)


def test_a_full_disk_costs_only_time(run, tmp_path):
    assert "building" in run("full_cache", CLBACKEND_CACHE_DIR=tmp_path / "cache")


def test_an_unwritable_home_costs_only_time(run, tmp_path):
    home = tmp_path / "file"  # Permissions do not stop root, but nobody can make a folder inside a file.
    home.touch()
    assert "building" in run("infer", HOME=home, XDG_CACHE_HOME=None, CLBACKEND_CACHE_DIR=None)
