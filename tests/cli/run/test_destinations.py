"""No command loses a file."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import clbackend as clb
from clbackend.cli import common
from tests.support.commands import printed, refusal
from tests.support.passing_models import identity


@pytest.fixture
def model():
    Image.effect_noise((64, 64), 99).save("me.png")
    return identity((1, 64, 64, 3), np.uint8)


@pytest.mark.parametrize(
    "spelling", ["me.png", "./me.png", "absent/../me.png", "me.png/", "soft.png", "hard.png"]
)
def test_an_input_is_never_overwritten(model, spelling, monkeypatch):
    monkeypatch.delattr(common, "open_context")  # The refusal comes before any work.
    os.symlink("me.png", "soft.png")
    os.link("me.png", "hard.png")
    for arguments in (
        ["run", model, "me.png", "-o"],
        ["run", model, "--labels", "me.png", "-o"],
        ["run", "me.png", "-o"],
        ["demo", "me.png", "-o"],
        ["bench", model, "me.png", "--trace"],
        ["bench", "me.png", "--trace"],
    ):
        assert "would overwrite me.png" in refusal(*arguments, spelling)


@pytest.mark.parametrize("name", ["out.png", "out.npy", "out.npz"])
def test_a_write_that_fails_leaves_the_earlier_file(model, name, monkeypatch):
    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left")

    printed("run", model, "-o", name)
    earlier = Path(name).read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    assert f"{name}: No space" in refusal("run", model, "me.png", "-o", name)
    assert Path(name).read_bytes() == earlier and sorted(os.listdir()) == ["me.png", model, name]


def test_a_format_that_cannot_hold_the_picture_leaves_the_earlier_file(model):
    Path("out.xbm").write_text("earlier")
    assert "cannot be stored" in refusal("run", model, "me.png", "-o", "out.xbm")
    assert Path("out.xbm").read_text() == "earlier"


def test_a_file_sent_to_stdout_has_it_alone(model):
    arguments = ["bench", model, "--runs", "1", "--no-start", "--trace", "/dev/stdout"]
    environment = os.environ | {"PYTHONPATH": str(Path(clb.__file__).parents[1])}
    result = subprocess.run(
        [sys.executable, "-m", "clbackend", *arguments], capture_output=True, env=environment
    )
    assert "traceEvents" in json.loads(result.stdout) and b"Median latency" in result.stderr
