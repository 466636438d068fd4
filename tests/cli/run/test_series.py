"""Several pictures, or a folder of them."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from clbackend.cli.run import loaded
from tests.support.commands import command, printed, refusal, reported
from tests.support.passing_models import identity

COLOURS = {"a.png": (200, 0, 0), "b.BMP": (0, 100, 0), "b.png": (0, 0, 50)}


@pytest.fixture(autouse=True)
def folder(in_a_new_folder):
    Path("in/deeper.png").mkdir(parents=True)
    for name, colour in COLOURS.items():
        Image.new("RGB", (6, 4), colour).save(f"in/{name}")
    for name in ("notes.txt", "weights.h5", ".hidden.png"):
        Path("in", name).write_text("no picture")


def colour_classifier():
    return identity((1, 1, 1, 3), np.uint8, files={"labels.txt": "red\ngreen\nblue"})


def test_a_folder_takes_one_load_and_gives_a_row_for_each_picture(monkeypatch):
    loads, model = [], loaded.Model
    monkeypatch.setattr(loaded, "Model", lambda *given: loads.append(given) or model(*given))
    status, out, err = command("run", colour_classifier(), "in", "--top", "1")
    assert [line.split() for line in out.splitlines()[2:]] == [
        ["in/a.png", "red", "200.000"],
        ["in/b.BMP", "green", "100.000"],
        ["in/b.png", "blue", "50.000"],
    ]
    assert (status, len(loads), err.count("assumed")) == (0, 1, 1) and "[3/3] b.png" in err


def test_bad_files_do_not_lose_the_rest():
    Path("cut.bmp").write_bytes(Path("in/b.BMP").read_bytes()[:60])
    model, paths = colour_classifier(), ["cut.bmp", "in/a.png", "absent.png", "in/notes.txt", "in/b.png"]
    status, out, err = command("run", model, *paths, "--json", "-o", "out.npz")
    found = json.loads(out)["files"]
    assert status == 1 and "3 of 5 files failed" in err and [it["file"] for it in found] == paths
    assert "cannot read" in found[0]["error"] and "No such file" in found[2]["error"]
    assert found[4]["results"] == reported("run", model, "in/b.png")["results"]
    with np.load("out.npz") as saved:
        assert {name: it.ravel().tolist() for name, it in saved.items()} == {
            "a/x'": [200, 0, 0],
            "b/x'": [0, 0, 50],
        }


def test_an_output_folder_gets_drawings_or_else_arrays():
    found = reported("run", identity((1, 8, 8, 3), np.uint8), "in", "-o", "out/drawn")["files"]
    assert [it["saved"] for it in found] == [f"out/drawn/{it}.png" for it in ("a", "b", "b-2")]
    for it, colour in zip(found, COLOURS.values(), strict=True):
        with Image.open(it["saved"]) as drawn:
            assert drawn.getpixel((0, 0)) == colour
    printed("run", colour_classifier(), "in/a.png", "in/b.png", "-o", "arrays/")
    with np.load("arrays/b.npz") as saved:
        assert saved["x'"].ravel().tolist() == [0, 0, 50]


def test_two_pictures_for_two_inputs_are_one_run():
    model = identity((1, 1, 1, 3), np.uint8, names=("x", "y"))
    assert len(reported("run", model, "in/a.png", "in/b.png")["outputs"]) == 2
    assert "a folder suits a model of one input" in refusal("run", model, "in")


def test_mistakes():
    model = colour_classifier()
    assert "holds no pictures" in refusal("run", model, "in/deeper.png")
    assert "holds files that this command reads" in refusal("run", model, "in", "-o", "in/")
    for name in ("out.png", "out.npy"):
        assert "a .npz, or a folder" in refusal("run", model, "in", "-o", name)
