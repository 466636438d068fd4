"""scripts/setup.sh, in a copy of the checkout, with the programs that it would call replaced by recorders."""

import shutil
import subprocess
from pathlib import Path

import pytest

SETUP = Path(__file__).resolve().parents[2] / "scripts" / "setup.sh"
RECORD = 'echo "$(basename "$0") $*" >> calls'


@pytest.fixture
def shell(tmp_path):
    """Runs a line after sourcing the script. Returns its result, and the calls that were recorded."""
    (tmp_path / "scripts").mkdir()
    for script in (SETUP, SETUP.with_name("run")):
        shutil.copy(script, tmp_path / "scripts")
    (tmp_path / "pyproject.toml").write_text("first")

    def run(line, user_id=0):
        programs = {
            "bin/apt-get": f"{RECORD}; touch has-pocl",
            "bin/sudo": RECORD,
            "bin/id": f"echo {user_id}",
            "bin/dpkg-query": '[ "$4" = binutils ] && printf installed',
            ".venv/bin/python": f'case "$2" in pip) {RECORD};; *transpose*) [ -e has-pocl ];; esac',
            ".venv/bin/pip": "",
            ".venv/bin/clbackend": "",
        }
        for name, body in programs.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
            (tmp_path / name).chmod(0o755)
        (tmp_path / "calls").write_text("")
        script = f"set -euo pipefail; PATH=$PWD/bin:$PATH; source scripts/setup.sh; {line}"
        result = subprocess.run(
            ["bash", "-c", script], cwd=tmp_path, input="", capture_output=True, text=True
        )
        assert not result.stdout
        return result, (tmp_path / "calls").read_text().splitlines()

    return run


def test_root_installs_what_opencl_lacks_once(shell):
    result, calls = shell("ensure_opencl")
    assert result.returncode == 0 and calls[-1].endswith("--no-install-recommends pocl-opencl-icd")
    assert shell("ensure_opencl")[1] == []


def test_with_nobody_to_ask_the_command_is_printed(shell):
    result, calls = shell("ensure_opencl", user_id=1000)
    assert result.returncode == 1 and calls == []
    assert "sudo apt-get install pocl-opencl-icd\n" in result.stderr


@pytest.mark.parametrize(
    ("words", "has_onnx"),
    [("run x.onnx", True), ("inspect renamed", True), ("exec app.py", True), ("run pyproject.toml .", False)],
)
def test_run_installs_onnx_where_it_may_be_needed(shell, tmp_path, words, has_onnx):
    (tmp_path / "renamed").write_bytes(b"\x08\x0a\x12")
    result, calls = shell(f"scripts/run {words}")
    assert result.returncode == 0 and calls[0].endswith("[onnx]") == has_onnx


def test_an_extra_that_includes_onnx_spares_installing_it(shell):
    assert len(shell("ensure_venv dev; ensure_venv onnx")[1]) == 1


def test_only_a_new_extra_or_pyproject_reinstalls(shell, tmp_path):
    def installs(line):
        return len(shell(line)[1])

    assert [installs(f"ensure_venv {extra}") for extra in ("", "", "dev", "dev", "")] == [1, 0, 1, 0, 0]
    (tmp_path / "pyproject.toml").write_text("second")
    assert [installs(f"ensure_venv {extra}") for extra in ("", "dev", "")] == [1, 1, 0]
