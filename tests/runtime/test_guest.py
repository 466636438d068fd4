"""The process is the user's: its signals stay, and nothing that PoCL meets aborts it."""

import subprocess
import sys
from functools import partial

import pytest

from tests.support.scenarios import ROOT, run_scenario


@pytest.fixture
def run(tmp_path):
    (tmp_path / "temporary").mkdir()
    return partial(
        run_scenario, "guest_scenarios", tmp_path, CLBACKEND_DEVICE="pocl", TMPDIR=tmp_path / "temporary"
    )


@pytest.mark.parametrize(
    "scenario",
    [
        "signals_stay",
        "signals_while_building",
        "compiler_killed_as_it_starts",
        "interrupt_while_linking",
        "build_in_a_signal_handler",
        "failing_linker",
        "sigpipe_at_its_default",
        "no_room_for_kernels",
        "files_deleted",
        "without_another_python",
    ],
)
def test_with_an_empty_cache(run, tmp_path, scenario):
    run(scenario, CLBACKEND_CACHE_DIR=tmp_path / "cache")


@pytest.mark.parametrize("scenario", ["gevent_first", "gevent_last", "eventlet_first", "eventlet_last"])
def test_green_threads_build_run_and_exit(tmp_path, scenario):
    run_scenario(
        "green_scenarios", tmp_path, scenario, CLBACKEND_DEVICE="pocl", CLBACKEND_CACHE_DIR=tmp_path / "cache"
    )


def test_no_finalizer_can_swallow_an_interrupt(run):
    run("nothing_runs_in_a_finalizer")


def test_a_crash_of_the_compiler_is_a_failed_build(run, tmp_path):
    log = run("crashing_compiler", CLBACKEND_CACHE_DIR=tmp_path / "cache", CLBACKEND_TARGET="cpu")
    assert "not as a relay" in log and "Segmentation fault" in log


def test_pocl_may_have_been_started_by_the_user(run, tmp_path):
    run("pyopencl_came_first", XDG_CACHE_HOME=tmp_path / "home")
    assert not list((tmp_path / "home").rglob("*.so"))


def test_a_fork_after_the_user_started_pocl_is_an_error_and_no_hang(run):
    run("pyopencl_came_before_a_fork")


def test_a_signal_handler_may_interrupt_a_call_with_another(run):
    run("calls_in_a_signal_handler")


def test_the_process_may_exit_while_daemon_threads_are_in_calls(run, tmp_path):
    for _ in range(3):
        run("exit_with_busy_daemons")
    assert not list((tmp_path / "temporary").iterdir())


def test_an_exit_handler_may_use_a_model(run):
    assert "handler ran" in run("use_in_an_exit_handler")


def test_a_model_that_is_freed_last_of_all_goes_quietly(run):
    assert "Exception ignored" not in run("outlive_our_modules")


def test_an_exit_handler_may_be_older_than_the_import():
    program = (
        "import atexit; atexit.register(lambda: print(clb.mul(x, x).numpy()));"
        "import clbackend as clb, numpy; x = clb.tensor(numpy.float32([3]))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True) == "[9.]\n"
