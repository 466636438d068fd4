import json
import os
import subprocess
import sys

import pytest

import clbackend as clb
from clbackend.cli import COMMANDS, devices
from tests.support.commands import command, printed, refusal, reported


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], **{"capture_output": True, "text": True, **options})


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_and_takes_a_device(name):
    assert name in printed()
    assert "--device" in printed(name, "--help")


def test_devices_marks_the_default():
    listed = reported("devices")
    assert [it["selector"] for it in listed] == [it.selector for it in clb.devices()]
    assert [it["selector"] for it in listed if it["default"]] == [clb.Context().device.selector]
    assert sum(line.startswith("*") for line in printed("devices").splitlines()) == 1


def test_mistakes_get_one_line(tmp_path):
    (tmp_path / "page.tflite").write_text("<!DOCTYPE html><html></html>")
    assert "invalid choice" in refusal("frobnicate")
    assert "must be positive" in refusal("tune", "model", "--budget", "nan")
    assert "no OpenCL device matches" in refusal("demo", "--device", "abacus")
    for name in ("run", "inspect", "bench", "tune"):
        assert "No such file" in refusal(name, tmp_path / "absent.tflite")
        assert "HTML" in refusal(name, tmp_path / "page.tflite")


def test_ctrl_c_is_quiet(monkeypatch):
    def interrupted(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(devices, "run", interrupted)
    assert command("devices") == (130, "", "")


def test_a_closed_pipe_is_quiet():
    reading, writing = os.pipe()
    os.close(reading)
    streams = {"capture_output": False, "stdout": writing, "stderr": subprocess.PIPE}
    result = python("-m", "clbackend", "devices", "--device", "cpu", **streams)
    os.close(writing)
    assert (result.returncode, result.stderr) == (141, "")


def test_json_stays_clean_of_what_drivers_print_and_needs_neither_rich_nor_pillow():
    script = (
        "import os, sys; from clbackend.cli import main; main(); os.write(1, b'a driver speaks');"
        "print('\\u732b'); assert not {'rich', 'PIL'} & set(sys.modules)"
    )
    result = python("-c", script, "devices", "--json", env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert result.returncode == 0, result.stderr
    assert result.stdout.endswith("]\n?\n") and json.loads(result.stdout[:-2])
    assert "a driver speaks" in result.stderr
