import json

import numpy as np
import pytest
from PIL import Image

import clbackend as clb
from clbackend.cli import tour
from clbackend.cli.tour import plain, small_model
from tests.support.commands import command, printed, refusal, reported
from tests.support.reference import run_reference

PICTURE = tour.generated_picture(37, 50)  # As in the doctor's self-test, whose kernels it shares.


@pytest.fixture
def image(tmp_path):
    np.save(tmp_path / "in.npy", PICTURE)
    return tmp_path / "in.npy"


def test_the_demo_checks_every_step_and_writes_the_picture(image, tmp_path):
    report = reported("demo", image, "-o", tmp_path / "out.png")
    assert [it["is_exact"] for it in report["steps"]] == [True] * tour.STEP_COUNT
    with Image.open(tmp_path / "out.png") as written:
        assert written.size == (100, 74)
        middle = np.asarray(written.reduce(2))[16:21, 30:34] / 255
    assert np.abs(middle - PICTURE[16:21, 30:34]).mean() < 0.05
    assert report["device"] in printed("demo", image)


def test_a_difference_fails_the_demo(image, monkeypatch):
    right = plain.mul
    monkeypatch.setattr(plain, "mul", lambda *arguments: right(*arguments) ^ 1)
    status, out, err = command("demo", image, "--json")
    assert status == 1 and not json.loads(out)["exact"] and "mul by a vignette differed" in err


def test_the_small_model_is_one_that_litert_agrees_on():
    quant = clb.Quant(1 / 255, -128)
    x = plain.quantize(PICTURE[None], quant)
    (expected,) = run_reference(small_model.build(x.shape, quant), [x])
    np.testing.assert_array_equal(small_model.evaluate(x, quant), expected)
    assert np.unique(expected).size > 40


def test_refusals(tmp_path):
    np.save(tmp_path / "vector.npy", np.zeros(5))
    (tmp_path / "text.png").write_text("not a picture")
    assert "is no picture" in refusal("demo", tmp_path / "vector.npy")
    assert "neither a picture" in refusal("demo", tmp_path / "text.png")
    assert "does not exist" in refusal("demo", "-o", tmp_path / "absent" / "out.png")
    assert "known format" in refusal("demo", "-o", tmp_path / "out.what")
